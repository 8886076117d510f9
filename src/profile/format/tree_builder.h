/* Puts samples into the call tree several at a time, for profile_walk(). They keep their order. */
#pragma once

#include "profile/format/import.h"

struct tree_builder {
	struct import *import;
	struct index_list frames; /* Of each waiting stack in turn, root first. */
	size_t ends[PROFILE_WALKS];
	struct profile_sample samples[PROFILE_WALKS];
	size_t count;
};

void tree_builder_deinit(struct tree_builder *builder);

/* Takes the import's stack, which is leaf first, and empties it. */
MUST_USE struct error *tree_builder_add(struct tree_builder *builder, struct profile_sample sample);
/* Adds the samples that are still waiting. */
MUST_USE struct error *tree_builder_flush(struct tree_builder *builder);
