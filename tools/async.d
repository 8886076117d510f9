/*
 * The lives of async tasks, added up by their kinds and their chains of awaits. Nothing is recorded for a single poll,
 * and all that an ordinary one pays for is in the clauses of poll-start and poll-done.
 *
 * `dowse async` turns the numbers of kinds and chains into names, and adds the tasks that are still live at the end.
 */

#pragma D option quiet

inline uint64_t over = $1;
inline int is_attached = $4;
inline int64_t WOKEN_IN_POLL = -1; /* In place of the waking thread. */
inline uint64_t AWAKE = 1;
inline uint64_t LONG_SLEEP = 1000000;
inline int is_exiting = curthread->flags & 0x4;
inline uint64_t least[uint64_t a, uint64_t b] = a < b ? a : b;

/* What the scheduler and the sampler have seen of a poll in progress. Most polls are over before they see anything. */
typedef struct {
	uint64_t blocked, runnable;
	uint64_t left; /* When it left its CPU, if it is not back. */
	_ustack user;
	_stack kernel;
	uint64_t longest_block;
	_ustack blocked_at, running_at;
	uint64_t samples, is_seen;
	uint64_t is_away; /* It is in block_in_place, or has lost its worker there. */
	uint64_t away; /* If so, less the poll's time when that began. */
	uint64_t away_blocked, away_runnable;
} seen_t;

/* A poll in which another is nested. */
typedef struct {
	uint64_t task, kind, paused;
} outer_t;

uint64_t began;
seen_t seen[pid_t, uint64_t];
uint64_t woken[pid_t]; /* 1 while it is blocked in a poll. */
self uint64_t task, kind; /* Of the innermost poll. */
self uint64_t paused; /* What to take from pausetime to get that poll's part of it. */
self uint64_t outer_task, outer_kind, outer_paused, depth;
self outer_t deeper[uint64_t];
self uint64_t seen_count, is_named, slept;
this seen_t seen;
this outer_t outer;
this int64_t thread;
this int is_drop;
this uint64_t now, ns, paused, blocked, runnable, woken;

inline int may_be_in_older_poll = is_attached && !self->kind && !is_exiting;

BEGIN
{
	began = timestamp;
	printf("began %d\n", began);
}

async$target:::spawn
{
	@spawned[arg2, arg8] = count();
}

async$target:::wake
/self->is_named <= arg6/
{
	self->is_named = 1 + arg6;
	@is_worker[tid] = max(arg6);
	@threads[tid, stringof(curthread->comm), 0] = max(curthread->start_time);
}

async$target:::poll-start, async$target:::drop-start
/!self->kind/
{
	self->is_named = 1;
	@threads[tid, stringof(curthread->comm), 1] = max(curthread->start_time);
}

proc:::lwp-exit
/self->is_named/
{
	@exits[tid] = max(timestamp);
}

/* Some executors run every task inside a block_on, so the first level of nesting takes no array. */
async$target:::poll-start, async$target:::drop-start
/self->task/
{
	if (self->outer_task) {
		this->outer.task = self->outer_task;
		this->outer.kind = self->outer_kind;
		this->outer.paused = self->outer_paused;
		self->deeper[++self->depth] = this->outer;
	}
	self->outer_task = self->task;
	self->outer_kind = self->kind;
	self->outer_paused = pausetime - self->paused;
}

async$target:::drop-start
{
	self->task = arg0;
	self->kind = arg2;
	self->paused = pausetime;
}

async$target:::poll-start
{
	self->task = arg0;
	self->kind = arg2;
	self->paused = pausetime;

	this->thread = arg6 ? 0 : arg7 ? arg7 : !arg3 && arg9 > 1 ? WOKEN_IN_POLL : 0;
	@waited[arg2, arg5, arg6, this->thread] = sum(arg3);
	@queued[arg2, arg5, arg6, this->thread] = avg(arg4);
	@longest_queued[arg2, arg5, arg6, this->thread] = max(arg4);
}

async$target:::complete
{
	@ended[arg2, arg6] = count();
	if (arg3 || arg4) {
		@waited[arg2, arg5, 0, 0] = sum(arg3);
		@queued[arg2, arg5, 0, 0] = avg(arg4);
	}
}

