/* Folds a recording into a profile, a chunk at a time. Each frame is named once. Portable. */
#pragma once

#include "profile/profile.h"
#include "record/recording.h"

#define FOLD_INLINED_OFFSET UINT64_MAX

struct fold_options {
	/* With KEEP_ADDRESSES: a frame's address counts from its function's start, or is FOLD_INLINED_OFFSET. */
	bool offsets;
	bool count_samples; /* Weigh each event by its count. */
	size_t most_nodes; /* Events are dropped once the profile has more, for the caller to refuse. 0 for no limit. */
};

/* The profile is empty at first, and whole once the sink has had the last chunk. */
struct recording_sink *fold_new(struct profile *profile, const struct fold_options *options);
void fold_free(struct recording_sink **sink);
