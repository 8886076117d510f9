#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "system/kernel/cpus.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/perf_events_parts.h"
#include "system/kernel/privilege.h"

/* A sampler has up to three sets, and an event takes over a kilobyte of the kernel's memory. */
enum { SHARES_OF_DESCRIPTORS = 8, MOST_THREAD_EVENTS = 16384 };

struct error *perf_events_new(const struct perf_event_attr *attr, size_t ring_size, struct perf_events **out)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll < 0)
		return error_errno(errno, "cannot watch perf events");
	struct perf_events *events = *out = NEW(struct perf_events);
	*events = (struct perf_events){
		.attr = *attr,
		.ring_size = ring_size ? power_of_two_above(MAX(ring_size, (size_t)getpagesize())) : 0,
		.chosen_cpu = PERF_EVERY_CPU,
		.program = -1,
		.is_enabled = !attr->disabled,
		.epoll = epoll,
		.hotplug = -1,
	};
	events->attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_TOTAL_TIME_ENABLED;
	if (ring_size)
		perf_ring_prepare(&events->attr);
	return NULL;
}

void uncover_cpu(struct cpu_events *cpu)
{
	VEC_FOR (fd, &cpu->fds)
		close(*fd);
	cpu->fds.count = 0;
	cpu->is_covered = false;
}

void perf_events_free(struct perf_events *events)
{
	if (!events)
		return;
	VEC_FOR (cpu, &events->cpus) {
		uncover_cpu(cpu);
		perf_ring_close(&cpu->ring);
		vec_deinit(&cpu->fds);
	}
	close(events->epoll);
	close_at_scope_end(&events->hotplug);
	close_at_scope_end(&events->program);
	perf_targets_deinit(&events->targets);
	vec_deinit(&events->cpus);
	vec_deinit(&events->batch);
	free(events);
}

void perf_events_choose_cpu(struct perf_events *events, int cpu)
{
	events->chosen_cpu = cpu;
}

void perf_events_set_program(struct perf_events *events, int program)
{
	events->program = program;
}

void perf_events_skip_children(struct perf_events *events, bool skip)
{
	events->attr.inherit_thread = skip;
}

bool wants_cpu(const struct perf_events *events, int cpu)
{
	if (events->chosen_cpu != PERF_ANY_ONE_CPU)
		return events->chosen_cpu == PERF_EVERY_CPU || events->chosen_cpu == cpu;
	VEC_FOR (other, &events->cpus) {
		if (other->is_covered)
			return other->cpu == cpu;
	}
	return true;
}

struct cpu_events *events_of_cpu(struct perf_events *events, int cpu)
{
	VEC_FOR (known, &events->cpus) {
		if (known->cpu == cpu)
			return known;
	}
	return VEC_PUSH(&events->cpus, { .cpu = cpu });
}

static struct error *watch(struct perf_events *events, int fd)
{
	struct epoll_event readable = { .events = EPOLLIN };
	return epoll_ctl(events->epoll, EPOLL_CTL_ADD, fd, &readable) ? error_errno(errno, "cannot watch perf events")
								      : NULL;
}

/* All are of the largest size that fits. */
static struct error *open_rings(struct perf_events *events, struct cpu_events *cpus, size_t count)
{
	pid_t owner = events->scope == SCOPE_THREADS ? 0 : PERF_EVERY_PROCESS;
	for (size_t size = events->ring_size, opened = 0; size && opened < count;) {
		struct error *error = perf_ring_open(&events->attr, owner, cpus[opened].cpu, size, &cpus[opened].ring);
		if (!error) {
			TRY(watch(events, cpus[opened++].ring.fd));
			continue;
		}
		if (error->code != ENOMEM || size == (size_t)getpagesize())
			return privilege_explain_perf(error, owner == PERF_EVERY_PROCESS);
		error_free(error);
		while (opened)
			perf_ring_close(&cpus[--opened].ring);
		size /= 2;
	}
	return NULL;
}

