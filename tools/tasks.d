/* When threads start and exit, and the CPU time and context switches of each. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option bufsize=32m
#pragma D option strsize=16
#pragma D option aggsortrev
#pragma D option aggskipzero

$processes
/* The kernel's PF_EXITING. A thread may still be switched after its lwp-exit. */
inline int is_followed = is_traced && !(curthread->flags & 0x4);

uint64_t began;
self uint64_t running_since;
/* The keys of a thread's row. Ids are reused, so one is when it was first seen. */
self uint64_t first_seen;
self pid_t id;
self string name;
self int64_t ns, sleeps, preemptions;
self int64_t charged, charged_before;

BEGIN
{
	began = timestamp;
	printf("%10s %7s %7s  %-5s  %s\n", "TIME(ms)", "PID", "TID", "EVENT", "NAME");
}

proc:::lwp-start	{ this->event = "start"; }
proc:::exec-success	{ this->event = "exec"; }
proc:::lwp-exit		{ this->event = "exit"; }

proc:::lwp-start, proc:::exec-success, proc:::lwp-exit
/is_traced/
{
	this->us = (timestamp - began) / 1000;
	printf("%6d.%03d %7d %7d  %-5s  %#S\n", this->us / 1000, this->us % 1000, pid, tid, this->event,
	    stringof(curthread->comm));
}

sched:::on-cpu
/is_followed/
{
	self->running_since = timestamp;
	if (!self->ns) {
		self->charged = self->charged_before = curlwpsinfo->pr_time;
	}
}

/*
 * The profile probe finds threads that keep their CPU for the whole time. It leaves one that is exiting alone, where
 * it could interrupt this same clause.
 */
sched:::sleep, sched:::preempt, proc:::lwp-exit, profile-97
/(self->running_since && probeprov != "profile") || is_followed/
{
	/* A thread has one row, under its latest name, and its latest id: an exec gives it its process's. */
	if (!self->first_seen) {
		self->first_seen = timestamp;
	}
	if (self->id != tid || self->name != stringof(curthread->comm)) {
		if (self->ns) {
			@ns[pid, self->id, self->name, self->first_seen] = sum(-self->ns);
		}
		self->id = tid;
		self->name = stringof(curthread->comm);
		@ns[pid, tid, self->name, self->first_seen] = sum(self->ns);
	}
	this->ns = self->running_since ? (int64_t)(timestamp - self->running_since) : 0;

	/*
	 * The clock goes on while a hypervisor has taken the CPU away. The kernel's charge does not, but it lags. Once
	 * it has moved, it covers at least the time up to the last firing.
	 */
	this->charged = (int64_t)curlwpsinfo->pr_time;
	if (!self->running_since && !self->ns) {
		self->charged_before = this->charged;
	} else if (this->charged != self->charged && self->ns > this->charged - self->charged_before) {
		this->ns -= self->ns - (this->charged - self->charged_before);
	}
	self->charged = this->charged;

	self->ns += this->ns;
	self->sleeps += probename == "sleep";
	self->preemptions += probename == "preempt";
	self->running_since = probeprov == "profile" ? timestamp : 0;

	@ns[pid, tid, self->name, self->first_seen] = sum(this->ns);
	@sleeps[pid, tid, self->name, self->first_seen] = max(self->sleeps);
	@preemptions[pid, tid, self->name, self->first_seen] = max(self->preemptions);
}

END
{
	normalize(@ns, 1000);
	printf("\n%10s %7s %9s %7s %7s  %s\n", "CPU(us)", "SLEEPS", "PREEMPTED", "PID", "TID", "NAME");
	printa("%@10d %@7d %@9d %7d %7d  %#S\n", @ns, @sleeps, @preemptions);
}
