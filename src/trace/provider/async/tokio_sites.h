/* Where tokio starts and ends its polls. */
#pragma once

#include "trace/provider/async/executor.h"

enum { TOKIO_CANCELLED = 32 }; /* In a task's state. */

/* The functions of one kind. */
struct tokio_code {
	uint32_t kind;
	uint64_t poll;
	uint64_t shutdown;
	uint64_t complete; /* Harness::complete, or 0 if it has been inlined. */
};

struct tokio_codes VEC_OF(struct tokio_code);

/* Whether it is the symbol of Harness::poll, or of what that calls to do its work. */
bool tokio_is_part_of_poll(const char *symbol);
void tokio_add_poll_sites(struct task_model *model, const struct tokio_codes *codes);
