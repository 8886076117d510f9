/* What `cargo metadata` and the workspace's manifest say. */
#pragma once

#include "base/json.h"
#include "command/cargo/cargo.h"

struct workspace {
	const json_t *metadata; /* In the arena. */
};

MUST_USE struct error *workspace_read(struct arena *arena, const struct cargo_request *request, struct workspace *out);

/* Adds the words that make `cargo test` or `cargo bench` run the unit tests of the one target that is meant. */
MUST_USE struct error *workspace_choose_unit(struct arena *arena, const struct workspace *workspace,
					     const struct cargo_request *request, struct string_list *words);

/* Whether the manifest plainly gives `profile` debug information. In doubt, the answer is no. */
bool workspace_has_debug(const struct workspace *workspace, const char *profile);
