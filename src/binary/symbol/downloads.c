/*
 * The first failure ends all requests, so a dead server costs one time-out. A server can be slow to start on a large
 * package, so it is given long while that keeps nobody waiting, and little after that.
 */
#include "binary/symbol/downloads.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "base/table.h"
#include "binary/symbol/debuginfod.h"

#define SILENCE_IN_BACKGROUND_NS (30 * NS_PER_SECOND)
#define SILENCE_WHILE_AWAITED_NS (3 * NS_PER_SECOND)

struct download {
	char *name;
	struct reader build_id;
	struct elf_file *file; /* Until it is first asked for. After that it is opened from the cache. */
	bool has_arrived;
};

struct downloads {
	struct notices *notices;
	struct table by_build_id; /* To an index in `all`. */
	uint64_t users_timeout_ns;
	pthread_t thread;
	bool has_thread; /* Which has not been joined. */
	size_t reported;

	struct debuginfod_request request;
	atomic_bool is_awaited;
	atomic_bool heeds_signals;
	atomic_bool should_stop;

	pthread_mutex_t lock; /* For the rest. */
	VEC(struct download) all;
	size_t done; /* The thread runs until this is all of them. */
	size_t arrived;
	bool has_failed;
	struct error *failure; /* Until it is reported. */
};

/* The main loops keep these blocked, and the wait at the end of a run should not be deaf to them. */
static bool is_interrupted(void)
{
	sigset_t pending;
	return sigpending(&pending) == 0 && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static bool should_give_up(struct debuginfod_request *request, uint64_t silence_ns)
{
	struct downloads *downloads = CONTAINER_OF(request, struct downloads, request);
	uint64_t usual = downloads->is_awaited ? SILENCE_WHILE_AWAITED_NS : SILENCE_IN_BACKGROUND_NS;
	/* Just before the library's own time-out, after which it would try again. */
	uint64_t limit = (downloads->users_timeout_ns ?: usual) - 100 * NS_PER_MS;
	return downloads->should_stop || silence_ns >= limit || (downloads->heeds_signals && is_interrupted());
}

struct downloads *downloads_new(struct notices *notices)
{
	if (!debuginfod_is_set())
		return NULL;
	long seconds = strtol(getenv("DEBUGINFOD_TIMEOUT") ?: "", NULL, 10);
	struct downloads *downloads = NEW(struct downloads);
	*downloads = (struct downloads){
		.notices = notices,
		.users_timeout_ns = seconds > 0 ? MIN(seconds, INT32_MAX) * NS_PER_SECOND : 0,
		.request.should_give_up = should_give_up,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return downloads;
}

static void join(struct downloads *downloads)
{
	if (downloads->has_thread)
		pthread_join(downloads->thread, NULL);
	downloads->has_thread = false;
}

void downloads_free(struct downloads *downloads)
{
	if (!downloads)
		return;
	downloads->should_stop = true;
	join(downloads);
	VEC_FOR (download, &downloads->all) {
		free(download->name);
		elf_file_unref(download->file);
	}
	vec_deinit(&downloads->all);
	table_deinit(&downloads->by_build_id);
	error_free(downloads->failure);
	free(downloads);
}

static void fail(struct downloads *downloads, struct error *error)
{
	downloads->has_failed = true;
	downloads->failure = error;
	downloads->done = downloads->all.count;
}

static void *serve(void *argument)
{
	struct downloads *downloads = argument;
	pthread_mutex_lock(&downloads->lock);
	while (downloads->done < downloads->all.count) {
		downloads->request.build_id = downloads->all.items[downloads->done].build_id;
		pthread_mutex_unlock(&downloads->lock);
		struct elf_file *file = NULL;
		struct error *error = downloads->should_stop ? NULL : debuginfod_ask(&downloads->request, &file);
		pthread_mutex_lock(&downloads->lock);
		struct download *download = &downloads->all.items[downloads->done++];
		download->file = file;
		download->has_arrived = file;
		downloads->arrived += file != NULL;
		if (error)
			fail(downloads, error);
	}
	pthread_mutex_unlock(&downloads->lock);
	return NULL;
}

/* With the lock held. */
static struct table_entry *request(struct downloads *downloads, const char *name, struct reader build_id)
{
	size_t size = reader_left(&build_id);
	struct table_entry *entry = table_insert(&downloads->by_build_id, build_id.at, size, NULL);
	entry->number = downloads->all.count;
	VEC_PUSH(&downloads->all, { .name = xstrdup(name), .build_id = reader_of(entry->key, size) });
	if (downloads->done < entry->number)
		return entry;
	join(downloads);
	int code = helper_thread_start(serve, downloads, &downloads->thread);
	downloads->has_thread = !code;
	if (code)
		fail(downloads, error_errno(code, "cannot start a thread"));
	return entry;
}

bool downloads_are_done(struct downloads *downloads)
{
	pthread_mutex_lock(&downloads->lock);
	for (; downloads->reported < downloads->done; downloads->reported++) {
		const struct download *download = &downloads->all.items[downloads->reported];
		if (!download->has_arrived)
			notice(downloads->notices, NOTICE_DETAIL, "debuginfod gave nothing for %s", download->name);
	}
	notice_error(downloads->notices, error_wrap(TAKE(downloads->failure), "going on without debuginfod"));
	bool are_done = downloads->done == downloads->all.count;
	pthread_mutex_unlock(&downloads->lock);
	return are_done;
}

void downloads_wait(struct downloads *downloads)
{
	if (downloads_are_done(downloads))
		return;
	notice(downloads->notices, NOTICE_PROGRESS, "waiting for debug files from debuginfod (Ctrl-C to stop)");
	/* One that is pending already is an echo of the one that ended the run. */
	downloads->heeds_signals = !is_interrupted();
	downloads->is_awaited = true;
	join(downloads);
	downloads->is_awaited = downloads->heeds_signals = false;
	notice(downloads->notices, NOTICE_PROGRESS, "%s", "");
	downloads_are_done(downloads);
}

size_t downloads_arrived(struct downloads *downloads)
{
	pthread_mutex_lock(&downloads->lock);
	size_t arrived = downloads->arrived;
	pthread_mutex_unlock(&downloads->lock);
	return arrived;
}

struct elf_file *downloads_get(struct downloads *downloads, const char *name, struct reader build_id,
			       enum download_policy policy, bool *is_pending)
{
	if (!reader_left(&build_id))
		return NULL;
	const struct table_entry *entry = table_find(&downloads->by_build_id, build_id.at, reader_left(&build_id));
	struct elf_file *file = entry ? NULL : debuginfod_cached(build_id);
	if (file || (!entry && policy == DOWNLOAD_NOTHING))
		return file;

	pthread_mutex_lock(&downloads->lock);
	if (!entry && !downloads->has_failed)
		entry = request(downloads, name, build_id);
	pthread_mutex_unlock(&downloads->lock);
	if (!entry)
		return NULL;
	if (policy == DOWNLOAD_AND_WAIT)
		downloads_wait(downloads);

	/* One that has ended counts as pending too, so that the caller comes back and its failure is reported. */
	pthread_mutex_lock(&downloads->lock);
	*is_pending |= entry->number >= downloads->reported;
	struct download *download = &downloads->all.items[entry->number];
	bool has_arrived = entry->number < downloads->reported && download->has_arrived;
	file = has_arrived ? TAKE(download->file) : NULL;
	pthread_mutex_unlock(&downloads->lock);
	return has_arrived && !file ? debuginfod_cached(build_id) : file;
}
