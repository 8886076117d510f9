/*
 * Each sleep on a futex, with the stack that slept and the one that woke it. A lock that is free makes no system call.
 * `dowse locks` tells locks from idle waits by these stacks, and adds the threads that were asleep before it began.
 */

#pragma D option quiet
#pragma D option aggsortrev
#pragma D option aggskipzero

/* FUTEX_WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI and LOCK_PI2. */
inline int sleeps[int op] = op == 0 || op == 6 || op == 9 || op == 11 || op == 13;
inline int is_interruption = errno >= ERESTARTSYS && errno <= ERESTART_RESTARTBLOCK;
inline int64_t later[int64_t a, int64_t b] = a > b ? a : b;

/* Of the value that is waited on, what tells one kind of lock from another. The third is FUTEX_WAITERS and a thread. */
inline uint32_t shape[uint32_t value] = value < 4 ? value : value >> 22 == 0x200 ? 0x80000000 : 4;

self int is_inside;		/* It entered the system call while tracing. */
self int is_waking;
self int64_t start;
self uint64_t interrupted;	/* When a signal came. Unless a handler runs, the wait goes on or the thread dies. */
self uint64_t word;
self uint64_t lock;		/* The latest lock of this thread whose futex is somewhere else. */
self uint64_t condvar;
self uint64_t unlocking;
self uint64_t head, tail;	/* The first 16 bytes of a mutex, which name its owner. */
uint64_t notified[pid_t, uint64_t];

struct wake { int64_t at; uint64_t unlocked; } woken[pid_t];
struct holds { int64_t from, end, last_end; } holds[pid_t, uint64_t];	/* The longest of late, and the latest. */
this struct wake wake, no_wake;
this struct holds holds;

BEGIN
{
	printf("Tracing futexes.\n");
}
$1
sched:::wakeup
/$traced && self->is_waking/
{
	waker[args[0]->pr_lwpid] = ustack();
	this->wake.at = timestamp;
	this->wake.unlocked = self->unlocking;
	woken[args[0]->pr_lwpid] = this->wake;
}

syscall::futex:entry
/$traced && !self->interrupted/
{
	self->is_inside = 1;
	self->is_waking = !sleeps[arg1 & 0x7f];
	if (!self->is_waking) {
		self->word = arg0;
		self->word_name = uaddr(arg0);
		self->lock_name = uaddr(self->lock);
		self->op = (int)arg1 & 0xff;
		self->value = shape[arg2];
		self->has_timeout = arg3 != 0;
		self->stack = ustack();
		self->start = timestamp;
		@since[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
		    tid, self->has_timeout] = sum(self->start);
	}
}

syscall::futex:return, syscall::restart_syscall:return
/$traced && (probefunc == "futex" || self->interrupted)/
{
	this->is_over = !is_interruption;
	if (is_interruption) {
		self->interrupted = timestamp;
	}
}

/* By the time that a killed thread exits, its memory may be gone. */
syscall::futex:return, syscall::restart_syscall:return
/self->start && is_interruption && (self->word & 4095) < 4088/
{
	this->mutex = (uint64_t *)copyin(self->word & ~7, 16);
	self->head = this->mutex[0];
	self->tail = this->mutex[1];
}

proc:::signal-handle
/self->interrupted && args[2] != 0/
{
	this->is_over = 1;
}

proc:::lwp-exit
/self->interrupted/
{
	this->is_over = 1;
}

proc:::lwp-exit
/self->interrupted && self->start/
{
	printf("Killed in pid %d, on %#x (%A), or %#x (%A), op %d, value %#x:%k"
	    "thread %d (timeout %d, %s, %d to itself) from %d to %d, mutex %#x %#x\n",
	    pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    tid, self->has_timeout, stringof(curthread->comm),
	    (&curthread->thread_pid->numbers[0] + curthread->thread_pid->level)->nr,
	    self->start, self->interrupted, self->head, self->tail);
}

syscall::futex:return, syscall::restart_syscall:return, proc:::signal-handle, proc:::lwp-exit
/this->is_over && !self->is_inside/
{
	printf("Thread %d leaves a call from before tracing (killed %d), woken by%k\n", tid, probename == "lwp-exit",
	    waker[tid]);
}

syscall::futex:return, syscall::restart_syscall:return, proc:::signal-handle, proc:::lwp-exit
/this->is_over && self->start/
{
	@since[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    tid, self->has_timeout] = sum(-self->start);

	/* With these two errors it has not slept. After the second, the C library sleeps for ever on another word. */
	this->error = probename == "return" ? errno : EINTR;
	this->has_slept = (this->error != EAGAIN || self->interrupted) && this->error != EDEADLK;
	if (this->error == EDEADLK) {
		self->lock = self->word;
	}
}

/*
 * After one long hold, each waiter is woken by the one before it, which had the lock for no time. So a wait is laid to
 * the release that ended the longest hold within it. A thread in parking_lot waits for a 1, with FUTEX_WAIT_PRIVATE.
 */
syscall::futex:return, syscall::restart_syscall:return
/this->has_slept && !this->error && woken[tid].at > self->start/
{
	this->waker = waker[tid];
	this->wake = woken[tid];
	this->lock = self->lock && !self->condvar && self->op == 128 && self->value == 1 ? self->lock : self->word;
	this->holds = holds[pid, this->lock];
	this->from = later[this->holds.last_end, self->start];
	if (this->holds.end <= self->start ||
	    this->wake.at - this->from >= this->holds.end - later[this->holds.from, self->start]) {
		this->holds.from = this->from;
		this->holds.end = this->wake.at;
		this->holder = holder[pid, this->lock] = this->waker;
	} else {
		this->holder = holder[pid, this->lock];
	}
	this->holds.last_end = later[this->holds.last_end, this->wake.at];
	holds[pid, this->lock] = this->holds;
}

syscall::futex:return, syscall::restart_syscall:return, proc:::signal-handle, proc:::lwp-exit
/this->has_slept/
{
	this->thread = $2;
	@ns[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    this->waker, this->holder, this->thread] = sum(timestamp - self->start);
	@waits[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    this->waker, this->holder, this->thread] = sum(1);
}

/* From the notification on, this was a wait for parking_lot's mutex. */
syscall::futex:return, syscall::restart_syscall:return
/this->wake.at && self->condvar && this->wake.unlocked == self->lock && notified[pid, self->condvar] > self->start/
{
	@notified_ns[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    this->waker, this->holder, this->thread] = sum(timestamp - notified[pid, self->condvar]);
	@notified_waits[pid, self->word, self->word_name, self->lock, self->lock_name, self->op, self->value, self->stack,
	    this->waker, this->holder, this->thread] = sum(1);
}

syscall::futex:return, syscall::restart_syscall:return, proc:::signal-handle, proc:::lwp-exit
/this->is_over/
{
	self->is_inside = self->is_waking = self->start = self->interrupted = self->head = self->tail = 0;
	waker[tid] = 0;
	woken[tid] = this->no_wake;
}

END
{
	trunc(@since);
	trunc(@notified_ns);
	trunc(@notified_waits);
	printa("pid %d, on %#x (%A), or %#x (%A), op %d, value %#x: %@d ns in %@d waits at%kwoken by%kheld longest by%k%s\n",
	    @ns, @waits);
}
