/* What the older profile of a comparison has under another name. Only src/profile needs this. */
#pragma once

#include "base/notice.h"
#include "profile/profile.h"

/* Both are by the older profile's indices, and hold the newer one's, or 0 for what needs no help to match. */
struct renames {
	uint32_t *frames;  /* Those with no symbol, which are named for their module. */
	uint32_t *threads; /* Nodes. */
};

/* It may add frames to `after`. Each guess is reported. */
void renames_find(struct renames *renames, const struct profile *before, struct profile *after,
		  struct notices *notices);
void renames_deinit(struct renames *renames);
