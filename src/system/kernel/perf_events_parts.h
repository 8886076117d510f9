/* The inside of a set of events. perf_events.c opens and reads them, and perf_coverage.c looks after their gaps. */
#pragma once

#include "system/kernel/perf_events.h"
#include "system/kernel/perf_targets.h"

/* As read() gives them. */
struct event_totals {
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct cpu_events {
	int cpu;
	bool is_covered;
	struct int_list fds;
	struct perf_ring ring;

	uint64_t looked_at;
	struct event_totals seen; /* Then. */
	uint64_t throttled_ns;	  /* Since then. */
	uint64_t alive_at;	  /* The event is known to have run until then. */
	uint64_t absent_ns; /* Void if the kernel announces the CPU after all, as it does when that can take tasks. */
	uint64_t throttled_at;
	bool was_busy; /* When it was throttled. */
};

enum perf_scope {
	SCOPE_THREADS,
	SCOPE_FILTERED_CPUS, /* Events on whole CPUs, of whose records only the targets' are wanted. */
	SCOPE_EVERYTHING,
};

struct perf_events {
	struct perf_event_attr attr;
	size_t ring_size;
	int chosen_cpu;
	int program;
	bool is_enabled;
	enum perf_scope scope;
	struct perf_targets targets;
	size_t thread_count;
	VEC(struct cpu_events) cpus;

	int epoll;
	int hotplug;
	bool follows_cpus;
	uint64_t checked_at;
	bool has_gap;
	uint64_t lost;
	struct perf_coverage past; /* Without what the events that are open have counted. */
	struct perf_record_list batch;
};

/* perf_events.c */
bool wants_cpu(const struct perf_events *events, int cpu);
/* Finds or adds it. Valid until the next call. */
struct cpu_events *events_of_cpu(struct perf_events *events, int cpu);
/* Opens the ring if there is none, and the events for all that has been added. */
MUST_USE struct error *cover_cpu(struct perf_events *events, struct cpu_events *cpu);
/* Closes the events, and keeps the ring. */
void uncover_cpu(struct cpu_events *cpu);

/* perf_coverage.c */
struct cpu_news {
	uint64_t time;
	bool is_check; /* If not, none was due. */
	struct int_list online;
	struct int_list announced;
};

void cpu_news_deinit(struct cpu_news *news);
void look_at_cpus(const struct perf_events *events, struct cpu_news *out);
/* Opens and closes events if CPUs have come or gone. Cheap if none has. */
void follow_cpus(struct perf_events *events, const struct cpu_news *news);
/* Takes any record that the CPU has written, in order. */
void note_throttling(struct perf_events *events, struct cpu_events *cpu, const struct perf_record *record);
