/* How far the probes of each function may move. All that share a place move together, and so keep their order. */
#pragma once

#include "trace/provider/user/shift.h"
#include "trace/provider/user/user.h"

enum side { SIDE_ENTRY, SIDE_EXIT };

/* The provider's `foresee`. */
void leeway_note(struct provider_context *context, const struct probe *probe, struct probe_needs needs);
/* For the probe's sites in `body`, which may be that of another function. */
struct shift_limits leeway_in(const struct hook *hook, const struct probe *probe, const struct body *body,
			      enum side side);
/* For the sites of the async provider, whose probes promise no place. `arguments` are those that the site reads. */
struct shift_limits leeway_for_tasks(const struct hook *hook, uint32_t arguments);
/* For its sites at return addresses. */
struct shift_limits leeway_in_callers(const struct hook *hook, const struct probe *probe);
