/*
 * Prints each call and return of the functions that match, indented for each thread.
 *
 * A call is known by its stack pointer, so the indentation recovers after an exception or longjmp().
 */

#pragma D option quiet
#pragma D option bufsize=32m

self int depth;
self int depth_of[uint64_t];
self uint64_t call_at[int];
self uint64_t started[uint64_t], paused;

BEGIN
{
	printf("%7s  %s\n", "THREAD", "FUNCTION");
}

pid$target:$1:$2:entry, pid$target:$1:$2:return
{
	/* A call has two probes. */
	if (self->paused && pausetime > self->paused) {
		@paused = avg(2 * (pausetime - self->paused));
	}
	self->paused = pausetime;
}

pid$target:$1:$2:entry
{
	this->call = uregs[R_SP];

	/* If a call that seems to be in progress had this place on the stack, it was abandoned. */
	this->depth = self->depth_of[this->call];
	if (this->depth < self->depth && self->call_at[this->depth] == this->call) {
		self->depth = this->depth;
	}
	printf("%7d  %*s-> %s\n", tid, 2 * self->depth, "", probefunc);
	self->call_at[self->depth] = this->call;
	self->depth_of[this->call] = self->depth++;
	self->started[this->call] = timestamp - pausetime;
}

pid$target:$1:$2:return
/this->started = self->started[uregs[R_SP]]/
{
	this->call = uregs[R_SP];
	self->depth = self->depth_of[this->call];
	this->ns = (int64_t)(timestamp - pausetime - this->started);
	printf("%7d  %*s<- %s (%d us)\n", tid, 2 * self->depth, "", probefunc, this->ns > 0 ? this->ns / 1000 : 0);
	self->call_at[self->depth] = 0;
	self->depth_of[this->call] = 0;
	self->started[this->call] = 0;
}

END
{
	printa("The probes' own cost is left out: %'@d ns a call. Up to a third of that is noise.\n", @paused);
}
