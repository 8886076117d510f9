/* Each program that is run, or that could not be, with its arguments. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option evaltime=preexec
#pragma D option bufsize=32m
/* More than PATH_MAX. */
#pragma D option strsize=4200

$processes
inline int ONLY_FAILURES = $1;
/* For the arguments of one exec. Each CPU takes four times as much. */
inline int ROOM = $2 * 1024;

self int is_calling, folder;
self uintptr_t path, argv;
this string folder, path;

BEGIN
{
	printf("%7s %7s %-8s %s\n", "PID", "PPID", "RESULT", "FILE: ARGUMENTS");
}

/* The arguments are those that the new program gets, so a script's start with its interpreter. */
sdt:::sched_process_exec
/is_traced && !ONLY_FAILURES/
{
	printf("%7d %7d %-8s %#S: ", pid, ppid, "ok", stringof(args[2]->filename));
	printargv(curpsinfo->pr_argv, ROOM);
	printf("\n");
}

syscall::execve:entry, syscall::execveat:entry
/is_traced/
{
	self->is_calling = 1;
	self->folder = probefunc == "execve" ? AT_FDCWD : arg0;
	self->path = probefunc == "execve" ? arg0 : arg1;
	self->argv = probefunc == "execve" ? arg1 : arg2;
}

/* The path is read only now, when the kernel has brought its page in. It is written as the kernel writes one above. */
syscall::execve:return, syscall::execveat:return
/self->is_calling && errno/
{
	this->path = ustrlen(self->path) >= 0 ? copyinstr(self->path) : "<unreadable>";
	if (self->folder != AT_FDCWD && this->path[0] != '/') {
		this->folder = strjoin(strjoin("/dev/fd/", lltostr(self->folder)), this->path != "" ? "/" : "");
	}
	printf("%7d %7d %-8s %s%#S%s: ", pid, ppid, name_of_errno[errno], this->folder, this->path,
	    strlen(this->path) == sizeof (string) - 1 ? "<cut>" : "");
	printargv(self->argv, ROOM);
	printf("\n");
}

syscall::execve:return, syscall::execveat:return
/self->is_calling/
{
	self->is_calling = self->folder = self->path = self->argv = 0;
}
