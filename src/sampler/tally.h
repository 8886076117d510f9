/* Counting a sampler's stacks into its recording. */
#pragma once

#include "sampler/sampler.h"
#include "stack/samples.h"
#include "stack/store.h"

/* Set `recording` and `store`, and zero the rest. */
struct tally {
	struct sampling_result *result;
	struct stack_store *store;
	uint64_t sample_count;
	struct cut_counts cuts;
	double unsampled;
};

void tally_add(struct tally *tally, const struct stack_sample *sample);
/* Warns of the stacks that were cut. */
void tally_finish(struct tally *tally, struct notices *notices);
