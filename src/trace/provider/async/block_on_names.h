/* The parts of each block_on, by what even line tables have: a name, which spells the future's type, and a file. */
#pragma once

#include "binary/object/dwarf.h"

/* These two need no file. */
bool frame_is_called_block_on(const struct dwarf_frame *frame);
bool frame_is_generic_closure(const struct dwarf_frame *frame);

/* Whether it is one that users call. */
bool frame_is_block_on(const struct dwarf_frame *frame);
/* Whether a poll that it makes itself is that of a block_on. */
bool frame_may_poll(const struct dwarf_frame *frame);
/* Whether it is such a one that also runs no task between its polls. */
bool frame_is_park_loop(const struct dwarf_frame *frame);
bool frame_is_poll(const struct dwarf_frame *frame);
/* Whether a poll is only that of what its future holds, as for a Pin, a reference or a Box. */
bool frame_passes_poll_on(const struct dwarf_frame *poll);

/* The type of the user's future, from the name of a block_on or its closure. NULL for an executor's own. */
const char *block_on_future(struct arena *arena, const char *function);
