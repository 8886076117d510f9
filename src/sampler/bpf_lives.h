/*
 * --off-cpu and --wall: from the scheduler's changes of state to events that cover each thread's life once.
 *
 * Off the CPU is all the time in which a thread exists and does not run.
 */
#pragma once

#include "base/map.h"
#include "sampler/bpf_wakers.h"
#include "sampler/live.h"
#include "stack/ring_reader_samples.h"

DEFINE_MAP_TYPE(life_map, uint64_t, struct life *);

/* Set `run` and the store of `wakers`, and zero the rest. */
struct lives {
	struct live_run *run;
	struct life_map by_task;
	/* Time outside these is left out. A record from before `start` still says what state its thread is in. */
	uint64_t start;
	uint64_t end;
	bool ends_in_gap; /* Records were lost at `end`, and the run goes on. */
	struct wakers wakers;
	uint64_t flushed_at;
	VEC(struct ended_life) ended; /* By the last lives_finish(), which was at `ended_at`. */
	uint64_t ended_at;
};

void lives_deinit(struct lives *lives);

/* `stack` is NULL for an action that has none. */
void lives_apply(struct lives *lives, const struct sample_header *record, const struct stack_sample *stack);
/* Emits what has been held for about a second. All that happened before `time` must have been applied. */
void lives_flush(struct lives *lives, uint64_t time);
/* Emits all up to `end`, and forgets the threads. */
void lives_finish(struct lives *lives);
/* Once the threads have been found again after that: those that lived through the gap get it as unsampled time. */
void lives_fill_gap(struct lives *lives);
