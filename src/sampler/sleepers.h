/* The user stacks of threads that are asleep, for a trace. The threads are neither stopped nor woken. */
#pragma once

#include "sampler/bpf_programs.h"

struct sleepers {
	struct stacks *stacks;
	struct sampler_options options;
	struct sampler_programs programs;
	int iterator;	     /* Loaded when it is first needed. */
	struct buf threads;  /* As the iterator found them. */
	struct table by_tid; /* Those that were asleep. */
};

void sleepers_init(struct sleepers *sleepers, struct stacks *stacks);
/* Accepts a zeroed one. */
void sleepers_deinit(struct sleepers *sleepers);

/* Takes the registers of all threads of a process. */
MUST_USE struct error *sleepers_look(struct sleepers *sleepers, pid_t pid);
/* NULL unless the thread was asleep at the last look. The stack is right only if the thread has not run since. */
const struct stack *sleepers_stack(struct sleepers *sleepers, pid_t tid);
