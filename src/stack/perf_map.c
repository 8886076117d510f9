/*
 * A map's lines have no times, and a sample may be named long after it was taken. So a thread looks at each file every
 * few milliseconds, and a line appeared between two looks. An inotify event would not do, since it has no time either:
 * only a look that finds nothing new says how late a line came, whenever the thread is woken.
 */
#include "stack/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/helper_thread.h"
#include "binary/object/untrusted.h"
#include "system/process/proc.h"
#include "system/process/proc_maps.h"

#define LOOK_PERIOD_NS (5 * NS_PER_MS)
#define SEARCH_PERIOD_NS (100 * NS_PER_MS) /* For a file that does not exist, as most never will. */
#define FILE_TIME_LAG_NS (20 * NS_PER_MS)  /* Files are stamped by a clock that moves at each tick. */

enum {
	BYTES_AT_FIRST = 256 << 20,
	BYTES_PER_SECOND = 16 << 20,
	READ_STEP = 1 << 16,
	BYTES_PER_SURVEY = 1 << 19,
	TAIL_SIZE = 128,
	START_SLACK_SECONDS = 2,
};

struct perf_map_watcher {
	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock; /* For the rest, and for the maps. */
	pthread_cond_t changed;
	VEC(struct perf_map *) maps;
	bool should_stop;
};

struct perf_map {
	struct perf_map_watcher *watcher;
	struct notices *notices;
	char *path;
	int root; /* -1 if it is ours. */
	pid_t pid;
	uid_t owner;
	time_t process_start;
	uint64_t created_at;

	int fd;
	bool is_refused;
	struct error *refusal; /* Until it is reported. */
	uint64_t looked_at;    /* All that had been written by then has been read. */
	struct timespec modified;
	off_t offset;
	char tail[TAIL_SIZE]; /* The last bytes that were read. */
	size_t tail_size;
	uint64_t bytes_read;
	uint64_t bytes_at_survey;

	struct code_history history;
	struct buf answer;
};

static void refuse(struct perf_map *map, struct error *error)
{
	map->is_refused = true;
	map->refusal = error_wrap(error, "JIT code has no names");
}

/* A descriptor, or -1. */
static int try_to_open(struct perf_map *map)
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
		return take_fd(&fd);
	return -1;
}

static void start_over(struct perf_map *map)
{
	map->offset = 0;
	map->tail_size = 0;
	code_history_drop_partial_line(&map->history);
}

/* The JVM writes its whole map anew each time that it is asked to. */
static bool is_rewritten(const struct perf_map *map)
{
	char tail[TAIL_SIZE];
	ssize_t size = map->tail_size;
	return pread(map->fd, tail, size, map->offset - size) != size || memcmp(tail, map->tail, size) != 0;
}

/* Since the last look, and no later than the file's own time, which says more if the last look was long ago. */
static struct appearance appearance_of(const struct perf_map *map, const struct timespec *modified)
{
	uint64_t date = clock_ns(CLOCK_REALTIME), now = monotonic_ns();
	uint64_t written = modified->tv_sec * NS_PER_SECOND + modified->tv_nsec + FILE_TIME_LAG_NS;
	uint64_t age = modified->tv_nsec && date > written ? date - written : 0; /* Some count only whole seconds. */
	return (struct appearance){ .absent = map->looked_at, .present = age < now - map->looked_at ? now - age : now };
}

static void read_up_to(struct perf_map *map, off_t end, struct appearance appearance)
{
	uint64_t allowed = BYTES_AT_FIRST + (monotonic_ns() - map->created_at) / NS_PER_SECOND * BYTES_PER_SECOND;
	while (map->offset < end && !map->is_refused) {
		char block[READ_STEP];
		ssize_t size = pread(map->fd, block, MIN(end - map->offset, READ_STEP), map->offset);
		if (size <= 0)
			return;
		code_history_add(&map->history, block, size, appearance);
		map->offset += size;
		map->bytes_read += size;
		map->tail_size = MIN(size, TAIL_SIZE);
		memcpy(map->tail, block + size - map->tail_size, map->tail_size);
		if (map->bytes_read > allowed || map->history.is_full)
			refuse(map, error_new("%s is too large, and its rest is not read", map->path));
	}
}

/* Returns whether a file is open and has not been deleted. */
static bool read_changes(struct perf_map *map)
{
	struct stat status;
	if (map->fd < 0 || map->is_refused || fstat(map->fd, &status) < 0)
		return false;
	if (status.st_size != map->offset || status.st_mtim.tv_sec != map->modified.tv_sec ||
	    status.st_mtim.tv_nsec != map->modified.tv_nsec) {
		map->modified = status.st_mtim;
		if (is_rewritten(map))
			start_over(map);
		read_up_to(map, status.st_size, appearance_of(map, &status.st_mtim));
	}
	return status.st_nlink > 0;
}

/* With the lock held. */
static void look(struct perf_map *map)
{
	uint64_t start = monotonic_ns();
	/* A map that has been deleted may still be written to, so it is kept until another takes its place. */
	AUTO_CLOSE int other = read_changes(map) || map->is_refused ? -1 : try_to_open(map);
	if (other >= 0) {
		if (map->fd >= 0)
			close(map->fd);
		map->fd = take_fd(&other);
		start_over(map);
		read_changes(map);
	}
	map->looked_at = start;
}

