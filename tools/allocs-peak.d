/* Each change of what is live. `dowse allocs` adds them up in the order of their times, which D cannot. */

#pragma D option bufsize=32m

BEGIN
{
	printf("Start\n");
}

$entries,
$results
{
	if (this->gone.thread) {
		printf("Change of program %d: %d bytes in %d blocks from%-4k\n", this->program, -(int64_t)this->gone.size, -1,
		    this->gone.stack);
	}
	if (this->added.thread) {
		printf("Change of program %d: %d bytes in %d blocks from%-4k\n", this->program, this->added.size, 1,
		    this->added.stack);
	}
}

proc:::exit
/this->has_exited/
{
	printf("Exit of program %d\n", program);
}

END
/is_seen/
{
	printf("Peak\n");
}
