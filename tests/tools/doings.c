/* Makes known system calls, for `dowse syscalls`, `opens`, `execs` and `tasks`. It works in the current folder. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *self;

static long long now_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* A copy in a page that is mapped, and that nothing has touched. */
static const char *untouched(const char *text)
{
	int fd = memfd_create("page", MFD_CLOEXEC);
	if (write(fd, text, strlen(text) + 1) < 0)
		abort();
	const char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	return page;
}

/* "/x/xx...", with short names. */
static const char *long_path(char letter, size_t length)
{
	char *path = calloc(length + 1, 1);
	for (size_t i = 0; i < length; i++)
		path[i] = i % 100 ? letter : '/';
	return path;
}

static void ignore_signal(int number)
{
	(void)number;
}

static void refuse_getsid(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ .len = 4, .filter = filter });
}

/* Prints how long its sleep took, in nanoseconds. */
static void varied(void)
{
	char buffer[64] = "link";
	syscall(SYS_getppid);
	syscall(SYS_mkdirat, AT_FDCWD, untouched("cold"), 0750);
	syscall(SYS_symlinkat, "a\n\033[2J\"\\é", AT_FDCWD, "link");
	syscall(SYS_readlinkat, AT_FDCWD, buffer, buffer, sizeof(buffer));
	syscall(SYS_renameat2, AT_FDCWD, long_path('a', PATH_MAX - 1), AT_FDCWD, long_path('b', PATH_MAX - 1), 0);
	syscall(SYS_chdir, long_path('c', 20000));
	syscall(SYS_chdir, 8);
	syscall(SYS_lseek, 99, -5000000000LL, SEEK_END);
	syscall(SYS_connect, 99, &(struct sockaddr_un){ .sun_family = AF_UNIX, .sun_path = "plug" }, 7);
	struct sockaddr_in address = { AF_INET, htons(80), { htonl(INADDR_LOOPBACK) }, { 0 } };
	syscall(SYS_bind, 99, &address, sizeof(address));
	syscall(500, 1, 2, 3, 4, 5, 6);
	signal(SIGUSR1, ignore_signal);
	raise(SIGUSR1);
	long long before = now_ns();
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 20000000 }, NULL);
	fprintf(stderr, "%lld\n", now_ns() - before);
	refuse_getsid();
	syscall(SYS_getsid, 0);
	syscall(SYS_execveat, AT_FDCWD, untouched(self), (const char *[]){ "doings", "exit", "7", NULL }, NULL, 0);
}

static void opens(void)
{
	syscall(SYS_mkdirat, AT_FDCWD, "in", 0700);
	dup2(syscall(SYS_openat, AT_FDCWD, "in", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0), 50);
	close(3);
	close(syscall(SYS_openat, 50, "new\n\033[2Jé", O_WRONLY | O_CREAT | O_EXCL, 0600));
	close(syscall(SYS_openat, 50, untouched("/dev/null"), O_RDWR | O_APPEND, 0));
	syscall(SYS_openat, 99, "lost", O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, long_path('a', PATH_MAX - 1), O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, long_path('b', 20000), O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY, 0);
	struct open_how how = { .flags = O_RDONLY | O_NOFOLLOW, .resolve = RESOLVE_IN_ROOT };
	syscall(SYS_openat2, 50, "/jailed", &how, sizeof(how));
#ifdef SYS_open
	close(syscall(SYS_creat, "old", 0600));
	close(syscall(SYS_open, "old", O_RDONLY | O_SYNC, 0));
#endif
}

static void run_child(const char *path, const char *const *argv)
{
	if (fork() == 0) {
		syscall(SYS_execve, untouched(path), argv, NULL);
		_exit(0);
	}
	wait(NULL);
}

static void execs(void)
{
	static const char *many[20003] = { "doings", "exit" };
	run_child(self, (const char *[]){ "doings", "exit", "0", "a b", "", "it's\n\033[2Jé", NULL });
	run_child("/no\nwhere", (const char *[]){ "gone", "-x", NULL });
	for (int i = 2; i < 20002; i++)
		many[i] = "0000";
	run_child(self, many);
}

/* The grandchild works only once its parent has gone. */
static void orphan(void)
{
	int done[2];
	if (pipe(done) < 0)
		abort();
	if (fork() == 0) {
		pid_t parent = getpid();
		if (fork() != 0)
			_exit(0);
		while (getppid() == parent)
			usleep(1000);
		syscall(SYS_openat, AT_FDCWD, "/orphan", O_RDONLY, 0);
		_exit(0);
	}
	close(done[1]);
	wait(NULL);
	if (read(done[0], done, 1) != 0)
		abort();
}

static void *write_byte(void *unused)
{
	int fd = open("/dev/null", O_WRONLY);
	if (write(fd, "", 1) != 1)
		abort();
	close(fd);
	return unused;
}

static void threads(long count)
{
	for (pthread_t thread; count--; pthread_join(thread, NULL)) {
		if (pthread_create(&thread, NULL, write_byte, NULL) != 0)
			abort();
	}
}

int main(int argc, char **argv)
{
	const char *job = argc > 1 ? argv[1] : "";
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	self = argv[0];
	if (strcmp(job, "exit") == 0)
		return (int)count;
	if (strcmp(job, "varied") == 0)
		varied();
	if (strcmp(job, "opens") == 0)
		opens();
	if (strcmp(job, "execs") == 0)
		execs();
	if (strcmp(job, "orphan") == 0)
		orphan();
	if (strcmp(job, "threads") == 0)
		threads(count);
	if (strcmp(job, "block") == 0)
		syscall(SYS_openat, AT_FDCWD, "fifo", O_RDONLY, 0);
	for (long i = 0; strcmp(job, "burst") == 0 && i < count; i++)
		syscall(SYS_close, -1 - i);
	return 0;
}
