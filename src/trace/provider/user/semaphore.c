/*
 * lld and mold can end the RELRO segment and start the data segment in one page of the file, which is then mapped
 * twice. The kernel raises a semaphore in the first of the two that is writable: the wrong one, until the loader has
 * relocated the module and made RELRO read-only. So for such a file, semaphores are used only in a process that is past
 * that point.
 */
#include "trace/provider/user/semaphore.h"

#include "base/file.h"

enum { MAPS_MAX = 256 << 20 };

/* The 'w' or '-' of the line of /proc/PID/maps that holds the address, or 0 if none does. */
static char write_permission(const char *maps, uint64_t address)
{
	for (const char *line = maps; *line; line += strcspn(line, "\n"), line += *line == '\n') {
		char *at;
		uint64_t start = strtoull(line, &at, 16);
		uint64_t end = *at ? strtoull(at + 1, &at, 16) : 0;
		if (address >= start && address < end && strnlen(at, 3) == 3)
			return at[2];
	}
	return 0;
}

bool semaphore_is_safe(struct process_sets *sets, pid_t pid, const struct module *module, uint64_t semaphore)
{
	uint64_t other, bias;
	if (!usdt_semaphore_double(module->elf, semaphore, sysconf(_SC_PAGESIZE), &other))
		return true;
	if (pid == EVERY_PROCESS || !process_sets_find_bias(sets, pid, module, &bias))
		return false;
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", pid);
	AUTO_BUF struct buf maps = { 0 };
	error_free(file_read_all(path, MAPS_MAX, &maps));
	return write_permission(buf_text(&maps), bias + other) == '-' &&
	       write_permission(buf_text(&maps), bias + semaphore) == 'w';
}
