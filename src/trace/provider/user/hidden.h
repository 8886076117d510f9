/* Code that a name stands for and a probe does not reach: inlined calls, and the bodies of Rust's async functions. */
#pragma once

#include "trace/provider/user/user.h"

/* The pid provider's `review`. */
MUST_USE struct error *hidden_review(struct provider_context *context, const struct probe_pattern *pattern,
				     const struct probe_list *matches, struct buf *remark);
