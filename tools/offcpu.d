/* The time from blocking until running again, by thread name and stack. Being preempted does not count. */

#pragma D option quiet
#pragma D option aggsortrev
#pragma D option aggskipzero

self uint64_t blocked;

sched:::sleep
/progenyof($target)/
{
	self->blocked = timestamp;
	self->kernel = stack();
	self->user = ustack();
}

sched:::on-cpu
/self->blocked/
{
	this->name = $2;
	@ns[this->name, self->kernel, self->user] = sum(timestamp - self->blocked);
	@waits[this->name, self->kernel, self->user] = count();
	self->blocked = 0;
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