/* The event is enabled last, so that no sample comes before its ring and its program. */
static struct error *open_event(struct perf_events *events, struct cpu_events *cpu, struct perf_thread thread)
{
	struct perf_event_attr attr = events->attr;
	bool is_on_cpu = thread.tid == PERF_EVERY_PROCESS;
	attr.disabled = true;
	attr.inherit &= !is_on_cpu;
	attr.inherit_thread = attr.inherit && thread.skips_children;
	attr.enable_on_exec &= !events->is_enabled;
	int fd;
	TRY(privilege_explain_perf(perf_event_open(&attr, thread.tid, cpu->cpu, &fd), is_on_cpu));
	VEC_PUSH(&cpu->fds, fd);
	if (cpu->ring.page && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->ring.fd) != 0)
		return error_errno(errno, "cannot share a perf ring");
	if (events->program >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, events->program) != 0)
		return error_errno(errno, "cannot attach a BPF program to a perf event");
	if (events->is_enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
		return error_errno(errno, "cannot start a perf event");
	return NULL;
}

static struct error *open_on_threads(struct perf_events *events, struct cpu_events *cpu,
				     const struct perf_thread_list *threads)
{
	VEC_FOR (thread, threads) {
		struct error *error = open_event(events, cpu, *thread);
		/* A thread may have exited since it was listed. */
		if (error && error->code != ESRCH)
			return error;
		error_free(error);
	}
	return NULL;
}

struct error *cover_cpu(struct perf_events *events, struct cpu_events *cpu)
{
	AUTO_VEC struct perf_thread_list threads = { 0 };
	if (!cpu->ring.page)
		TRY(open_rings(events, cpu, 1));
	if (events->scope == SCOPE_THREADS)
		TRY(perf_targets_list(&events->targets, &threads));
	else
		VEC_PUSH(&threads, { .tid = PERF_EVERY_PROCESS });
	struct error *error = open_on_threads(events, cpu, &threads);
	cpu->is_covered = true;
	cpu->seen = (struct event_totals){ 0 };
	cpu->throttled_at = cpu->throttled_ns = 0;
	cpu->alive_at = cpu->looked_at = monotonic_ns();
	if (error)
		uncover_cpu(cpu);
	return error;
}

/*
 * An event on a thread outlasts its CPU's absence, so a set that has every possible CPU need not follow them. Any other
 * must know of its targets' children, to open events on them too.
 */
static struct error *start_following_cpus(struct perf_events *events, size_t online_count)
{
	size_t possible_count;
	TRY(possible_cpus(&possible_count));
	if (events->follows_cpus || (events->scope == SCOPE_THREADS && online_count == possible_count))
		return NULL;
	events->follows_cpus = true;
	events->attr.task |= events->scope != SCOPE_EVERYTHING && events->ring_size;
	events->hotplug = hotplug_listen();
	return events->hotplug < 0 ? NULL : watch(events, events->hotplug);
}

/* Readies the CPUs that are online, when the first process is added. */
static struct error *open_cpus(struct perf_events *events)
{
	AUTO_VEC struct int_list online = { 0 };
	events->checked_at = monotonic_ns();
	TRY(online_cpus(&online));
	TRY(start_following_cpus(events, online.count));
	if (events->cpus.count)
		return NULL;
	VEC_FOR (cpu, &online) {
		if (wants_cpu(events, *cpu))
			events_of_cpu(events, *cpu)->is_covered = true;
	}
	return open_rings(events, events->cpus.items, events->cpus.count);
}

static struct error *use_whole_cpus(struct perf_events *events, enum perf_scope scope)
{
	bool had_them = events->scope != SCOPE_THREADS;
	events->scope = MAX(events->scope, scope);
	if (had_them)
		return NULL;
	events->has_gap = events->thread_count > 0;
	TRY(open_cpus(events));
	VEC_FOR (cpu, &events->cpus) {
		uncover_cpu(cpu);
		struct error *error = cover_cpu(events, cpu);
		/* It has gone offline since it was listed. */
		if (error && (error->code != ENODEV || events->cpus.count == 1))
			return error;
		error_free(error);
	}
	return NULL;
}

/* Whether events on them would take more than a fair share of descriptors and of the kernel's memory. */
static bool threads_are_too_many(size_t thread_count)
{
	size_t event_count = thread_count * sysconf(_SC_NPROCESSORS_ONLN);
	return thread_count > 1 && event_count > MIN(descriptor_limit() / SHARES_OF_DESCRIPTORS, MOST_THREAD_EVENTS);
}

struct error *perf_events_open_rings(struct perf_events *events)
{
	return events->cpus.count ? NULL : open_cpus(events);
}

