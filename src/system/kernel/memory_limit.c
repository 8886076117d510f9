#include "system/kernel/memory_limit.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { LARGEST_FILE = 64 << 10 };

static const struct hierarchy {
	const char *marker; /* Before the group's path in /proc/self/cgroup. */
	const char *mount;
	const char *limit, *usage;		 /* Files. */
	const char *active_file, *inactive_file; /* Lines of memory.stat. */
} hierarchies[] = {
	{ .marker = "0::",
	  .mount = "/sys/fs/cgroup",
	  .limit = "memory.max",
	  .usage = "memory.current",
	  .active_file = "\nactive_file",
	  .inactive_file = "\ninactive_file" },
	{ .marker = ":memory:",
	  .mount = "/sys/fs/cgroup/memory",
	  .limit = "memory.limit_in_bytes",
	  .usage = "memory.usage_in_bytes",
	  .active_file = "\ntotal_active_file",
	  .inactive_file = "\ntotal_inactive_file" },
};

/* What follows `label`, or "". A file that cannot be read sets no limit, so that is no error. */
static const char *text_after(const char *folder, const char *file, const char *label, struct buf *text)
{
	AUTO_BUF struct buf path = { 0 };
	buf_printf(&path, "%s/%s", folder, file);
	error_free(file_read_all(path.data, LARGEST_FILE, text));
	const char *found = strstr(buf_text(text), label);
	return found ? found + strlen(label) : "";
}

static uint64_t number_after(const char *folder, const char *file, const char *label)
{
	AUTO_BUF struct buf text = { 0 };
	return strtoull(text_after(folder, file, label, &text), NULL, 10);
}

static void apply_group(struct memory_limit *lowest, const struct hierarchy *hierarchy, const char *group, int length)
{
	AUTO_BUF struct buf folder = { 0 };
	buf_printf(&folder, "%s%.*s", hierarchy->mount, length, group);
	/* No limit is "max" in version 2, and a huge number in version 1. */
	uint64_t limit = number_after(folder.data, hierarchy->limit, "");
	if (!limit || limit > INT64_MAX / 2)
		return;
	uint64_t room = limit + number_after(folder.data, "memory.stat", hierarchy->active_file) +
			number_after(folder.data, "memory.stat", hierarchy->inactive_file);
	uint64_t usage = number_after(folder.data, hierarchy->usage, "");
	lowest->total = MIN(lowest->total, limit);
	lowest->available = MIN(lowest->available, room - MIN(room, usage));
}

/* In a container, only the top of the group's path may exist. */
static void apply_hierarchy(struct memory_limit *lowest, const struct hierarchy *hierarchy)
{
	AUTO_BUF struct buf text = { 0 };
	const char *group = text_after("/proc/self", "cgroup", hierarchy->marker, &text);
	int length = (int)strcspn(group, "\n");
	apply_group(lowest, hierarchy, group, length);
	while (length--) {
		if (group[length] == '/')
			apply_group(lowest, hierarchy, group, length);
	}
}

struct memory_limit memory_limit(void)
{
	uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t available = number_after("/proc", "meminfo", "MemAvailable:") * 1024;
	struct memory_limit lowest = { .total = total, .available = available ?: total };
	for (size_t i = 0; i < ARRAY_LEN(hierarchies); i++)
		apply_hierarchy(&lowest, &hierarchies[i]);
	return lowest;
}