/* node names its bytecode too, in pages that it maps at random and soon gives back, so no line overwrites those. */
static void survey_if_due(struct perf_map *map)
{
	if (map->bytes_read - map->bytes_at_survey < BYTES_PER_SURVEY)
		return;
	map->bytes_at_survey = map->bytes_read;
	uint64_t time = monotonic_ns();
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	AUTO_VEC struct mapped_ranges ranges = { 0 };
	/* A process that has gone writes no more lines, and its last ones are still wanted. */
	error_free(proc_maps_read(map->pid, &maps));
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);)
		VEC_PUSH(&ranges, { .start = mapped.start, .end = mapped.end });
	if (ranges.count > 0)
		code_history_note_mapped(&map->history, &ranges, time);
}

static void *watch(void *argument)
{
	struct perf_map_watcher *watcher = argument;
	helper_thread_be_prompt();
	pthread_mutex_lock(&watcher->lock);
	while (!watcher->should_stop) {
		uint64_t period = SEARCH_PERIOD_NS;
		VEC_FOR (item, &watcher->maps) {
			struct perf_map *map = *item;
			if (map->fd >= 0 || monotonic_ns() - map->looked_at >= SEARCH_PERIOD_NS)
				look(map);
			survey_if_due(map);
			if (map->fd >= 0 && !map->is_refused)
				period = LOOK_PERIOD_NS;
		}
		uint64_t next = monotonic_ns() + period;
		pthread_cond_clockwait(
			&watcher->changed, &watcher->lock, CLOCK_MONOTONIC,
			&(struct timespec){ .tv_sec = next / NS_PER_SECOND, .tv_nsec = next % NS_PER_SECOND });
	}
	pthread_mutex_unlock(&watcher->lock);
	return NULL;
}

struct perf_map_watcher *perf_map_watcher_new(void)
{
	struct perf_map_watcher *watcher = NEW(struct perf_map_watcher);
	*watcher = (struct perf_map_watcher){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
	/* Without the thread, files are looked at only for names, and so more of those are unsure. */
	watcher->has_thread = helper_thread_start(watch, watcher, &watcher->thread) == 0;
	return watcher;
}

void perf_map_watcher_free(struct perf_map_watcher *watcher)
{
	if (!watcher)
		return;
	pthread_mutex_lock(&watcher->lock);
	watcher->should_stop = true;
	pthread_cond_signal(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
	if (watcher->has_thread)
		pthread_join(watcher->thread, NULL);
	vec_deinit(&watcher->maps);
	free(watcher);
}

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

struct perf_map *perf_map_new(struct perf_map_watcher *watcher, pid_t pid, struct notices *notices)
{
	struct perf_map *map = NEW(struct perf_map);
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
	AUTO_BUF struct buf status = { 0 };
	error_free(file_read_all(path, 1 << 20, &status));
	map->watcher = watcher;
	map->notices = notices;
	map->pid = pid;
	map->fd = -1;
	map->owner = last_field(buf_text(&status), "\nUid:", geteuid());
	map->path = xasprintf("/tmp/perf-%ld.map", last_field(buf_text(&status), "\nNSpid:", pid));
	map->process_start = (time_t)(process_start_ns(pid) / NS_PER_SECOND) - START_SLACK_SECONDS;
	learn_root(map, pid);

	pthread_mutex_lock(&watcher->lock);
	map->created_at = monotonic_ns();
	look(map);
	VEC_PUSH(&watcher->maps, map);
	pthread_cond_signal(&watcher->changed);
	pthread_mutex_unlock(&watcher->lock);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	struct perf_map_watcher *watcher = map->watcher;
	pthread_mutex_lock(&watcher->lock);
	VEC_FOR (item, &watcher->maps) {
		if (*item == map)
			*item = watcher->maps.items[--watcher->maps.count];
	}
	pthread_mutex_unlock(&watcher->lock);

	if (map->fd >= 0)
		close(map->fd);
	if (map->root >= 0)
		close(map->root);
	code_history_deinit(&map->history);
	buf_deinit(&map->answer);
	error_free(map->refusal);
	free(map->path);
	free(map);
}

struct generated_name perf_map_name(struct perf_map *map, uint64_t address, uint64_t time)
{
	pthread_mutex_lock(&map->watcher->lock);
	struct generated_name found = { 0 };
	if (time < map->looked_at)
		found = code_history_find(&map->history, address, time);
	if (!found.name) {
		bool was_open = map->fd >= 0;
		look(map);
		if (!was_open && map->fd >= 0)
			pthread_cond_signal(&map->watcher->changed);
		found = time == PERF_MAP_NEWEST ? code_history_find_newest(&map->history, address)
						: code_history_find(&map->history, address, time);
	}
	if (found.name) {
		buf_resize(&map->answer, 0);
		buf_puts(&map->answer, found.name);
		found.name = buf_text(&map->answer);
	}
	/* The lines that were not read may have replaced it. */
	found.is_unsure |= found.name && map->is_refused;
	struct error *refusal = TAKE(map->refusal);
	pthread_mutex_unlock(&map->watcher->lock);
	notice_error(map->notices, refusal);
	return found;
}
