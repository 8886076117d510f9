/* The report of `dowse offcpu`: the heaviest stacks of a profile of waits that was folded with offsets. */
#pragma once

#include "base/buf.h"
#include "profile/profile.h"
#include "stack/store.h"

/* The blocked time of one stack that one waker ended. */
struct reported_waker {
	uint32_t node; /* Where the waker's stack ends, in its thread or its label. */
	uint64_t ns;
	uint64_t count;
};

struct reported_stack {
	uint32_t node; /* The one before the states. */
	uint64_t blocked_ns;
	uint64_t runnable_ns;
	uint64_t count;
	VEC(struct reported_waker) wakers; /* All of them, heaviest first. */
};

/* Set the first three, and zero the rest. */
struct wait_report {
	const struct profile *profile;
	size_t top; /* Of stacks, and of each one's wakers. */
	bool lines;
	bool shows_inlined;
	VEC(struct reported_stack) stacks; /* The `top`, heaviest first. */
	struct arena arena;
};

void wait_report_deinit(struct wait_report *report);
void wait_report_gather(struct wait_report *report);

struct shown_frame {
	const char *text; /* Safe for a terminal. */
	struct address_name parts;
};

struct shown_frames VEC_OF(struct shown_frame);

/* Frames are leaf first. All is in the report's arena. */
struct shown_stack {
	const char *thread;
	struct shown_frames kernel;
	struct shown_frames user;
};

struct shown_stack wait_report_stack(struct wait_report *report, const struct reported_stack *stack);
/* Its `thread` may be a label such as [timer], and all its frames are in `user`. */
struct shown_stack wait_report_waker(struct wait_report *report, const struct reported_waker *waker);

/* offcpu_print.c */
void wait_report_add_text(struct wait_report *report, struct buf *out);
void wait_report_add_json(struct wait_report *report, bool is_pretty, struct buf *out);
