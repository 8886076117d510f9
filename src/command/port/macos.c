/* What macOS has in place of /proc. */
#ifdef __APPLE__

#include <errno.h>
#include <libproc.h>
#include <sys/sysctl.h>

#include "command/doctor/libraries.h"
#include "command/doctor/running.h"

struct error *running_describe(struct arena *arena, pid_t pid, struct running *out)
{
	int name[] = { CTL_KERN, KERN_PROC, KERN_PROC_PID, pid };
	struct kinfo_proc process;
	size_t size = sizeof(process);
	if (sysctl(name, ARRAY_LEN(name), &process, &size, NULL, 0) != 0 || size == 0)
		return error_errno(ESRCH, "cannot examine pid %d", pid);
	*out = (struct running){
		.parent = process.kp_eproc.e_ppid,
		.name = arena_strdup(arena, process.kp_proc.p_comm),
		.is_translated = process.kp_proc.p_flag & P_TRANSLATED,
	};
	char path[PROC_PIDPATHINFO_MAXSIZE];
	if (proc_pidpath(pid, path, sizeof(path)) > 0)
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

/* A Mac has no libelf, and of an ELF file only the architecture is told there. */
struct error *binary_read_elf(UNUSED struct arena *arena, UNUSED const struct binary_request *request, UNUSED int fd,
			      UNUSED struct binary *binary)
{
	return NULL;
}

#endif
