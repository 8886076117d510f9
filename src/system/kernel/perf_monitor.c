#include "system/kernel/perf_monitor.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/helper_thread.h"

struct perf_monitor {
	struct perf_events *events;
	int stop_request;
	pthread_t thread;
};

static void *drain_until_stopped(void *argument)
{
	const struct perf_monitor *monitor = argument;
	struct pollfd fds[] = {
		{ .fd = monitor->stop_request, .events = POLLIN },
		{ .fd = perf_events_fd(monitor->events), .events = POLLIN },
	};
	while (poll(fds, ARRAY_LEN(fds), PERF_CHECK_INTERVAL_MS) <= 0 || !fds[0].revents)
		perf_events_drain(monitor->events, NULL, NULL);
	return NULL;
}

struct error *perf_monitor_start(struct perf_events *events, struct perf_monitor **out)
{
	AUTO_CLOSE int stop_request = eventfd(0, EFD_CLOEXEC);
	if (stop_request < 0)
		return error_errno(errno, "cannot make an event descriptor");
	AUTO_FREE struct perf_monitor *monitor = NEW(struct perf_monitor);
	*monitor = (struct perf_monitor){ .events = events, .stop_request = stop_request };
	int code = helper_thread_start(drain_until_stopped, monitor, &monitor->thread);
	if (code)
		return error_errno(code, "cannot start the thread that watches perf events");
	take_fd(&stop_request);
	*out = TAKE(monitor);
	return NULL;
}

void perf_monitor_stop(struct perf_monitor *monitor)
{
	if (!monitor)
		return;
	eventfd_write(monitor->stop_request, 1);
	pthread_join(monitor->thread, NULL);
	perf_events_disable(monitor->events);
	perf_events_drain(monitor->events, NULL, NULL);
	close(monitor->stop_request);
	free(monitor);
}
