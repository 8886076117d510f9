/* What FreeBSD has in place of /proc and openat2(). A jail's files are looked for by the paths that the kernel gives.
 */
#ifdef __FreeBSD__

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysctl.h>
#include <sys/user.h>

#include "binary/object/untrusted.h"
#include "command/doctor/libraries.h"
#include "command/doctor/running.h"

static bool ask_kernel(int question, pid_t pid, void *answer, size_t size)
{
	int name[] = { CTL_KERN, KERN_PROC, question, pid };
	return sysctl(name, ARRAY_LEN(name), answer, &size, NULL, 0) == 0 && size > 0;
}

struct error *running_describe(struct arena *arena, pid_t pid, struct running *out)
{
	struct kinfo_proc process;
	char path[PATH_MAX];
	if (!ask_kernel(KERN_PROC_PID, pid, &process, sizeof(process)))
		return error_errno(ESRCH, "cannot examine pid %d", pid);
	*out = (struct running){ .parent = process.ki_ppid, .name = arena_strdup(arena, process.ki_comm) };
	if (ask_kernel(KERN_PROC_PATHNAME, pid, path, sizeof(path)))
		out->path = arena_strdup(arena, path);
	return NULL;
}

void running_complete(struct arena *arena, const struct host *host, UNUSED int root, struct program *program)
{
	program_find_libraries(arena, host, program);
}

int running_open_root(UNUSED pid_t pid)
{
	return -1;
}

struct error *untrusted_open(UNUSED int root, const char *path, enum link_policy links, int *out)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_new("%s is not a regular file", path);
	*out = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (links == LINKS_REFUSED ? O_NOFOLLOW : 0));
	return *out < 0 ? error_errno(errno, "cannot open %s", path) : NULL;
}

bool is_our_root(UNUSED int root)
{
	return true;
}

#endif
