/* All that was allocated, by stack and by size. `dowse allocs` makes estimates of the samples. */

#pragma D option aggsortrev
#pragma D option aggskipzero

$results
/this->block/
{
	if (!INTERVAL) {
		@bytes[this->stack$2] = sum(this->size);
		@allocations[this->stack$2] = count();
	} else if (this->is_sampled) {
		printf("Sample: %d block of %d bytes from%-4k$3\n", 1, this->size, this->stack$2);
	}
	@all_bytes = sum(this->size);
	@all_allocations = count();
	@sizes = quantize(this->size);
}

END
/is_seen/
{
	if (INTERVAL) {
		printf("Estimates\n");
	} else {
		trunc(@bytes, $1);
		printa("%@d bytes in %@d allocations from%-4k$3\n", @bytes, @allocations);
	}
	setopt("aggskipzero", "no");
	printa("%@d bytes in %@d allocations in all, by size:\n%@d", @all_bytes, @all_allocations, @sizes);
}
