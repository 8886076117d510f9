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

enum debug_level { DEBUG_LESS, DEBUG_LIMITED, DEBUG_FULL }; /* Cargo's numbers. */

/* Of a value of a profile's `debug`, without its quotes. */
enum debug_level debug_level_of(const char *value);
/* What the manifest plainly gives `profile`. In doubt, the answer is DEBUG_LESS. */
enum debug_level workspace_debug_level(const struct workspace *workspace, const char *profile);
