#include "system/kernel/perf_event.h"

#include <dirent.h>
#include <errno.h>
#include <sys/syscall.h>

#include "system/kernel/descriptors.h"

struct error *perf_event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, int *out)
{
	struct perf_event_attr sized = *attr;
	sized.size = sizeof(sized);
	int code;
	do {
		*out = syscall(SYS_perf_event_open, &sized, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
		code = *out < 0 ? errno : 0;
	} while (code == EMFILE && raise_descriptor_limit());
	return code ? error_errno(code, "cannot open a perf event") : NULL;
}

void perf_event_warm_up(void)
{
	const struct perf_event_attr idle = { .size = sizeof(idle),
					      .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = true,
					      .exclude_kernel = true };
	/* If it is refused, so is the real event, which says why. */
	UNUSED AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &idle, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *list_numbered_entries(const char *path, struct int_list *out)
{
	DIR *folder = opendir(path);
	if (!folder)
		return error_errno(errno == ENOENT ? ESRCH : errno, "cannot list %s", path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			VEC_PUSH(out, (int)strtol(entry->d_name, NULL, 10));
	closedir(folder);
	return NULL;
}

struct error *process_threads(pid_t pid, struct int_list *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
	return list_numbered_entries(path, out);
}
