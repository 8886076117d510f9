proc:::create
/is_watched/
{
	@children = count();
}

END
{
	printa("%@d child processes were started, and are not counted without --children\n\n", @children);
}
