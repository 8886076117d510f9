/*
 * DTrace's buffer sizes and policies, on top of the one ring buffer that is always being emptied. A record counts for
 * what it would take in DTrace, against the buffer that its CPU would have.
 */
#pragma once

#include "trace/session/state.h"

struct policy {
	const struct session *session;
	uint64_t capacity; /* Under `fill`, without the room that END needs. */
	bool is_filled;
	struct cpu_buffer {
		uint64_t used;
		struct buf kept; /* Under `ring`: records, of which those before `first` are overwritten. */
		size_t first;
	} * buffers;
};

MUST_USE struct error *policy_init(struct policy *policy, const struct session *session);
void policy_deinit(struct policy *policy);

enum verdict { VERDICT_DELIVER, VERDICT_WITHHOLD, VERDICT_DROP };

enum verdict policy_admit(struct policy *policy, const struct record_header *record);
/* Removes the oldest record that `ring` has kept, or returns NULL. It stays valid until policy_deinit(). */
const struct record_header *policy_take_oldest(struct policy *policy);