async$target:::hand-over
/self->task == arg0/
{
	this->seen = seen[tid, arg0];
	self->seen_count += !this->seen.is_seen;
	this->seen.is_seen = 1;
	this->seen.is_away = arg4;
	this->ns = arg3 - least[pausetime - self->paused, arg3];
	this->seen.away += arg4 ? -this->ns : this->ns;
	seen[tid, arg0] = this->seen;
}

/* From here on a drop is a poll, but for the count. */
async$target:::drop-done
{
	this->is_drop = 1;
	@drops[arg2, tid] = count();
}

async$target:::poll-done, async$target:::drop-done
/self->seen_count && seen[tid, arg0].is_seen/
{
	this->seen = seen[tid, arg0];
	seen[tid, arg0] = 0;
	self->seen_count--;

	/* A thread can be preempted between the provider's reading of the clock and this clause. */
	this->blocked = least[this->seen.blocked, arg3];
	this->runnable = least[this->seen.runnable, arg3 - this->blocked];
	@blocked[arg2, tid] = sum(this->blocked);
	@runnable[arg2, tid] = sum(this->runnable);
}

/* A poll with the number 0 began before tracing. */
async$target:::poll-done
/!arg9/
{
	@older[arg2, tid, stringof(curthread->comm)] = sum(arg3);
	if (arg4) {
		@nested[arg2, arg5] = sum(arg4);
	}
	self->kind = arg2;
	self->is_named = 1;
}

async$target:::poll-done, async$target:::drop-done
/arg9 || this->is_drop/
{
	if (self->task == arg0) {
		this->paused = least[pausetime - self->paused, arg3 - this->blocked - this->runnable];
	} else {
		/* The end of a poll was not seen, as when a panic leaves a block_on. */
		self->outer_task = self->depth = 0;
	}
	this->ns = arg3 - this->paused;
	@busy[arg2, tid] = avg(this->ns);
	if (this->seen.is_away || this->seen.away) {
		/* What follows is about the worker, so it goes on with the part that held one. */
		this->seen.away += this->seen.is_away ? this->ns : 0;
		this->seen.away = (int64_t)this->seen.away < 0 ? 0 : least[this->seen.away, this->ns];
		this->seen.away_blocked = least[this->seen.away_blocked, this->blocked];
		this->seen.away_runnable = least[this->seen.away_runnable, this->runnable];
		@longest_with_away[arg2, tid] = max(this->ns);
		@away[arg2, tid] = sum(this->seen.away);
		@away_blocked[arg2, tid] = sum(this->seen.away_blocked);
		@away_runnable[arg2, tid] = sum(this->seen.away_runnable);
		this->ns -= this->seen.away;
		this->blocked -= this->seen.away_blocked;
		this->runnable -= this->seen.away_runnable;
	}
	@longest[arg2, tid] = max(this->ns);
	@paused[arg2, tid] = sum(this->paused);
	if (arg4) {
		@nested[arg2, arg5] = sum(arg4);
	}

	if (self->task = self->outer_task) {
		self->kind = self->outer_kind;
		self->paused = pausetime - self->outer_paused;
		self->outer_task = 0;
		if (self->depth) {
			this->outer = self->deeper[self->depth];
			self->deeper[self->depth--] = 0;
			self->outer_task = this->outer.task;
			self->outer_kind = this->outer.kind;
			self->outer_paused = this->outer.paused;
		}
	}
}

/* A poll is not to blame for the time in which other threads had its CPU. */
async$target:::poll-done, async$target:::drop-done
/this->ns >= over + this->runnable/
{
	this->is_blocked = 2 * this->blocked >= this->ns - this->runnable;
	if (this->is_blocked) {
		this->seen.running_at = this->seen.blocked_at;
	}
	@long[arg2, this->is_blocked, this->is_drop, this->seen.running_at] = avg(this->ns);
	@longest_long[arg2, this->is_blocked, this->is_drop, this->seen.running_at] = max(this->ns);
}

/* The time comes before the stacks, since the kernel has already stopped charging a thread that is leaving. */
sched:::sleep, sched:::preempt, profile-$2
/self->task && !is_exiting/
{
	this->now = timestamp;
}

