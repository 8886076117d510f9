/* Each file that is opened, or that could not be. */

#pragma D option quiet
#pragma D option noblankline
#pragma D option evaltime=preexec
#pragma D option bufsize=64m
/* More than PATH_MAX. */
#pragma D option strsize=4200
/* arm64 has no open() or creat(). */
#pragma D option zdefs

$processes
inline int ONLY_FAILURES = $1;
inline int RESOLVE_IN_ROOT = 0x10;

struct request { int folder; uintptr_t path, how; uint64_t flags; };

self struct request request;
self int is_opening;
int has_32_bits;
this struct request request;
this string flags, folder, path;
this uint64_t unnamed;

/* Takes the flag out of those that are still to be named. */
inline string flag[uint64_t bits, string name] =
    (this->unnamed & bits) == bits ? (this->unnamed &= ~bits, strjoin(this->flags, name)) : this->flags;
inline string cut_mark[string text] = strlen(text) == sizeof (string) - 1 ? "<cut>" : "";

BEGIN
{
	printf("%7s %-15s %-12s %-29s %s\n", "PID", "COMMAND", "FD", "FLAGS", "PATH");
}

syscall::open:entry, syscall::creat:entry
/is_traced/
{
	self->is_opening = 1;
	this->request.folder = AT_FDCWD;
	this->request.path = arg0;
	this->request.flags = probefunc == "creat" ? O_WRONLY | O_CREAT | O_TRUNC : (uint32_t)arg1;
	self->request = this->request;
}

syscall::openat:entry, syscall::openat2:entry
/is_traced/
{
	self->is_opening = 1;
	this->request.folder = arg0;
	this->request.path = arg1;
	this->request.flags = (uint32_t)arg2;
	this->request.how = probefunc == "openat2" ? arg2 : 0;
	self->request = this->request;
}

/* The process's memory is read only now, when the kernel has brought its pages in. */
syscall::open:return, syscall::creat:return, syscall::openat:return, syscall::openat2:return
/self->is_opening && (errno || !ONLY_FAILURES)/
{
	this->request = self->request;
	this->how = (userland uint64_t *)this->request.how;
	if (probefunc == "openat2" && (ustrlen(this->request.how) < 0 || ustrlen(this->request.how + 16) < 0)) {
		this->flags = "<unreadable>";
	} else {
		this->unnamed = this->how ? this->how[0] : this->request.flags;
		this->is_confined = this->how && (this->how[2] & RESOLVE_IN_ROOT);
		this->access = this->unnamed & O_ACCMODE;
		this->unnamed &= ~O_ACCMODE;
		this->flags = this->access == O_RDONLY ? "O_RDONLY" : this->access == O_WRONLY ? "O_WRONLY" :
		    this->access == O_RDWR ? "O_RDWR" : "O_ACCMODE";
	}
	this->flags = flag[O_CREAT, "|O_CREAT"];
	this->flags = flag[O_EXCL, "|O_EXCL"];
	this->flags = flag[O_NOCTTY, "|O_NOCTTY"];
	this->flags = flag[O_TRUNC, "|O_TRUNC"];
	this->flags = flag[O_APPEND, "|O_APPEND"];
	this->flags = flag[O_NONBLOCK, "|O_NONBLOCK"];
	this->flags = flag[O_SYNC, "|O_SYNC"];
	this->flags = flag[O_DSYNC, "|O_DSYNC"];
	this->flags = flag[O_DIRECT, "|O_DIRECT"];
	this->flags = flag[O_LARGEFILE, "|O_LARGEFILE"];
	this->flags = flag[O_NOFOLLOW, "|O_NOFOLLOW"];
	this->flags = flag[O_NOATIME, "|O_NOATIME"];
	this->flags = flag[O_CLOEXEC, "|O_CLOEXEC"];
	this->flags = flag[O_PATH, "|O_PATH"];
	this->flags = flag[O_TMPFILE, "|O_TMPFILE"];
	this->flags = flag[O_DIRECTORY, "|O_DIRECTORY"];
	if (this->unnamed) {
		this->flags = strjoin(strjoin(this->flags, "|"), lltostr(this->unnamed, 16));
	}

	this->length = ustrlen(this->request.path);
	this->path = this->length > 0 ? copyinstr(this->request.path) : this->length == 0 ? "<empty>" : "<unreadable>";
	/* A relative path follows its folder's. */
	if (this->length > 0 && (this->path[0] != '/' || this->is_confined)) {
		this->fd = this->request.folder;
		this->folder = this->fd == AT_FDCWD ? cwd : file_of_fd[this->fd] != NULL && this->fd != arg0 ?
		    fds[this->fd].fi_pathname : strjoin(strjoin("<fd ", lltostr(this->fd)), ">");
		this->has_slash = this->folder != "/" && this->path[0] != '/';
	}
	printf("%7d %#-15S %-12s %-29s %#S%s%s%#S%s\n", pid, execname, errno ? name_of_errno[errno] : lltostr(arg0),
	    this->flags, this->folder, cut_mark[this->folder], this->has_slash ? "/" : "", this->path, cut_mark[this->path]);
}

syscall::open:return, syscall::creat:return, syscall::openat:return, syscall::openat2:return
/self->is_opening/
{
	self->is_opening = 0;
}

syscall::syscall_32bit:entry
/is_traced && !has_32_bits/
{
	has_32_bits = 1;
	printf("(%#S, pid %d, makes 32-bit system calls, whose opens are not shown)\n", execname, pid);
}
