self bool has_allocated;

$results
/this->block && !self->has_allocated/
{
	self->has_allocated = has_allocated[pid] = 1;
}

proc:::exit
/has_allocated[pid]/
{
	has_allocated[pid] = 0;
	if (FINDS_PEAK) {
		printf("Exit of program %d\n", program_now);
	}
}
