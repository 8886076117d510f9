/*
 * The time from one probe to the next firing of another with the same key. A function's call is known by its stack
 * pointer, so recursion is timed at each level and a coroutine may change threads, and by its name, since a tail call
 * has its caller's stack pointer.
 *
 * `dowse latency` takes the lines that start with "wait", "sample", "call" and "exit", and makes its list and its graph
 * of them. At the end it reads the calls in progress from the arrays.
 */

#pragma D option quiet

/* `dowse latency` makes this 0. It is cheaper for it to name the functions at the end. */
inline int stands_alone = 1;
$7
inline int explains = lists || draws;
inline int is_traced = is_function ? is_plain : $traced;
inline int is_exiting = curthread->flags & 0x4;
inline int is_killed = curthread->flags & 0x400;

/* Unlike pid and tid, these are never given out again. Each CPU has an idle thread with the tid 0. */
inline uint64_t new_process = (curthread->group_leader->start_time << 22) + pid;
inline uint64_t new_thread = (curthread->start_time << 22) + (tid ? tid : cpu + 1);

typedef struct {
	uint64_t started, thread, process, pid_, tid_;
	uint64_t sp, returns_to;
	int64_t first, second, third, fourth;
	label_t label;
	uint64_t paused, has_outer;
} call_t;

/* What was last seen of a thread that is in a call. It goes when the thread exits, unless it was killed. */
typedef struct {
	uint64_t since; /* The calls from before this, its last exec, will never return. */
	uint64_t seen, sp;
	uint64_t waits, left; /* How often it has left its CPU, and when, if it is not back. */
	uint64_t is_dead, paused;
	_ustack user;
	_stack kernel;
	string name;
} thread_t;

thread_t threads[uint64_t], processes[uint64_t];
int is_timed;
uint64_t woken[pid_t]; /* 1 while it is blocked. */
uint64_t chosen[pid_t]; /* 1 until a CPU turns to it. */
self uint64_t thread, process, open, waits, last_slow, paused;
this uint64_t paused, outer_count;
this call_t call;
this thread_t thread;
this _ustack user;
this _stack kernel;
this label_t label;

inline uint64_t process = self->process ? self->process : new_process;

/*
 * A call that finds another with its key cannot tell whether that one was abandoned, or has come to it by tail calls
 * and will return with it. So the latest few are kept in `outer`, and count as abandoned until they return.
 */
inline int MOST_OUTER = 64;

/* This never runs. It gives the arrays their types, since a key may be a number or a string. */
$1
/0/
{
	calls[$3] = this->call;
	outer[(uint64_t)0, $3] = this->call;
	outer_count[$3] = (uint64_t)0;
}

/* The end comes first, so that the time between the firings of one probe can be asked for too. */
$2
/is_traced/
{
	this->waits = explains ? self->waits : 0;
	this->call = calls[$3];
	this->ended = timestamp;
	if (is_function && !this->call.started && (this->outer_count = outer_count[$3])) {
		this->call = outer[this->outer_count % MOST_OUTER, $3];
		outer[this->outer_count % MOST_OUTER, $3] = 0;
		outer_count[$3] = this->outer_count - 1;
		@abandoned = sum(this->call.started ? -1 : 0);
	}
	self->paused = self->thread ? pauses : 0;
	/* Each thread has a pausetime of its own, and so has each goroutine. */
	this->has_one_clock = this->call.thread == self->thread || has_goroutines;
	if (this->has_one_clock && this->call.paused && pauses > this->call.paused) {
		this->paused = pauses - this->call.paused;
	}
	this->ns = this->ended - this->call.started;
	this->paused = this->paused < this->ns ? this->paused : this->ns;
	this->ns -= this->paused;
	this->is_slow = explains && this->call.started && this->ns >= over;
}

/* With ustack() in its clauses, even unused, a return probe would mostly be single-stepped. */
$2
/draws && this->is_slow && $traced/
{$9
}

