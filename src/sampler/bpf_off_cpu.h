/* Time off the CPU: from the stack that BPF takes as a thread leaves, to perf's record of its return. */
#pragma once

#include "abi/sample.h"
#include "sampler/live.h"
#include "stack/stacks.h"

/* Set `run` and `stacks`, and zero the rest. */
struct off_cpu {
	struct live_run *run;
	struct stacks *stacks;
	VEC(struct switch_event) events; /* Not yet paired. */
	struct table away;		 /* From a thread's id to its departure. */
};

void off_cpu_deinit(struct off_cpu *off_cpu);

void off_cpu_leave(struct off_cpu *off_cpu, const struct stack_sample *sample);
/* A perf_record_handler, whose context is a struct off_cpu. */
void off_cpu_note_switch(void *context, const struct perf_record *record);
/* Counts the waits that had ended by `time`. All that happened before then must have been given. */
void off_cpu_settle(struct off_cpu *off_cpu, uint64_t time);
/* Counts the waits that have not, up to `time`. */
void off_cpu_finish(struct off_cpu *off_cpu, uint64_t time);

/* Takes the stacks of the targets' threads that are off their CPUs now. */
MUST_USE struct error *off_cpu_find_waiting(struct off_cpu *off_cpu, const struct bpf_runtime *runtime,
					    struct kernel_btf *btf, struct link_resolver *const *resolvers);
