/*
 * Each distinct stack, once, and its names. Equal stacks have equal addresses, whichever process they came from.
 * One thread may intern stacks while another names them.
 */
#pragma once

#include "base/buf.h"
#include "binary/symbol/symbolizer.h"
#include "record/recording.h"
#include "stack/walk.h"

/*
 * A stack is its leaf frame and the stack of its caller, so stacks share their common part. The chain ends in an empty
 * stack, which has no frame:
 *
 *	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
 *		use(&rest->frame);
 */
struct stack {
	const struct stack *caller;
	struct stack_frame frame;
	uint32_t count;	    /* Of frames. */
	uint8_t cut;	    /* An enum stack_cut. Unless it is CUT_NONE, a [truncated] frame belongs after the last. */
	bool has_generated; /* Some frame is generated code, whose name can change. */
};

struct stack_store;

/* Free it before the address spaces that its frames came from. */
struct stack_store *stack_store_new(const struct symbolizer_options *options);
/* Accepts NULL. */
void stack_store_free(struct stack_store *store);

/* Valid until the store is freed. */
const struct stack *stack_intern(struct stack_store *store, const struct stack_frame *frames, size_t count,
				 enum stack_cut cut);
/* From kernel addresses, leaf first. perf's PERF_CONTEXT_ markers are skipped. */
const struct stack *stack_intern_kernel(struct stack_store *store, const uint64_t *addresses, size_t count,
					enum stack_cut cut);
/* Starts reading the kernel's symbols in the background, for a caller who knows that they will be needed. */
void stack_store_expect_kernel(struct stack_store *store);
/* Says why the kernel's frames will have no names, if so. */
MUST_USE struct error *stack_store_check_kernel(struct stack_store *store);

/* Takes in the debug files that have arrived. The result grows whenever names may have changed. */
size_t stack_store_refresh(struct stack_store *store);
/* For when recording has ended. Until then, naming never waits for debuginfod. */
void stack_store_finish_downloads(struct stack_store *store);

struct symbolizer *stack_store_symbolizer(struct stack_store *store);

/* What an address is called. The strings are the target's bytes, and valid until the store is freed. */
struct address_name {
	const char *module;   /* NULL if the address is in none, and for generated code. */
	const char *function; /* NULL if it has no name. */
	uint64_t offset;      /* From the function. Without one, from the module; without that, the address. */
};

struct address_name stack_frame_name(struct stack_store *store, const struct stack_frame *frame);
struct address_name stack_kernel_name(struct stack_store *store, uint64_t address);
/* For data as well as code. `address` is the file's own, or the process's for generated code. */
struct address_name stack_image_name(struct stack_store *store, struct image *image, uint64_t address);
/* Adds DTrace's form, safe for a terminal: module`function+0x1f, module`0x4f20 or 0x7f0012345678. */
void address_name_text(struct buf *out, const struct address_name *name);

/* A count of events by the cause that cut their stacks. CUT_NONE counts the whole ones. */
struct cut_counts {
	uint64_t events[CUT_COUNT];
};

/* Warns of the cut stacks, if there are any, with each cause and its remedy. */
void cut_counts_report(const struct cut_counts *counts, struct notices *notices);
