/*
 * "Every process" means those of dowse's pid namespace. In the first namespace one event on each CPU hears of them all.
 * In a container such an event would report the host's processes too, so there each process gets an event that its
 * children inherit, and a timer looks out for those that enter from outside, as by `docker exec`.
 */
#include "trace/provider/user/watch.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/table.h"
#include "stack/spaces.h"
#include "system/process/proc.h"

enum { RING_SIZE = 512 << 10 };

#define FIRST_PID_NAMESPACE_INODE 0xeffffffc
#define NEWCOMER_PERIOD_NS (250 * NS_PER_MS)

struct watch {
	struct notices *notices;
	struct perf_events *events;
	int poll;
	int timer;
	bool covers_all;
	bool seeks_newcomers;
	struct table covered; /* By pid. */
	uint64_t lost;

	/* The drain under way. */
	perf_record_handler *handle;
	void *context;
};

static bool is_in_first_namespace(void)
{
	struct stat status;
	return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == FIRST_PID_NAMESPACE_INODE;
}

static struct error *open_descriptors(struct watch *watch)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.inherit = !watch->covers_all,
		.exclude_kernel = true,
		.watermark = true,
		.wakeup_watermark = 1,
	};
	spaces_request_records(&attr);
	TRY(perf_events_new(&attr, RING_SIZE, &watch->events));
	if (watch->covers_all)
		TRY(perf_events_add(watch->events, PERF_EVERY_PROCESS));

	const struct itimerspec ticks = { .it_value.tv_nsec = 1,
					  .it_interval.tv_nsec = watch->seeks_newcomers ? NEWCOMER_PERIOD_NS : 0 };
	struct epoll_event readable = { .events = EPOLLIN };
	if ((watch->poll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (watch->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0 ||
	    timerfd_settime(watch->timer, 0, &ticks, NULL) < 0 ||
	    epoll_ctl(watch->poll, EPOLL_CTL_ADD, watch->timer, &readable) < 0 ||
	    epoll_ctl(watch->poll, EPOLL_CTL_ADD, perf_events_fd(watch->events), &readable) < 0)
		return error_errno(errno, "cannot wait for events");
	return NULL;
}

struct error *watch_new(bool every_process, struct notices *notices, struct watch **out)
{
	struct watch *watch = NEW(struct watch);
	*watch = (struct watch){ .notices = notices, .poll = -1, .timer = -1 };
	watch->covers_all = every_process && is_in_first_namespace();
	watch->seeks_newcomers = every_process && !watch->covers_all;
	struct error *error = open_descriptors(watch);
	if (error)
		watch_free(watch);
	else
		*out = watch;
	return error_wrap(error, "cannot watch for new libraries and processes");
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	perf_events_free(watch->events);
	close_at_scope_end(&watch->timer);
	close_at_scope_end(&watch->poll);
	table_deinit(&watch->covered);
	free(watch);
}

void watch_add(struct watch *watch, pid_t pid)
{
	if (!watch || watch->covers_all || table_insert(&watch->covered, &pid, sizeof(pid), NULL)->number++)
		return;
	struct error *error = perf_events_add(watch->events, pid);
	if (error && (error->code == ESRCH || error->code == ENOENT))
		error_free(error);
	else if (error)
		notice_error(watch->notices, error_wrap(error, "new libraries and children of %d will be missed", pid));
}

int watch_fd(const struct watch *watch)
{
	return watch->poll;
}

pid_t record_process(const struct perf_record *record)
{
	struct {
		pid_t pid, parent_pid, tid, parent_tid;
	} task;
	struct reader body = record->body;
	bool is_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
	return is_task && read_bytes(&body, sizeof(task), &task) && task.tid == task.pid ? task.pid : 0;
}

static void take_record(void *context, const struct perf_record *record)
{
	struct watch *watch = context;
	pid_t pid = record_process(record);
	if (pid && !watch->covers_all) {
		struct table_entry *entry = table_insert(&watch->covered, &pid, sizeof(pid), NULL);
		if (record->type == PERF_RECORD_EXIT)
			table_remove(&watch->covered, entry);
		else
			entry->number++;
	}
	if (record->pid > 0 && record->pid != getpid())
		watch->handle(watch->context, record);
}

static bool has_newcomer(const struct watch *watch)
{
	AUTO_VEC struct int_list pids = { 0 };
	list_processes(&pids);
	VEC_FOR (pid, &pids) {
		if (*pid != getpid() && !table_find(&watch->covered, pid, sizeof(*pid)))
			return true;
	}
	return false;
}

bool watch_drain(struct watch *watch, perf_record_handler *handle, void *context)
{
	watch->handle = handle;
	watch->context = context;
	perf_events_drain(watch->events, take_record, watch);

	uint64_t ticks, lost_before = watch->lost;
	watch->lost = perf_events_lost(watch->events);
	bool has_ticked = read(watch->timer, &ticks, sizeof(ticks)) > 0;
	return watch->lost == lost_before && !(has_ticked && watch->seeks_newcomers && has_newcomer(watch));
}
