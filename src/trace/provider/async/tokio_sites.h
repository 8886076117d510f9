/* Where tokio starts and ends its polls. */
#pragma once

#include "trace/provider/async/executor.h"

/* The functions of one kind. */
struct tokio_code {
	uint32_t kind;
	uint64_t poll;
	uint64_t complete; /* Harness::complete, or 0 if it has been inlined. */
};

struct tokio_codes VEC_OF(struct tokio_code);

void tokio_add_poll_sites(struct task_model *model, const struct tokio_codes *codes);