sched:::sleep, sched:::preempt, profile-$2
/this->now && $traced/
{
	this->seen = seen[tid, self->task];
	self->seen_count += !this->seen.is_seen;
	this->seen.is_seen = 1;
	this->seen.user = ustack($3);
	this->seen.kernel = stack();
	if (probeprov == "sched") {
		this->seen.left = this->now;
		woken[tid] = probename == "sleep";
	} else {
		@samples[self->kind, this->seen.user, this->seen.kernel] = count();
		/* Each of its samples is as likely to be the one that is kept. */
		if (!this->seen.is_away && (uint32_t)rand() % ++this->seen.samples == 0) {
			this->seen.running_at = this->seen.user;
		}
	}
	seen[tid, self->task] = this->seen;
}

sdt:vmlinux::sched_wakeup
/woken[this->tid = xlate <lwpsinfo_t *> (args[0])->pr_lwpid] == 1/
{
	woken[this->tid] = timestamp;
}

/* If no waking was seen, it was preempted, or woken while it was leaving: it was runnable throughout. */
sched:::on-cpu
/self->seen_count && seen[tid, self->task].left/
{
	this->seen = seen[tid, self->task];
	this->woken = woken[tid] > this->seen.left ? woken[tid] : this->seen.left;
	woken[tid] = 0;
	this->blocked = this->woken - this->seen.left;
	this->runnable = timestamp > this->woken ? timestamp - this->woken : 0;
	@blocked_at[self->kind, this->seen.user, this->seen.kernel] = sum(this->blocked);
	@runnable_at[self->kind, this->seen.user, this->seen.kernel] = sum(this->runnable);

	this->seen.blocked += this->blocked;
	this->seen.runnable += this->runnable;
	if (this->seen.is_away) {
		this->seen.away_blocked += this->blocked;
		this->seen.away_runnable += this->runnable;
	} else if (this->blocked > this->seen.longest_block) {
		this->seen.longest_block = this->blocked;
		this->seen.blocked_at = this->seen.user;
	}
	this->seen.left = 0;
	seen[tid, self->task] = this->seen;
}

/* A thread that has started no poll may be in one from before tracing. Most never poll, so they must pay little. */
profile-$2
/may_be_in_older_poll && $traced/
{
	@early[tid, ustack($3), stack()] = count();
}

sched:::sleep, sched:::preempt
/may_be_in_older_poll && $traced/
{
	self->slept = probename == "sleep" ? timestamp : AWAKE;
}

sched:::on-cpu
/may_be_in_older_poll && self->slept != AWAKE && $traced/
{
	this->blocked = timestamp - (self->slept ? self->slept : began);
	self->slept = AWAKE;
	if (this->blocked >= LONG_SLEEP) {
		this->seen.user = ustack($3);
		this->seen.kernel = stack();
	}
	@early_blocked[tid, this->seen.user, this->seen.kernel] = sum(this->blocked);
}

END
{
	printa("thread %d, %s, polls %d, started at %@d\n", @threads);
	printa("role of thread %d: %@d\n", @is_worker);
	printa("exit of thread %d at %@d\n", @exits);
	printa("spawned of kind %d, origin %d: %@d\n", @spawned);
	printa("ended of kind %d, outcome %d: %@d\n", @ended);
	printa("waits of kind %d in chain %d, woken by kind %d or thread %d: %@d ns, then queued %@d ns on average, "
	    "%@d at most\n", @waited, @queued, @longest_queued);
	printa("nested in kind %d in chain %d: %@d ns\n", @nested);
	printa("polls of kind %d in thread %d: %@d ns on average, %@d at most; in all %@d in probes, %@d blocked, "
	    "%@d runnable; %@d are drops; with no worker %@d, %@d blocked, %@d runnable, in polls of up to %@d\n",
	    @busy, @longest, @paused, @blocked, @runnable, @drops, @away, @away_blocked, @away_runnable,
	    @longest_with_away);
	printa("stacks of kind %d:%k%k%@d samples, %@d ns blocked, %@d ns runnable\n", @samples, @blocked_at,
	    @runnable_at);
	printa("early stacks of thread %d:%k%k%@d samples, %@d ns blocked\n", @early, @early_blocked);
	printa("older poll of kind %d in thread %d, %s: %@d ns\n", @older);
	printa("long polls of kind %d, blocked %d, drops %d:%k%@d ns on average, %@d at most\n", @long, @longest_long);
}
