/* The walk in user space: from a thread's registers and a way to read its stack, to its frames. */
#pragma once

#include <sys/user.h>

#include "abi/cut.h"
#include "abi/uprobes.h"
#include "stack/spaces.h"

/* It has no padding, so frames can be hashed and compared as bytes. */
struct stack_frame {
	struct image *image;
	uint64_t place : 63;	/* See enum image_kind. Of a kernel address, the top bit is left out. */
	uint64_t is_return : 1; /* The place follows a call, so it is named by the byte before. */
};

struct frame_list VEC_OF(struct stack_frame);

struct walk {
	struct space *space; /* NULL gives CUT_NO_PROCESS. */
	uint64_t time;
	struct unwind_registers registers;
	const struct uprobe_state *uprobes; /* NULL unless BPF has read it. */
	size_t max_frames;
	/* Reads 8 bytes of the target. Returns CUT_NONE, or why not: CUT_MEMORY or CUT_COPY. */
	enum stack_cut (*read)(void *context, uint64_t address, uint64_t *out);
	void *context;
	struct notices *notices;
};

/* Replaces the contents of `frames`, leaf first. Returns CUT_NONE if they reach the start of the thread. */
enum stack_cut walk_stack(const struct walk *walk, struct frame_list *frames);

/* For perf_event_attr.sample_regs_user. */
uint64_t registers_perf_mask(void);
/* Reads the PERF_SAMPLE_REGS_USER part of a sample. `abi` is a PERF_SAMPLE_REGS_ABI_: with NONE, `out` is zeroed. */
MUST_USE bool registers_from_perf(struct reader *sample, uint64_t *abi, struct unwind_registers *out);
/* From PTRACE_GETREGSET with NT_PRSTATUS. */
void registers_from_ptrace(const struct user_regs_struct *user, struct unwind_registers *out);
