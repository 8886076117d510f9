/* Filling the time strip. Only src/profile needs this. */
#pragma once

#include "profile/profile.h"

void strip_deinit(struct time_strip *strip);

void strip_add(struct time_strip *strip, const struct profile_run *run);
/* Adds a cell of another strip, under a new node. */
void strip_copy_cell(struct time_strip *strip, uint32_t node, const struct time_strip *from,
		     const struct time_cell *cell);
/* Takes off the front of `run`, and returns, the part that lies in one slice. The last part leaves no duration. */
struct profile_run strip_take_part(const struct time_strip *strip, struct profile_run *run);
