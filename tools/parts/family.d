/* The target and its descendants. progenyof() alone would lose one whose parent has exited, as a daemon's does. */
int is_descendant[pid_t];
inline int is_traced = is_descendant[pid] || progenyof($target);

proc:::create
/is_traced/
{
	is_descendant[args[0]->pr_pid] = 1;
}

proc:::exit
/is_descendant[pid]/
{
	is_descendant[pid] = 0;
}
