/* The blocks that a thread frees before it allocates another. `dowse allocs` makes estimates of the samples. */

#pragma D option aggsortrev
#pragma D option aggskipzero

self uint64_t latest;

$entries
/this->gone.thread && this->gone.thread == thread && this->old == self->latest/
{
	this->temporary = this->gone;
	this->count = 1;
}

/* A realloc() that has failed gives the block back. */
$results
{
	if (this->block) {
		self->latest = this->block;
		@all_allocations = count();
	} else if (this->added.thread && this->added.thread == thread && this->old == self->latest) {
		this->temporary = this->added;
		this->count = -1;
	}
}

$entries,
$results
/this->count/
{
	if (INTERVAL) {
		printf("Sample: %d block of %d bytes from%-4k$3\n", this->count, this->temporary.size,
		    this->temporary.stack$2);
	} else {
		@allocations[this->temporary.stack$2] = sum(this->count);
		@bytes[this->temporary.stack$2] = sum(this->count * (int64_t)this->temporary.size);
		@all_temporary = sum(this->count);
		@all_bytes = sum(this->count * (int64_t)this->temporary.size);
	}
}

END
/is_seen/
{
	if (INTERVAL) {
		printa("Total: %@d allocations\n", @all_allocations);
	} else {
		trunc(@allocations, $1);
		printa("%@d temporary allocations of %@d bytes in all from%-4k$3\n", @allocations, @bytes);
		setopt("aggskipzero", "no");
		printa("%@d of %@d allocations are temporary, with %@d bytes\n", @all_temporary, @all_allocations,
		    @all_bytes);
	}
}
