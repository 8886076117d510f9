/*
 * A map is lines of "START SIZE NAME", which a runtime appends as it compiles. Code is moved and replaced, so ranges
 * overlap, and the last one written wins. Each range is listed under every chunk of memory that it touches, newest
 * first, so that neither adding nor finding one has to sort.
 */
#include "stack/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/table.h"
#include "binary/object/untrusted.h"
#include "system/process/proc.h"

enum {
	CHUNK_SHIFT = 14,
	RANGE_SIZE_MAX = 1 << 26,
	LINE_SIZE_MAX = 1 << 16,
	MAP_SIZE_MAX = 1 << 28,
	LISTINGS_MAX = 1 << 23,
	READ_STEP = 1 << 16,
	START_SLACK_SECONDS = 2,
};

struct listing {
	uint64_t start;
	uint64_t size;
	const char *name;
	const struct listing *older;
};

struct perf_map {
	struct notices *notices;
	char *path;
	int root; /* -1 if it is ours. */
	uid_t owner;
	time_t process_start;
	int fd;
	bool is_refused;
	uint64_t bytes_read;
	struct buf line; /* The last one, until its newline comes. */
	struct table chunks;
	size_t listing_count;
	struct arena arena;
};

/* The last number of a line of /proc/PID/status, which is the innermost pid, or the user that owns new files. */
static long last_field(const char *status, const char *label, long fallback)
{
	const char *line = strstr(status, label);
	if (!line)
		return fallback;
	const char *tab = memrchr(line, '\t', strcspn(line + 1, "\n") + 1);
	return tab ? strtol(tab, NULL, 10) : fallback;
}

static void learn_root(struct perf_map *map, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root", pid);
	AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	map->root = root >= 0 && !is_our_root(root) ? take_fd(&root) : -1;
}

struct perf_map *perf_map_new(pid_t pid, struct notices *notices)
{
	struct perf_map *map = NEW(struct perf_map);
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
	AUTO_BUF struct buf status = { 0 };
	error_free(file_read_all(path, 1 << 20, &status));
	map->notices = notices;
	map->fd = -1;
	map->owner = last_field(buf_text(&status), "\nUid:", geteuid());
	map->path = xasprintf("/tmp/perf-%ld.map", last_field(buf_text(&status), "\nNSpid:", pid));
	map->process_start = (time_t)(process_start_ns(pid) / NS_PER_SECOND) - START_SLACK_SECONDS;
	learn_root(map, pid);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	if (map->fd >= 0)
		close(map->fd);
	if (map->root >= 0)
		close(map->root);
	buf_deinit(&map->line);
	table_deinit(&map->chunks);
	arena_deinit(&map->arena);
	free(map->path);
	free(map);
}

static void refuse(struct perf_map *map, struct error *error)
{
	map->is_refused = true;
	notice_error(map->notices, error_wrap(error, "JIT code has no names"));
}

static void add_line(struct perf_map *map, const char *line)
{
	char *size_text;
	char *name;
	struct listing range = { .start = strtoull(line, &size_text, 16) };
	range.size = strtoull(size_text, &name, 16);
	if (name == size_text || *name != ' ' || range.size == 0 || range.size > RANGE_SIZE_MAX ||
	    range.start + range.size < range.start)
		return;
	name += strspn(name, " ");
	range.name = arena_strndup(&map->arena, name, strcspn(name, "\r"));
	uint64_t last = (range.start + range.size - 1) >> CHUNK_SHIFT;
	for (uint64_t chunk = range.start >> CHUNK_SHIFT; chunk <= last && map->listing_count < LISTINGS_MAX; chunk++) {
		struct table_entry *entry = table_insert(&map->chunks, &chunk, sizeof(chunk), NULL);
		range.older = entry->pointer;
		entry->pointer = arena_copy(&map->arena, &range, sizeof(range));
		map->listing_count++;
	}
}

void perf_map_add_text(struct perf_map *map, const char *text, size_t size)
{
	while (size > 0) {
		const char *newline = memchr(text, '\n', size);
		size_t length = newline ? (size_t)(newline - text) : size;
		buf_add(&map->line, text, MIN(length, LINE_SIZE_MAX - map->line.size));
		if (!newline)
			return;
		add_line(map, buf_text(&map->line));
		buf_resize(&map->line, 0);
		text += length + 1;
		size -= length + 1;
	}
}

static void try_to_open(struct perf_map *map)
{
	AUTO_CLOSE int fd = -1;
	struct error *error = untrusted_open(map->root, map->path, LINKS_REFUSED, &fd);
	struct stat status;
	if (error && error->code == ENOENT)
		error_free(error);
	else if (error)
		refuse(map, error->code == ELOOP ? error_hint(error, "A symlink is not followed there.") : error);
	else if (fstat(fd, &status) < 0 || (status.st_uid != map->owner && status.st_uid != 0))
		refuse(map, error_new("%s belongs neither to the process's user nor to root", map->path));
	/* Nobody deletes these files, so an older one was left by an earlier process with the same pid. */
	else if (status.st_mtime >= map->process_start)
		map->fd = take_fd(&fd);
}

static void read_new_lines(struct perf_map *map)
{
	if (map->fd < 0 && !map->is_refused)
		try_to_open(map);
	while (map->fd >= 0 && !map->is_refused) {
		char block[READ_STEP];
		ssize_t size = read(map->fd, block, sizeof(block));
		if (size <= 0)
			return;
		perf_map_add_text(map, block, size);
		map->bytes_read += size;
		if (map->bytes_read > MAP_SIZE_MAX || map->listing_count == LISTINGS_MAX)
			refuse(map, error_new("%s is too large, and its rest is not read", map->path));
	}
}

struct generated_name perf_map_name(struct perf_map *map, uint64_t address, UNUSED uint64_t time)
{
	read_new_lines(map);
	uint64_t chunk = address >> CHUNK_SHIFT;
	const struct table_entry *entry = table_find(&map->chunks, &chunk, sizeof(chunk));
	for (const struct listing *range = entry ? entry->pointer : NULL; range; range = range->older) {
		if (address - range->start < range->size)
			return (struct generated_name){ .name = range->name, .offset = address - range->start };
	}
	return (struct generated_name){ 0 };
}
