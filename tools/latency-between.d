/* The time from one probe to the next firing of another that has the same key. */

#pragma D option quiet
#pragma D option dynvarsize=16m

/* This never runs. It gives the array its type, since the key may be a number or a string. */
$1
/0/
{
	started[pid, $3] = timestamp;
}

/* The end comes first, so that the time between the firings of one probe can be asked for too. */
$2
/$traced && (this->started = started[pid, $3])/
{
	this->ns = timestamp - this->started;
	started[pid, $3] = 0;

	@count = count();
	@min = min(this->ns);
	@mean = avg(this->ns);
	@max = max(this->ns);
	@ns = quantize(this->ns);
	is_timed = 1;
}

$1
/$traced/
{
	started[pid, $3] = timestamp;
}

END
{
	if (!is_timed) {
		printf("The second probe never followed the first.\n");
	}
	printa("count %@d, min %@d ns, mean %@d ns, max %@d ns\n%@d", @count, @min, @mean, @max, @ns);
}
