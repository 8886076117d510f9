/* All that was allocated, by stack and by size. */

#pragma D option aggsortrev
#pragma D option aggskipzero

$results
/this->block/
{
	@bytes[this->call.stack$2] = sum(this->call.size);
	@allocations[this->call.stack$2] = count();
	@all_bytes = sum(this->call.size);
	@all_allocations = count();
	@sizes = quantize(this->call.size);
}

END
/is_seen/
{
	trunc(@bytes, $1);
	printa("%@d bytes in %@d allocations from%-4k$3\n", @bytes, @allocations);
	setopt("aggskipzero", "no");
	printa("%@d bytes in %@d allocations in all, by size:\n%@d", @all_bytes, @all_allocations, @sizes);
}
