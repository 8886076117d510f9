#include "base/text.h"
#include "command/cargo/runner.h"
#include "command/cargo/workspace.h"

static const struct {
	const char *subcommand;
	const char *flag;
} kinds[] = {
	[CARGO_DEFAULT] = { "run" },
	[CARGO_BIN] = { "run", "--bin" },
	[CARGO_EXAMPLE] = { "run", "--example" },
	[CARGO_TEST] = { "test", "--test" },
	[CARGO_BENCH] = { "bench", "--bench" },
	[CARGO_UNIT_TEST] = { "test" },
	[CARGO_UNIT_BENCH] = { "bench" },
};

/*
 * Level 1 is the least that gives inlined functions their whole paths, and only level 2 has types. A profile that has
 * enough is left alone, so that what the user has already built is used as it is.
 */
static void ask_for_debug(struct arena *arena, const struct workspace *workspace, const struct cargo_request *request,
			  struct call *cargo)
{
	const char *profile = request->profile;
	const char *variable = getenv(cargo_variable(arena, "profile", profile, "debug"));
	enum debug_level needed = request->needs_types ? DEBUG_FULL : DEBUG_LIMITED;
	bool has_enough = variable ? !request->needs_types || debug_level_of(variable) == DEBUG_FULL
				   : workspace_debug_level(workspace, profile) >= needed;
	if (!has_enough)
		WORDS_APPEND(arena, &cargo->argv, "--config",
			     arena_printf(arena, "profile.%s.debug=%d", profile, needed));
	WORDS_APPEND(arena, &cargo->argv, "--config", arena_printf(arena, "profile.%s.strip=false", profile));
}

/* Cargo takes its flags from the first of these places that has any, so the flag joins the user's own. */
static void ask_for_frame_pointers(struct arena *arena, struct call *cargo)
{
	static const char flag[] = "-Cforce-frame-pointers=yes";
	const char *encoded = getenv("CARGO_ENCODED_RUSTFLAGS");
	const char *plain = getenv("RUSTFLAGS");
	if (encoded)
		WORDS_APPEND(
			arena, &cargo->variables,
			arena_printf(arena, "CARGO_ENCODED_RUSTFLAGS=%s%s%s", encoded, *encoded ? "\x1f" : "", flag));
	else if (plain)
		WORDS_APPEND(arena, &cargo->variables, arena_printf(arena, "RUSTFLAGS=%s %s", plain, flag));
	else
		WORDS_APPEND(arena, &cargo->argv, "--config", arena_printf(arena, "build.rustflags=['%s']", flag));
}

static struct error *add_choices(struct arena *arena, const struct cargo_request *request,
				 const struct workspace *workspace, struct string_list *words)
{
	WORDS_APPEND(arena, words, "cargo", kinds[request->kind].subcommand, "--profile", request->profile);
	if (request->package)
		WORDS_APPEND(arena, words, "--package", request->package);
	if (request->manifest_path)
		WORDS_APPEND(arena, words, "--manifest-path", request->manifest_path);
	if (request->triple)
		WORDS_APPEND(arena, words, "--target", request->triple);
	if (request->kind == CARGO_UNIT_TEST || request->kind == CARGO_UNIT_BENCH)
		return workspace_choose_unit(arena, workspace, request, words);
	WORDS_APPEND(arena, words, kinds[request->kind].flag, request->name);
	return NULL;
}

struct error *cargo_build(struct arena *arena, const struct cargo_request *request, struct notices *notices,
			  struct cargo_program *out)
{
	struct workspace workspace = { 0 };
	AUTO(runner_deinit) struct runner runner = { 0 };
	struct call cargo = { 0 };
	TRY(workspace_read(arena, request, &workspace));
	TRY(add_choices(arena, request, &workspace, &cargo.argv));
	ask_for_debug(arena, &workspace, request, &cargo);
	if (request->frame_pointers)
		ask_for_frame_pointers(arena, &cargo);
	TRY(runner_install(arena, request, &runner, &cargo));
	/* Last, so that the user's own --config wins. */
	words_append(arena, &cargo.argv, request->flags.items, request->flags.count);

	AUTO_BUF struct buf shown = { 0 };
	VEC_FOR (word, &cargo.argv)
		buf_printf(&shown, " %s", *word);
	notice(notices, NOTICE_DETAIL, "running%s", buf_text(&shown));
	TRY(call_run(&cargo));
	return runner_collect(arena, &runner, out);
}
