/*
 * What is still live when tracing ends, by program and stack. `dowse allocs` leaves out the programs that an exec has
 * replaced, and adds up the rest.
 */

$entries,
$results
{
	if (this->gone.thread) {
		@live_bytes[this->program, this->gone.stack] = sum(-this->gone.size);
		@live_blocks[this->program, this->gone.stack] = sum(-1);
		@all_bytes[this->program] = sum(-this->gone.size);
		@all_blocks[this->program] = sum(-1);
	}
	if (this->added.thread) {
		@live_bytes[this->program, this->added.stack] = sum(this->added.size);
		@live_blocks[this->program, this->added.stack] = sum(1);
		@all_bytes[this->program] = sum(this->added.size);
		@all_blocks[this->program] = sum(1);
	}
}

END
/is_seen/
{
	printa("Live in program %d: %@d bytes in %@d blocks from%-4k\n", @live_bytes, @live_blocks);
	printa("Total of program %d: %@d bytes in %@d blocks\n", @all_bytes, @all_blocks);
}
