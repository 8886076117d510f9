/* The threads that the targets have when the timing of waits starts: their states, and the stacks of those that wait.
 */
#pragma once

#include "sampler/bpf_lives.h"
#include "stack/stacks.h"

/* `program` is the iterator sample_finding. Call it before the records that have come since are applied. */
MUST_USE struct error *find_threads(int program, struct stacks *stacks, struct lives *lives);
/* A sample_copy() of the stack of a thread that the iterator has found off its CPU. */
struct stack_sample found_thread_stack(struct stacks *stacks, struct found_thread *thread, size_t max_depth);
