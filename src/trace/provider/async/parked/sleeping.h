/* The frames of a thread that is asleep, each with the registers that it keeps. The thread is not stopped. */
#pragma once

#include "binary/unwind/full.h"
#include "system/process/resident.h"
#include "trace/provider/user/process_set.h"

struct sleeping_frame {
	struct module *module;
	uint64_t call; /* The module's own address of the last byte of the call. */
	struct full_frame state;
};

struct sleeping_frames VEC_OF(struct sleeping_frame);

struct sleeping_process {
	pid_t pid;
	struct process_sets *sets;
	struct resident_memory memory;
	VEC(struct loaded_module) modules;
};

/* It needs sleeping_close() even if it fails. */
MUST_USE struct error *sleeping_open(struct process_sets *sets, pid_t pid, struct sleeping_process *out);
void sleeping_close(struct sleeping_process *process);

/* Leaf first, as far as they can be followed. A thread that is running has none. */
void sleeping_frames(struct sleeping_process *process, pid_t tid, struct sleeping_frames *out);
MUST_USE bool sleeping_value(const struct sleeping_frame *frame, struct operand operand, uint64_t *out);
/* What a register will hold at `address`, soon after the frame's call returns. It must be the same on every path. */
MUST_USE bool sleeping_later_value(const struct sleeping_frame *frame, uint64_t address, uint8_t number, uint64_t *out);
