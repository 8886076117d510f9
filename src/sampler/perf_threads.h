/* What perf's records tell of the targets' threads: their names, and when they ran. */
#pragma once

#include "sampler/charges.h"

struct perf_task {
	char name[THREAD_NAME_SIZE];
	bool is_in_exec;	 /* Its registers may still be those of the old program. */
	unsigned ended_children; /* Up to the number at which it is pinned. */
	int pin;		 /* An event, if it is pinned. -1 if none could be opened. */
	pid_t creator;		 /* 0 if unknown. */
};

DEFINE_MAP_TYPE(perf_tasks, pid_t, struct perf_task);

struct perf_turn {
	pid_t pid;
	pid_t tid;	/* 0 while no target is known to run. */
	uint64_t since; /* The time before this has been added to the charges. */
};

/* Set `charges`, and zero the rest. */
struct perf_threads {
	struct charges *charges; /* NULL if the events are on whole CPUs. Then only the names are kept. */
	struct perf_tasks tasks;
	VEC(struct perf_turn) turns; /* By CPU. */
};

void perf_threads_deinit(struct perf_threads *threads);

/* Takes every record, in order. */
void perf_threads_apply(struct perf_threads *threads, const struct perf_record *record);
/* Adds the time of the threads that were running then. The records before it have been applied. */
void perf_threads_run_until(struct perf_threads *threads, uint64_t time);

/* Finds or adds it. Valid until the next call of any of these. */
struct perf_task *perf_threads_get(struct perf_threads *threads, pid_t tid);
struct sample_thread perf_threads_identify(struct perf_threads *threads, pid_t pid, pid_t tid);