$2
/explains && this->is_slow/
{
	/* Most calls never wait and are never sampled. A graph of all calls needs no line for each of those. */
	if (!lists && self->open == 1 && this->call.thread == self->thread &&
	    !this->call.has_outer && !this->outer_count &&
	    threads[self->thread].seen < this->call.started && self->last_slow < this->call.started) {
		@unsampled[stringof(curthread->comm), tells_threads ? pid : 0, tells_threads ? tid : 0, this->user] =
		    sum(this->ns);
	} else {
		printf("call %d %d %d %d %d %x %x %d %d %d %d %s: %s, until %d in %d %d %s after %d waits, paused %d%k",
		    this->call.started, this->call.thread, this->call.process, this->call.pid_, this->call.tid_,
		    this->call.sp, this->call.returns_to, this->call.first, this->call.second, this->call.third,
		    this->call.fourth, sizeof(label_t) > 8 ? (string)this->call.label : "", probefunc, this->ended,
		    self->thread, tid, stringof(curthread->comm), this->waits, this->paused, this->user);
	}
	self->last_slow = this->ended;
}

$2
/this->call.started/
{
	calls[$3] = 0;
	self->open -= this->call.thread == self->thread && !this->outer_count;

	if (!is_timed) {
		is_timed = 1;
	}
	/* One that spins until a deadline would have taken as long without the probes. */
	if (this->ns < over && this->ns + this->paused >= over) {
		@over_with_cost = count();
	}
}

$2
/stands_alone && this->call.started/
{
	@count$5 = count();
	@min$5 = min(this->ns);
	@mean$5 = avg(this->ns);
	@max$5 = max(this->ns);
	@p50$5 = percentile(this->ns, 50);
	@p90$5 = percentile(this->ns, 90);
	@p99$5 = percentile(this->ns, 99);
	@p999$5 = percentile(this->ns, "99.9");
	@ns$5 = quantize(this->ns);
}

/* The rest of the summary follows from these. */
$2
/!stands_alone && this->call.started/
{
	@min_by_id[id] = min(this->ns);
	@mean_by_id[id] = avg(this->ns);
	@percentiles_by_id[id] = percentile(this->ns, 50);
	@ns_by_id[id] = quantize(this->ns);
	if (this->paused) {
		@paused_by_id[id] = avg(this->paused);
	} else if (this->call.paused && !this->has_one_clock) {
		@uncorrected = count();
	}
}

/* By itself, so that a fault here costs only the label. */
$1
/is_traced/
{
	this->label = $4;
}

$1
/is_traced/
{
	if (!self->thread) {
		self->thread = new_thread;
		self->process = new_process;
		threads[self->thread].since = 1;
	}
	if (is_keyed && !processes[process].since) {
		processes[process].since = 1;
	}

	if (this->earlier = calls[$3].thread) {
		@abandoned = sum(1);
		if (is_function) {
			this->outer_count = ++outer_count[$3];
			outer[this->outer_count % MOST_OUTER, $3] = calls[$3];
		}
	}
	self->open += this->earlier != self->thread;

	this->call.thread = self->thread;
	this->call.process = is_keyed ? process : 0;
	this->call.pid_ = pid;
	this->call.tid_ = tid;
	this->call.has_outer = is_function && this->earlier;
	this->call.label = this->label;
	if (is_function) {
		this->call.sp = uregs[R_SP];
		this->call.returns_to = return_address;
	}
	this->call.first = argument[0];
	this->call.second = argument[1];
	this->call.third = argument[2];
	this->call.fourth = argument[3];
	this->call.paused = self->paused = pauses;
	this->call.started = timestamp;
	calls[$3] = this->call;
}

/* The time comes before the stacks, since the kernel has already stopped charging a thread that is leaving. */
sched:::sleep, sched:::preempt, profile-$8
/self->open && !is_exiting/
{
	this->now = timestamp;
}

