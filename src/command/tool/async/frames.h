/* A task's stacks, from its future down: its chain of awaits, or the real stack of a poll without the executor. */
#pragma once

#include "stack/recorder.h"
#include "trace/provider/async/tasks.h"

#define WAITING_FRAME "[waiting]"

struct task_frame {
	struct source_frame source;
	enum recorded_kind kind;	  /* RECORDED_LABEL, or one of those that are known by name. */
	const struct stack_frame *native; /* Of code that is not Rust's, which stays as it is. */
	bool starts_branch;		  /* Of select! or join!. */
};

struct task_frames VEC_OF(struct task_frame);

/* Set the first two, and zero the rest. Frames' strings last as long as it does. */
struct task_namer {
	struct chains *chains;
	struct stack_store *store;
	struct table futures; /* From the names that chains have, to whether one goes on from there. */
	struct table calls;   /* From a function to what it means. */
	struct arena arena;
};

void task_namer_deinit(struct task_namer *namer);
/* Symbols do not say which functions are futures, so the namer must learn every chain before it names a poll. */
void task_namer_learn(struct task_namer *namer, uint64_t chain);

/* These replace the contents of `out`. With a `chain` of 0, or no `stack`, there is just the task's future. */
void task_frames_of_chain(struct task_namer *namer, const struct task_kind *kind, uint64_t chain,
			  struct task_frames *out);
void task_frames_of_poll(struct task_namer *namer, const struct task_kind *kind, const struct stack *stack,
			 struct task_frames *out);

/* Returns the row of the stack. */
uint32_t task_frames_record(const struct task_frames *frames, struct recorder *recorder);

/* Whether the task itself has called tokio's block_in_place. `stack` may be NULL. */
bool task_stack_is_in_place(const struct task_namer *namer, const struct task_kind *kind, const struct stack *stack);