static struct error *add_threads(struct perf_events *events, const struct perf_thread_list *threads, bool *has_added)
{
	TRY(perf_events_open_rings(events));
	events->thread_count += threads->count;
	VEC_FOR (cpu, &events->cpus) {
		size_t before = cpu->fds.count;
		if (cpu->is_covered)
			TRY(open_on_threads(events, cpu, threads));
		*has_added |= cpu->fds.count > before;
	}
	return NULL;
}

struct error *perf_events_add(struct perf_events *events, pid_t pid)
{
	if (pid == PERF_EVERY_PROCESS)
		return use_whole_cpus(events, SCOPE_EVERYTHING);
	AUTO_VEC struct perf_thread_list threads = { 0 };
	TRY(perf_list_threads(pid, events->attr.inherit_thread, &threads));
	if (!events->attr.sample_period && threads_are_too_many(events->thread_count + threads.count))
		TRY(use_whole_cpus(events, SCOPE_FILTERED_CPUS));
	bool has_added = events->scope != SCOPE_THREADS && threads.count;
	if (events->scope == SCOPE_THREADS)
		TRY(add_threads(events, &threads, &has_added));
	if (!has_added)
		return error_errno(ESRCH, "cannot follow process %d", pid);
	perf_targets_add(&events->targets, pid, events->attr.inherit_thread);
	return NULL;
}

static void tell_all(struct perf_events *events, unsigned long request)
{
	VEC_FOR (cpu, &events->cpus) {
		VEC_FOR (fd, &cpu->fds)
			ioctl(*fd, request, 0);
	}
}

void perf_events_enable(struct perf_events *events)
{
	events->is_enabled = true;
	tell_all(events, PERF_EVENT_IOC_ENABLE);
}

void perf_events_disable(struct perf_events *events)
{
	events->is_enabled = events->follows_cpus = false;
	tell_all(events, PERF_EVENT_IOC_DISABLE);
	close_at_scope_end(&events->hotplug);
	events->hotplug = -1;
}

int perf_events_fd(const struct perf_events *events)
{
	return events->epoll;
}

uint64_t perf_events_lost(const struct perf_events *events)
{
	return events->lost;
}

static int compare_records(const void *left, const void *right)
{
	const struct perf_record *a = left, *b = right;
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->body.start, b->body.start);
}

/* Returns whether the record is wanted. */
static bool take_record(struct perf_events *events, const struct perf_record *record)
{
	struct reader body = record->body;
	uint64_t lost;
	if (record->type == PERF_RECORD_LOST) {
		events->lost += reader_skip(&body, sizeof(uint64_t)) && read_u64(&body, &lost) ? lost : 1;
		return true;
	}
	if (events->scope != SCOPE_EVERYTHING)
		perf_targets_apply(&events->targets, record);
	return events->scope != SCOPE_FILTERED_CPUS || perf_targets_have(&events->targets, record->pid);
}

static void hand_over(struct perf_events *events, const struct perf_record *record, perf_record_handler *handle,
		      void *context)
{
	if (take_record(events, record) && handle)
		handle(context, record);
}

void perf_events_drain(struct perf_events *events, perf_record_handler *handle, void *context)
{
	/* First, so that every process that was forked before a CPU came is known by the time that it is covered. */
	AUTO(cpu_news_deinit) struct cpu_news news;
	look_at_cpus(events, &news);
	/* A later record stays behind, since its cause may have gone into a ring that has been read already. */
	uint64_t until = monotonic_ns();
	struct perf_record_list *batch = &events->batch;
	batch->count = 0;
	VEC_FOR (cpu, &events->cpus) {
		size_t first = batch->count;
		perf_ring_collect(&cpu->ring, until, batch);
		for (size_t i = first; i < batch->count; i++)
			note_throttling(events, cpu, &batch->items[i]);
	}
	VEC_SORT(batch, compare_records);
	VEC_FOR (record, batch)
		hand_over(events, record, handle, context);
	VEC_FOR (cpu, &events->cpus)
		perf_ring_release(&cpu->ring);

	follow_cpus(events, &news);
	if (events->has_gap)
		hand_over(events, &(struct perf_record){ .type = PERF_RECORD_LOST, .time = monotonic_ns() }, handle,
			  context);
	events->has_gap = false;
}
