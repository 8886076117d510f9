/* The time in which a thread exists and does not run, by its name and stack, as in `dowse flame --off-cpu`. */

#pragma D option quiet
#pragma D option aggsortrev
#pragma D option aggskipzero

self uint64_t left;

sched:::sleep, sched:::preempt
/progenyof($target)/
{
	self->left = timestamp;
	self->kernel = stack();
	self->user = ustack();
}

/* A new thread waits for its first turn, and has no stack yet. */
proc:::lwp-create
/progenyof($target)/
{
	created[args[0]->pr_lwpid] = timestamp;
}

proc:::lwp-start
/created[tid]/
{
	self->left = created[tid];
	created[tid] = 0;
}

sched:::on-cpu
/self->left/
{
	this->name = $2;
	@ns[this->name, self->kernel, self->user] = sum(timestamp - self->left);
	@waits[this->name, self->kernel, self->user] = count();
	self->left = 0;
	self->kernel = 0;
	self->user = 0;
	is_seen = 1;
}

END
{
	if (!is_seen) {
		printf("No wait both began and ended while tracing.\n");
	}
	trunc(@ns, $1);
	printa("%'@d ns in %@d waits of %s%-4k%-4k\n", @ns, @waits);
}
