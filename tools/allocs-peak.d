/*
 * Each change of what is live. `dowse allocs` adds them up in the order of their times, which D cannot. Blocks that
 * were not sampled count too: the highest of many estimates would be too high.
 */

#pragma D option bufsize=32m

BEGIN
{
	printf("Start\n");
}

$entries,
$results
{
	if (this->gone.is_sampled) {
		printf("Change of program %d: %d bytes in %d blocks from%-4k\n", this->program,
		    -(int64_t)this->gone.size, -1, this->gone.stack);
	} else if (INTERVAL && this->gone.thread) {
		printf("Change of program %d: %d bytes in %d blocks\n", this->program, -(int64_t)this->gone.size, -1);
	}
	if (this->added.is_sampled) {
		printf("Change of program %d: %d bytes in %d blocks from%-4k\n", this->program, this->added.size, 1,
		    this->added.stack);
	} else if (INTERVAL && this->added.thread) {
		printf("Change of program %d: %d bytes in %d blocks\n", this->program, this->added.size, 1);
	}
}

END
/is_seen/
{
	printf("Peak\n");
}
