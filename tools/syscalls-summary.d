/* How often each system call was made, how often it failed, and how long it took, blocked or not. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option evaltime=preexec
#pragma D option strsize=32
#pragma D option aggsortrev

$processes
inline int ONLY_FAILURES = $3;
inline int never_returns = probefunc == "exit" || probefunc == "exit_group" || probefunc == "rt_sigreturn";
inline int starts_afresh = probefunc == "execve" || probefunc == "execveat" || probefunc == "clone" ||
    probefunc == "clone3" || probefunc == "fork" || probefunc == "vfork";

self uint64_t started;
self string exec;

$1
/is_traced/
{
	@calls[probefunc] = count();
	this->is_timed = !never_returns;
	@unfinished[probefunc] = sum(this->is_timed);
}

/* A clause has one time, so the clock starts in one of its own. */
$1
/this->is_timed/
{
	self->started = timestamp;
}

/*
 * A call has no entry if it began before tracing, or if seccomp refused it. The others that return without one are a new
 * thread's clone(), and an exec that has been counted.
 */
$2
/!self->started && is_traced && (arg0 != 0 || !starts_afresh)/
{
	@calls[probefunc] = count();
	@errors[probefunc] = sum(errno != 0);
}

/* An execveat() that succeeds may return as execve(). */
syscall::execve*:entry
/self->started/
{
	self->exec = probefunc;
}

$2,
proc:::exec-success
/self->started/
{
	this->ns = timestamp - self->started;
	this->name = self->exec != "" ? self->exec : probefunc;
	@errors[this->name] = sum(errno != 0);
	@unfinished[this->name] = sum(-1);
	@total[this->name] = sum(this->ns);
	@mean[this->name] = avg(this->ns);
	@max[this->name] = max(this->ns);
	self->started = 0;
	self->exec = 0;
}

END
/ONLY_FAILURES/
{
	setopt("aggsortpos", "1");
	setopt("aggskipzero");
}

END
{
	normalize(@total, 1000);
	normalize(@mean, 1000);
	normalize(@max, 1000);
	printf("%10s %8s %10s %12s %10s %10s  %s\n", "CALLS", "ERRORS", "UNFINISHED", "TOTAL(us)", "MEAN(us)", "MAX(us)",
	    "CALL");
	printa("%@10d %@8d %@10d %@12d %@10d %@10d  %s\n", @calls, @errors, @unfinished, @total, @mean, @max);
}
