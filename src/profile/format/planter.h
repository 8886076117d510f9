/*
 * Puts samples into the call tree on a second thread, while the first parses the next ones. For a large input the two
 * jobs take about as long as each other. Samples keep their order, so the result does not depend on timing.
 *
 * From the first planter_add() until planter_finish(), the caller may use the profile's frames, strings and unit, and
 * must leave the rest of it alone.
 */
#pragma once

#include "profile/format/import.h"

struct planter;

NEVER_NULL struct planter *planter_new(struct import *import);
void planter_free(struct planter **owner);

/* Takes the import's stack, which is leaf first, and empties it. */
MUST_USE struct error *planter_add(struct planter *planter, struct profile_sample sample);
MUST_USE struct error *planter_finish(struct planter *planter);
