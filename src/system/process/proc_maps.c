#include "system/process/proc_maps.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "system/kernel/perf_event.h"

enum { MAPS_MAX = 256 << 20 };

/* When the first thread has exited, the process's own entry is empty, but not those of the others. */
struct error *proc_maps_read(pid_t pid, struct proc_maps *out)
{
	*out = (struct proc_maps){ .pid = pid };
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", pid);
	TRY(file_read_all(path, MAPS_MAX, &out->text));
	AUTO_VEC struct int_list threads = { 0 };
	if (!out->text.size)
		TRY(process_threads(pid, &threads));
	if (threads.count > 1) {
		AUTO_FREE char *other = xasprintf("/proc/%d/task/%d/maps", pid, threads.items[1]);
		TRY(file_read_all(other, MAPS_MAX, &out->text));
	}
	out->rest = out->text.data;
	return out->text.size ? NULL : error_errno(ESRCH, "process %d has no mappings", pid);
}

/* start-end perms offset major:minor inode path */
bool proc_maps_next(struct proc_maps *maps, struct mapped_file *out)
{
	char *line = strsep(&maps->rest, "\n");
	if (!line)
		return false;
	*out = (struct mapped_file){ .pid = maps->pid };
	out->start = strtoull(line, &line, 16);
	out->end = *line == '-' ? strtoull(line + 1, &line, 16) : 0;
	if (strnlen(line, 5) < 5)
		return false;
	out->is_writable = line[2] == 'w';
	out->is_executable = line[3] == 'x';
	out->is_shared = line[4] == 's';
	out->offset = strtoull(line + 5, &line, 16);
	unsigned major = strtoul(line, &line, 16), minor = *line == ':' ? strtoul(line + 1, &line, 16) : 0;
	out->device = makedev(major, minor);
	out->inode = strtoull(line, &line, 10);
	out->path = line + strspn(line, " ");
	return true;
}

void proc_maps_deinit(struct proc_maps *maps)
{
	buf_deinit(&maps->text);
}
