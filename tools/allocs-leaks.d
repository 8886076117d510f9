/* What is live when tracing ends. `dowse allocs` reads `blocks`, and leaves out the programs that an exec replaced. */

END
/is_seen/
{
	printf("Leaks\n");
}

/* The rest is only for `dowse -s`, since D cannot go through an array. */
$entries,
$results
{
	if (this->gone.thread) {
		@live_bytes[this->program, this->gone.stack] = sum(-this->gone.size);
		@live_blocks[this->program, this->gone.stack] = sum(-1);
	}
	if (this->added.thread) {
		@live_bytes[this->program, this->added.stack] = sum(this->added.size);
		@live_blocks[this->program, this->added.stack] = sum(1);
	}
}

END
{
	if (INTERVAL) {
		printf("These are only the blocks that were sampled, one per %d bytes\n", INTERVAL);
	}
	printa("Live in program %d: %@d bytes in %@d blocks from%-4k\n", @live_bytes, @live_blocks);
}
