/*
 * Times each function that matches: in total, and without the matching functions that it calls.
 *
 * A call is known by its stack pointer, which is the same on entry and on return, and by its place in the chain of tail
 * calls that share that. Each thread has a tally of self times, and what that gains during a call was spent in its
 * callees. This stays right when some returns are skipped, and when coroutines' calls overlap.
 *
 * Each thread also has a stack, which tells the calls in progress from those that were abandoned. At the end,
 * `dowse calls` reads them from the arrays, and adds their time so far.
 *
 * Arrays and strings are slow. So the latest call, the leaf, goes on the stack only if something else happens before
 * it returns, and a function is known by the id of its entry probe.
 */

#pragma D option quiet
#pragma D option aggsortrev
#pragma D option zdefs

/* `dowse calls` makes this 0, and fills in the table itself. */
inline int stands_alone = 1;

typedef struct {
	int64_t function, depth, number, started, tally_before, own_before;
	int64_t caller; /* Its function. */
	uint64_t below; /* The key of the call before it in the stack. */
} call_t;

typedef struct {
	int64_t depth, tally, paused, ended, leaf, leaf_started;
} thread_t;

call_t calls[uint64_t, uint64_t];
thread_t threads[uint64_t];
/* A tally for each function alone, so that recursion adds to a total only once. Its outermost call starts it at 1. */
int64_t own[uint64_t, int64_t];
string module_of[int64_t], name_of[int64_t];

self uint64_t thread, top, call_at[int64_t], leaf_sp;
self int64_t depth, tally, paused, pushes, function, leaf, leaf_started;
self int64_t jumps[uint64_t], all_jumps; /* The tail calls in a chain, and in all chains. */
self int64_t depth_at_setjmp[uint64_t], has_unwound;
this uint64_t sp, key;
this int64_t depth, now, ns, timed, self_ns, total_ns;
this call_t call;
this thread_t thread;

inline int64_t positive[int64_t n] = n > 0 ? n : 0;
inline int64_t jumps_at[uint64_t sp] = self->all_jumps ? self->jumps[sp] : 0;

/* Calls past the 16th of a chain count as part of that one. */
inline uint64_t key[uint64_t sp, int64_t jumps] = jumps <= 15 ? sp << 4 | jumps : 0;

/* A binary search for the innermost call that is not below this->sp. */
inline int64_t halve[int64_t d, int64_t n] = d + n <= this->depth && self->call_at[d + n] >> 4 >= this->sp ? d + n : d;
inline int64_t seek[int64_t d, int64_t n] = halve[halve[halve[halve[d, 8 * n], 4 * n], 2 * n], n];

pid$target:$1:$2:entry, pid$target:$1:$2:result
{
	this->now = timestamp - pausetime;
	if (!stands_alone && self->thread) {
		@paused = sum(positive[pausetime - self->paused]);
	}
	self->paused = pausetime;
}

pid$target:$1:$2:result
/self->leaf_sp == uregs[R_SP]/
{
	this->timed = self->leaf;
	this->self_ns = this->total_ns = this->ns = positive[this->now - self->leaf_started];
	self->tally += this->ns;
	if (self->depth && (this->own = own[self->thread, self->leaf])) {
		own[self->thread, self->leaf] = this->own + this->ns;
	}
	self->leaf = self->leaf_sp = 0;
}

/* Symbols are matched without demangling all of a big program's. */
pid$target:$1:$2:entry, pid$target:$1:$2:result, pid$target:$1:$2:unseen,
pid$target::__cxa_begin_catch:entry, pid$target::_ZN3std9panicking*7cleanup*:entry,
pid$target::_R*3std9panicking*7cleanup*:entry,
pid$target::_setjmp:entry, pid$target::__sigsetjmp:entry, pid$target::sigsetjmp:entry,
pid$target::longjmp:entry, pid$target::siglongjmp:entry, pid$target::__longjmp_chk:entry
/self->leaf/
{
	/* A call that had the next place in the stack was abandoned, unless it is a coroutine's. */
	this->depth = self->depth + 1;
	if (self->has_unwound && calls[self->thread, this->key = self->call_at[this->depth]].depth == this->depth) {
		calls[self->thread, this->key] = 0;
		if (jumps_at[this->key >> 4] == (this->key & 15)) {
			self->jumps[this->key >> 4] = 0;
			self->all_jumps -= this->key & 15;
		}
	}
	this->before = jumps_at[self->leaf_sp];
	this->jumps = self->top >> 4 == self->leaf_sp ? this->before + 1 : 0;
	if (this->jumps != this->before) {
		self->jumps[self->leaf_sp] = this->jumps;
		self->all_jumps += this->jumps - this->before;
	}
	if (this->key = key[self->leaf_sp, this->jumps]) {
		this->call.function = self->leaf;
		this->call.depth = self->depth = this->depth;
		this->call.number = ++self->pushes;
		this->call.started = self->leaf_started;
		this->call.tally_before = self->tally;
		if (!(this->call.own_before = own[self->thread, self->leaf])) {
			own[self->thread, self->leaf] = 1;
		}
		this->call.caller = self->function;
		this->call.below = self->top;
		calls[self->thread, this->key] = this->call;
		self->call_at[this->depth] = self->top = this->key;
		self->function = self->leaf;
		if (!stands_alone) {
			@unreturned[self->leaf] = sum(1);
		}
	}
	self->leaf = self->leaf_sp = 0;
}

pid$target:$1:$2:entry
{
	this->sp = uregs[R_SP];
}

