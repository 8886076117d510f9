/*
 * Building a Rust program with cargo, and learning how cargo would run it.
 *
 * Which binary `cargo run` picks, and the environment that it gives it, follow from rules that grow with each release
 * of cargo: default members, default-run, [env] tables, variables from build scripts, library paths. None of them is
 * copied here. dowse really calls `cargo run`, `cargo test` or `cargo bench`, and names itself as the target's
 * *runner*. The runner starts nothing: it writes down the command, folder and environment that it was given.
 */
#pragma once

#include "base/error.h"
#include "base/notice.h"
#include "base/vec.h"

enum cargo_target_kind {
	CARGO_DEFAULT, /* Whatever `cargo run` would run. */
	CARGO_BIN,
	CARGO_EXAMPLE,
	CARGO_TEST,
	CARGO_BENCH,
	CARGO_UNIT_TEST,
	CARGO_UNIT_BENCH,
};

struct cargo_request {
	enum cargo_target_kind kind;
	const char *name;      /* Of the target. Unit tests need none if there is only one choice. */
	const char *unit_kind; /* "lib", "bin" or NULL. */
	const char *profile;
	const char *package; /* May be NULL, like the next two. */
	const char *manifest_path;
	const char *triple;
	struct string_list flags; /* Further words for cargo. */
	bool frame_pointers;
	bool needs_types;   /* Chains of awaits are read from the types of futures. */
	const char *runner; /* This program, by a path or name that ends in cargo-dowse. */
};

/* The lists have a NULL after their last item. */
struct cargo_program {
	struct string_list argv;
	struct string_list environment;
	const char *folder;
};

/* Cargo's own messages go to stderr. Under sudo it runs as the invoking user, so that target/ stays theirs. */
MUST_USE struct error *cargo_build(struct arena *arena, const struct cargo_request *request, struct notices *notices,
				   struct cargo_program *out);

/* Whether this process is the runner, which must only call cargo_runner_report() with its arguments. */
bool cargo_is_runner(void);
MUST_USE struct error *cargo_runner_report(char **arguments);

/* True only if `program` is a standard test harness, and its arguments choose no test. */
bool cargo_filter_is_empty(const struct cargo_program *program);
