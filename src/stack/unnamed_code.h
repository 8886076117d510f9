/*
 * Generated code that was sampled before it had a name. A runtime may write the line a moment after it first runs the
 * code, and the JVM writes them all as it exits.
 */
#pragma once

#include "stack/perf_map.h"
#include "stack/walk.h"

/* It keeps the images. A zeroed one is empty. */
struct unnamed_code {
	VEC(struct unnamed_process *) processes;
};

void unnamed_code_deinit(struct unnamed_code *unnamed);

void unnamed_code_add(struct unnamed_code *unnamed, const struct stack_frame *frame, uint64_t time);

typedef void late_name_handler(void *context, const struct image *image, uint64_t address, struct generated_name name);

/* Asks again about recent addresses, and about all those of a process that has gone, or if `is_last`. */
void unnamed_code_review(struct unnamed_code *unnamed, bool is_last, late_name_handler *handle, void *context);