sched:::sleep, sched:::preempt, profile-$8
/this->now && $traced/
{
	this->user = ustack();
	this->kernel = stack();
}

sched:::sleep, sched:::preempt, profile-$8
/this->now/
{
	this->thread = threads[self->thread];
	this->thread.seen = this->now;
	this->thread.sp = uregs[R_SP];
	this->thread.paused = self->paused;
	this->thread.user = this->user;
	this->thread.kernel = this->kernel;
	this->thread.name = stringof(curthread->comm);
	if (probeprov == "sched") {
		this->thread.left = this->now;
		this->thread.waits = ++self->waits;
		woken[tid] = probename == "sleep";
		if (explains) {
			chosen[tid] = 1;
		}
	} else if (explains) {
		printf("sample %d %d%k%k", self->thread, this->now, this->user, this->kernel);
	}
	threads[self->thread] = this->thread;
}

/* The kernel's run_delay starts here. sched:::wakeup is earlier, by the time that an idle CPU takes to answer. */
sdt:vmlinux::sched_wakeup
/explains && woken[this->woken = xlate <lwpsinfo_t *> (args[0])->pr_lwpid] == 1/
{
	woken[this->woken] = timestamp;
}

/* And it ends here, as the switch itself is charged to the thread that comes in. */
sched:::off-cpu
/explains && chosen[args[0]->pr_lwpid] == 1/
{
	chosen[args[0]->pr_lwpid] = timestamp;
}

/* If no waking was seen, it was preempted, or woken while it was leaving: it was runnable throughout. */
sched:::on-cpu
/self->open && threads[self->thread].left/
{
	this->thread = threads[self->thread];
	if (explains) {
		printf("wait %d %d%k%k number %d from %d, woken %d\n", self->thread,
		    chosen[tid] > 1 ? chosen[tid] : timestamp, this->thread.user, this->thread.kernel,
		    this->thread.waits, this->thread.left, woken[tid]);
		chosen[tid] = 0;
	}
	woken[tid] = 0;
	this->thread.left = 0;
	this->thread.seen = timestamp;
	threads[self->thread] = this->thread;
}

proc:::exec-success
/self->thread/
{
	threads[self->thread].since = timestamp;
}

proc:::lwp-exit
/self->thread/
{
	if (self->open && is_killed) {
		threads[self->thread].is_dead = 1;
	} else {
		threads[self->thread] = 0;
		if (explains) {
			printf("exit %d\n", self->thread);
		}
	}
	self->thread = self->process = self->open = self->waits = self->last_slow = self->paused = 0;
}

/* With a key, any thread may end what another began. */
proc:::exec-success
/is_keyed && processes[process].since/
{
	processes[process].since = timestamp;
}

proc:::exit
/is_keyed && processes[process].since/
{
	if (args[0] == CLD_EXITED) {
		processes[process] = 0;
	} else {
		processes[process].seen = timestamp;
		processes[process].is_dead = 1;
	}
}

END
{
	if (!is_timed) {
		printf("%s.\n", is_function ? "No call both began and returned while tracing" :
		    "The second probe never followed the first");
	}
	if (!stands_alone) {
		printa("by id", @min_by_id, @mean_by_id, @percentiles_by_id, @ns_by_id, @paused_by_id);
		printa("by name", @count, @min, @mean, @max, @p50, @p90, @p99, @p999, @ns);
	}
	printa("$6count %@d, min %@d ns, mean %@d ns, max %@d ns\np50 %@d ns, p90 %@d ns, p99 %@d ns, p99.9 %@d ns\n%@d\n",
	    @count, @min, @mean, @max, @p50, @p90, @p99, @p999, @ns);
	printa("Calls that changed threads, and whose time includes the probes' own cost: %@d\n", @uncorrected);
	printa("over with cost %@d\n", @over_with_cost);
	printa("abandoned %@d\n", @abandoned);
	printa("unsampled %@d ns in %s %d/%d%k", @unsampled);
}
