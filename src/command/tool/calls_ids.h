/* For scripts that aggregate by a probe's id, which is much cheaper than by its names. */
#pragma once

#include "trace/output/listener.h"

/* Such a script aggregates by names while its `stands_alone` is 1, as --show prints it. This makes that 0. */
const char *script_by_ids(struct arena *arena, const char *text);

/* Zeroed, it is empty. */
struct probe_names {
	struct table by_id;
};

/* Once tracing has ended. An id that no probe has, as of an element that was torn, gives empty names. */
const struct probe *probe_names_find(struct probe_names *names, struct listener *listener, uint64_t id);
/* Replaces `out` with the key [probemod, probefunc]. */
void probe_names_key(const struct probe *probe, struct buf *out);
void probe_names_deinit(struct probe_names *names);
