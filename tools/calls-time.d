/*
 * Times each function that matches: in total, and without the matching functions that it calls.
 *
 * A call is known by its stack pointer, which is the same on entry and on return. Each thread has a tally of the time in
 * the calls that have returned, and what that gains during a call was spent in its callees. Unlike a stack of calls,
 * this stays right when an exception or longjmp() skips some returns.
 */

#pragma D option quiet
#pragma D option aggsortrev

self int64_t started[uint64_t];

/* A tally starts at 1, and the call that started it frees it. */
self int64_t tally;
self int64_t tally_before[uint64_t];

/* The same for each function alone, so that recursion adds to a total only once. */
self int64_t own[string];
self int64_t own_before[uint64_t];

inline int64_t positive[int64_t n] = n > 0 ? n : 0;

/* Coroutines' calls overlap without nesting, so neither difference is sure to be positive. */
inline int64_t not_tallied[int64_t ns, int64_t before, int64_t now] =
    positive[ns - positive[now - (before ? before : 1)]];

pid$target:$1:$2:entry
{
	this->call = uregs[R_SP];
	@calls[probemod, probefunc] = count();
	is_called = 1;

	if (!(self->tally_before[this->call] = self->tally)) {
		self->tally = 1;
	}
	if (!(self->own_before[this->call] = self->own[probefunc])) {
		self->own[probefunc] = 1;
	}
	self->started[this->call] = timestamp;
}

pid$target:$1:$2:return
/self->started[uregs[R_SP]]/
{
	this->call = uregs[R_SP];
	this->ns = (int64_t)timestamp - self->started[this->call];

	this->before = self->tally_before[this->call];
	this->now = self->tally;
	@self[probemod, probefunc] = sum(not_tallied[this->ns, this->before, this->now]);
	self->tally = this->before ? this->before + this->ns : 0;

	this->before = self->own_before[this->call];
	this->now = self->own[probefunc];
	@total[probemod, probefunc] = sum(not_tallied[this->ns, this->before, this->now]);
	self->own[probefunc] = this->before ? this->before + this->ns : 0;

	self->started[this->call] = 0;
	self->tally_before[this->call] = 0;
	self->own_before[this->call] = 0;
}

END
/!is_called/
{
	printf("No matching function was called. A stripped program has names only for what it exports.\n");
}

END
/is_called/
{
	normalize(@self, 1000);
	normalize(@total, 1000);
	printf("%12s %12s %10s  %s\n", "SELF(us)", "TOTAL(us)", "CALLS", "FUNCTION");
	printa("%@12d %@12d %@10d  %s`%s\n", @self, @total, @calls);
}