/* An exception or a panic has been caught. */
pid$target::__cxa_begin_catch:entry, pid$target::_ZN3std9panicking*7cleanup*:entry,
pid$target::_R*3std9panicking*7cleanup*:entry
{
	this->sp = uregs[R_SP] + 1;
	self->has_unwound = 1;
}

pid$target:$1:$2:entry, pid$target::__cxa_begin_catch:entry,
pid$target::_ZN3std9panicking*7cleanup*:entry, pid$target::_R*3std9panicking*7cleanup*:entry
/(this->depth = self->depth) && self->top >> 4 < this->sp/
{
	self->depth = seek[seek[seek[seek[seek[0, 65536], 4096], 256], 16], 1];
	this->is_cut = 1;
}

pid$target::_setjmp:entry, pid$target::__sigsetjmp:entry, pid$target::sigsetjmp:entry
{
	self->depth_at_setjmp[arg0] = self->depth;
}

pid$target::longjmp:entry, pid$target::siglongjmp:entry, pid$target::__longjmp_chk:entry
/self->depth_at_setjmp[arg0] < self->depth/
{
	self->depth = self->depth_at_setjmp[arg0];
	self->has_unwound = this->is_cut = 1;
}

pid$target:$1:$2:entry, pid$target::__cxa_begin_catch:entry,
pid$target::_ZN3std9panicking*7cleanup*:entry, pid$target::_R*3std9panicking*7cleanup*:entry,
pid$target::longjmp:entry, pid$target::siglongjmp:entry, pid$target::__longjmp_chk:entry
/this->is_cut/
{
	self->top = self->call_at[self->depth];
	self->function = calls[self->thread, self->top].function;
}

pid$target:$1:$2:entry
{
	if (stands_alone) {
		module_of[id] = probemod;
		name_of[id] = probefunc;
		@calls[probemod, probefunc] = count();
	} else {
		@calls_by_id[id, self->function] = count();
	}
	if (!self->thread) {
		self->thread = timestamp << 22 | tid;
		is_called = 1;
	}
	self->leaf = id;
	self->leaf_sp = uregs[R_SP];
	self->leaf_started = this->now;
}

/* One return ends a whole chain, and its probes fire in any order. Each takes the innermost call that is left. */
pid$target:$1:$2:result, pid$target:$1:$2:unseen
/!this->timed && self->thread/
{
	if (this->jumps = jumps_at[uregs[R_SP]]) {
		self->jumps[uregs[R_SP]] = this->jumps - 1;
		self->all_jumps--;
	}
	this->key = key[uregs[R_SP], this->jumps];
	this->call = calls[self->thread, this->key];
	if (this->function = this->call.function) {
		calls[self->thread, this->key] = 0;
		if (this->key == self->top ||
		    (this->call.depth <= self->depth && self->call_at[this->call.depth] == this->key)) {
			self->depth = this->call.depth - 1;
			self->top = this->call.below;
			self->function = this->call.caller;
		}
	}
}

pid$target:$1:$2:result
/this->function/
{
	this->timed = this->function;
	this->ns = positive[this->now - this->call.started];
	this->self_ns = positive[this->ns - (self->tally - this->call.tally_before)];
	self->tally += this->self_ns;

	this->before = this->call.own_before;
	this->inner = positive[own[self->thread, this->function] - (this->before ? this->before : 1)];
	this->total_ns = positive[this->ns - this->inner];
	own[self->thread, this->function] = this->before ? this->before + this->ns : 0;
	if (!stands_alone) {
		@unreturned[this->function] = sum(-1);
	}
}

pid$target:$1:$2:result
/this->timed/
{
	if (stands_alone) {
		@self[module_of[this->timed], name_of[this->timed]] = sum(this->self_ns);
		@total[module_of[this->timed], name_of[this->timed]] = sum(this->total_ns);
	} else {
		@self_by_id[this->timed] = sum(this->self_ns);
		@total_by_id[this->timed] = sum(this->total_ns);
	}
}

pid$target:$1:$2:entry, pid$target:$1:$2:result, pid$target:$1:$2:unseen,
pid$target::__cxa_begin_catch:entry, pid$target::_ZN3std9panicking*7cleanup*:entry,
pid$target::_R*3std9panicking*7cleanup*:entry,
pid$target::_setjmp:entry, pid$target::__sigsetjmp:entry, pid$target::sigsetjmp:entry,
pid$target::longjmp:entry, pid$target::siglongjmp:entry, pid$target::__longjmp_chk:entry
/self->thread/
{
	this->thread.depth = self->depth;
	this->thread.tally = self->tally;
	this->thread.paused = self->paused;
	this->thread.leaf = self->leaf;
	this->thread.leaf_started = self->leaf_started;
	threads[self->thread] = this->thread;
}

/* The calls in progress end with their thread or their program. */
proc:::lwp-exit, proc:::exec-success
/self->thread/
{
	if (self->depth || self->leaf) {
		threads[self->thread].ended = timestamp;
	} else {
		threads[self->thread] = 0;
	}
	self->thread = self->top = self->leaf_sp = self->leaf = self->depth = self->function = 0;
}

END
/!is_called/
{
	printf("No matching function was called. A stripped program has names only for what it exports.\n");
}

END
/is_called && !stands_alone/
{
	printa("counts", @calls_by_id);
	printa("times", @self_by_id, @total_by_id, @unreturned);
	printa("paused", @paused);
	printa("table", @self, @total, @calls);
}

END
/is_called/
{
	normalize(@self, 1000);
	normalize(@total, 1000);
	printf("%12s %12s %10s  %s\n", "SELF(us)", "TOTAL(us)", "CALLS", "FUNCTION");
	printa("%@12d %@12d %@10d  %s`%s\n", @self, @total, @calls);
}
