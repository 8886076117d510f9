/*
 * Puts samples into the call tree on a second thread, while the first parses the next ones. For a large input the two
 * jobs take about as long as each other. Samples keep their order, so the result does not depend on timing.
 *
 * From the first tree_builder_add() until tree_builder_finish(), the caller may use the profile's frames, strings and
 * unit, and must leave the rest of it alone.
 */
#pragma once

#include "profile/format/import.h"

struct tree_builder;

NEVER_NULL struct tree_builder *tree_builder_new(struct import *import);
void tree_builder_free(struct tree_builder **owner);

/* Takes the import's stack, which is leaf first, and empties it. */
MUST_USE struct error *tree_builder_add(struct tree_builder *builder, struct profile_sample sample);
MUST_USE struct error *tree_builder_finish(struct tree_builder *builder);
