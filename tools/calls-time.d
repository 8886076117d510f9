/*
 * Times each function that matches: in total, and without the matching functions that it calls.
 *
 * A call is known by its stack pointer, which is the same on entry and on return, and by its place in the chain of tail
 * calls that share that. Each thread has a tally of self times, and what that gains during a call was spent in its
 * callees. This stays right when some returns are skipped, and when coroutines' calls overlap.
 *
 * Each thread also has a stack, which tells the calls in progress from those that were abandoned. At the end,
 * `dowse calls` reads them from the arrays, and adds their time so far.
 */

#pragma D option quiet
#pragma D option aggsortrev
#pragma D option zdefs

typedef struct {
	int64_t function; /* The id of its entry probe. */
	int64_t depth, started, tally_before, own_before;
} call_t;

typedef struct {
	int64_t depth, tally, paused, ended;
} thread_t;

string module_of[int64_t], name_of[int64_t];
call_t calls[uint64_t, uint64_t];
thread_t threads[uint64_t];
/* A tally for each function alone, so that recursion adds to a total only once. Its outermost call starts it at 1. */
int64_t own[uint64_t, int64_t];

self uint64_t thread, call_at[int64_t];
self int64_t chain[uint64_t], depth_at_setjmp[uint64_t], has_unwound;
this uint64_t sp;
this int64_t depth;
this call_t call;
this thread_t thread;

inline int64_t now = timestamp - pausetime;
inline int64_t depth = threads[self->thread].depth;
inline int64_t positive[int64_t n] = n > 0 ? n : 0;

/* Calls past the 15th of a chain count as part of that one. */
inline uint64_t key[uint64_t sp, int64_t link] = link <= 15 ? sp << 4 | link : 0;
inline uint64_t sp_at[int64_t d] = self->call_at[d] >> 4;

/* A binary search for the innermost call that is not below this->sp. */
inline int64_t halve[int64_t d, int64_t n] = d + n <= this->depth && sp_at[d + n] >= this->sp ? d + n : d;
inline int64_t seek[int64_t d, int64_t n] = halve[halve[halve[halve[d, 8 * n], 4 * n], 2 * n], n];

pid$target:$1:$2:entry
{
	this->sp = uregs[R_SP];
}

/* An exception or a panic has been caught. Symbols are matched without demangling all of a big program's. */
pid$target::__cxa_begin_catch:entry, pid$target::_ZN3std9panicking*7cleanup*:entry,
pid$target::_R*3std9panicking*7cleanup*:entry
{
	this->sp = uregs[R_SP] + 1;
	self->has_unwound = 1;
}

pid$target:$1:$2:entry, pid$target::__cxa_begin_catch:entry,
pid$target::_ZN3std9panicking*7cleanup*:entry, pid$target::_R*3std9panicking*7cleanup*:entry
/(this->depth = depth) && sp_at[this->depth] < this->sp/
{
	threads[self->thread].depth = seek[seek[seek[seek[seek[0, 65536], 4096], 256], 16], 1];
}

pid$target:$1:$2:entry
{
	@calls[probemod, probefunc] = count();
	is_called = 1;
	if (name_of[id] == "") {
		module_of[id] = probemod;
		name_of[id] = probefunc;
	}
	if (!self->thread) {
		self->thread = timestamp << 22 | tid;
	}
	this->thread = threads[self->thread];
	this->sp = uregs[R_SP];
	this->link = sp_at[this->thread.depth] == this->sp ? self->chain[this->sp] + 1 : 1;
	this->key = key[this->sp, this->link];

	/* A call that had the next place in the stack was abandoned, unless it is a coroutine's. */
	this->old = self->call_at[++this->thread.depth];
	if (self->has_unwound && calls[self->thread, this->old].depth == this->thread.depth) {
		calls[self->thread, this->old] = 0;
		if (self->chain[this->old >> 4] == (this->old & 15)) {
			self->chain[this->old >> 4] = 0;
		}
	}
	self->chain[this->sp] = this->link;
}

pid$target:$1:$2:entry
/this->key/
{
	this->thread.paused = pausetime;
	threads[self->thread] = this->thread;
	self->call_at[this->thread.depth] = this->key;

	this->call.function = id;
	this->call.depth = this->thread.depth;
	this->call.tally_before = this->thread.tally;
	if (!(this->call.own_before = own[self->thread, id])) {
		own[self->thread, id] = 1;
	}
	this->call.started = now;
	calls[self->thread, this->key] = this->call;
}

/* One return ends a whole chain, and its probes fire in any order. Each takes the innermost call that is left. */
pid$target:$1:$2:result, pid$target:$1:$2:unseen
/this->link = self->chain[uregs[R_SP]]/
{
	self->chain[uregs[R_SP]] = this->link - 1;
	this->key = key[uregs[R_SP], this->link];
	this->call = calls[self->thread, this->key];
	calls[self->thread, this->key] = 0;
	if (this->key && this->call.depth && this->call.depth <= depth && self->call_at[this->call.depth] == this->key) {
		threads[self->thread].depth = this->call.depth - 1;
	}
}

pid$target:$1:$2:result
/this->link && !this->key/
{
	@returned[probemod, probefunc] = count();
}

pid$target:$1:$2:result
/this->function = this->call.function/
{
	@returned[module_of[this->function], name_of[this->function]] = count();
	this->ns = now - this->call.started;
	this->self_ns = positive[this->ns - (threads[self->thread].tally - this->call.tally_before)];
	@self[module_of[this->function], name_of[this->function]] = sum(this->self_ns);
	threads[self->thread].tally += this->self_ns;

	this->before = this->call.own_before;
	this->inner = positive[own[self->thread, this->function] - (this->before ? this->before : 1)];
	@total[module_of[this->function], name_of[this->function]] = sum(positive[this->ns - this->inner]);
	own[self->thread, this->function] = this->before ? this->before + this->ns : 0;
}

pid$target::_setjmp:entry, pid$target::__sigsetjmp:entry, pid$target::sigsetjmp:entry
{
	self->depth_at_setjmp[arg0] = depth;
}

pid$target::longjmp:entry, pid$target::siglongjmp:entry, pid$target::__longjmp_chk:entry
/self->depth_at_setjmp[arg0] < depth/
{
	threads[self->thread].depth = self->depth_at_setjmp[arg0];
	self->has_unwound = 1;
}

/* The calls in progress end with their thread or their program. */
proc:::lwp-exit, proc:::exec-success
/self->thread/
{
	if (depth) {
		threads[self->thread].ended = timestamp;
	} else {
		threads[self->thread] = 0;
	}
	self->thread = 0;
}

END
/!is_called/
{
	printf("No matching function was called. A stripped program has names only for what it exports.\n");
}

END
/is_called/
{
	/* This prints nothing. It is where the unfinished calls are added. */
	printa("%.0s", @self, @total, @calls, @returned);
	normalize(@self, 1000);
	normalize(@total, 1000);
	printf("%12s %12s %10s  %s\n", "SELF(us)", "TOTAL(us)", "CALLS", "FUNCTION");
	printa("%@12d %@12d %@10d  %s`%s\n", @self, @total, @calls);
}
