/*
 * Stacks, for any type of program. A stack's value is an id, which src/stack/stacks.h turns into frames. Id 0 is the
 * empty stack. Each function claims its own scratch memory, so one probe may interrupt another.
 */
#pragma once

#include "runtime.h"

/* The current task's user stack. A `max_frames` of 0 means no limit. */
u64 stack_user(u64 frame_pc, u64 frame_sp, u64 max_frames);
/* These two see only the frames that can be walked in the kernel, with the tables loaded so far. */
u64 stack_user_depth(u64 frame_pc, u64 frame_sp);
u64 stack_user_caller(u64 frame_pc, u64 frame_sp);

/* What stands for the stack of a task that is not the current one. It is empty, marked and counted. */
u64 stack_of_other_task(void);

/* These take the program's context, so they are verified at each call. They are small. */
u64 stack_kernel(void *context, u64 max_frames);
u64 stack_kernel_depth(void *context);
u64 stack_kernel_caller(void *context);

/* An id for what the current process has mapped at `address`, with which stacks_user_name() can name it later. */
u64 stack_space(u64 address);
