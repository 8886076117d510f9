/* `dowse syscalls -p` adds rows for the threads that are not here, as they were in one call all along. */
self bool is_seen;

$1,
$2
/!self->is_seen && is_traced/
{
	self->is_seen = 1;
	@threads[pid, tid] = count();
}

END
{
	printa("Process %d, thread %d made or ended a call\n", @threads);
}
