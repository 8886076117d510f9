#include "command/cargo/workspace.h"

#include "base/file.h"
#include "base/text.h"
#include "command/cargo/call.h"

enum { MANIFEST_LIMIT = 16 << 20 };

static bool json_lists(const json_t *object, const char *key, const char *text)
{
	const json_t *item;
	for (size_t i = 0; (item = json_item(object, key, i)); i++) {
		if (json_is_string(item) && text_equal(json_string_value(item), text))
			return true;
	}
	return false;
}

struct error *workspace_read(struct arena *arena, const struct cargo_request *request, struct workspace *out)
{
	AUTO_BUF struct buf json = { 0 };
	struct call cargo = { .output = &json };
	WORDS_APPEND(arena, &cargo.argv, "cargo", "metadata", "--no-deps", "--format-version=1");
	if (request->manifest_path)
		WORDS_APPEND(arena, &cargo.argv, "--manifest-path", request->manifest_path);
	TRY(call_run(&cargo));
	return error_wrap(json_read_text(arena, buf_text(&json), json.size, &out->metadata),
			  "`cargo metadata` did not print JSON");
}

/* Cargo before 1.71 does not list the default members: there, they are the package of the current folder, or all. */
static bool is_default_member(const struct workspace *workspace, const json_t *package)
{
	if (json_is_array(json_object_get(workspace->metadata, "workspace_default_members")))
		return json_lists(workspace->metadata, "workspace_default_members", json_text(package, "id", ""));
	AUTO_FREE char *manifest = realpath("Cargo.toml", NULL);
	const json_t *other;
	for (size_t i = 0; manifest && (other = json_item(workspace->metadata, "packages", i)); i++) {
		if (text_equal(json_text(other, "manifest_path", ""), manifest))
			return other == package;
	}
	return true;
}

static bool is_chosen(const struct workspace *workspace, const json_t *package, const char *wanted)
{
	if (!wanted)
		return is_default_member(workspace, package);
	AUTO_FREE char *name = xstrndup(wanted, strcspn(wanted, "@"));
	return text_equal(json_text(package, "name", ""), name);
}

/* A library's name has underscores where its package's has dashes. */
static bool is_same_name(const char *a, const char *b)
{
	for (; *a && *b; a++, b++) {
		if (*a != *b && !(strchr("-_", *a) && strchr("-_", *b)))
			return false;
	}
	return *a == *b;
}

/* "lib" or "bin", or NULL for a target that has no unit tests. */
static const char *unit_kind(const json_t *target)
{
	static const char *const libraries[] = { "lib", "rlib", "dylib", "cdylib", "staticlib", "proc-macro" };
	for (size_t i = 0; i < ARRAY_LEN(libraries); i++) {
		if (json_lists(target, "kind", libraries[i]))
			return "lib";
	}
	return json_lists(target, "kind", "bin") ? "bin" : NULL;
}

struct unit {
	const char *package;
	const char *name;
	const char *kind;
};

struct unit_list VEC_OF(struct unit);

static struct unit_list list_units(struct arena *arena, const struct workspace *workspace, const char *wanted_package)
{
	struct unit_list units = { 0 };
	const json_t *package;
	const json_t *target;
	for (size_t i = 0; (package = json_item(workspace->metadata, "packages", i)); i++) {
		for (size_t j = 0; (target = json_item(package, "targets", j)); j++) {
			if (unit_kind(target) && is_chosen(workspace, package, wanted_package))
				ARENA_PUSH(arena, &units,
					   { json_text(package, "name", ""), json_text(target, "name", ""),
					     unit_kind(target) });
		}
	}
	return units;
}

struct error *workspace_choose_unit(struct arena *arena, const struct workspace *workspace,
				    const struct cargo_request *request, struct string_list *words)
{
	const char *flag = request->kind == CARGO_UNIT_TEST ? "--unit-test" : "--unit-bench";
	struct unit_list all = list_units(arena, workspace, request->package);
	struct unit_list fitting = { 0 };
	VEC_FOR (unit, &all) {
		if ((!request->name || is_same_name(unit->name, request->name)) &&
		    (!request->unit_kind || text_equal(unit->kind, request->unit_kind)))
			ARENA_PUSH(arena, &fitting, *unit);
	}
	if (fitting.count == 1) {
		const struct unit *unit = fitting.items;
		if (!request->package)
			WORDS_APPEND(arena, words, "--package", arena_strdup(arena, unit->package));
		WORDS_APPEND(arena, words,
			     text_equal(unit->kind, "lib") ? "--lib" : arena_printf(arena, "--bin=%s", unit->name));
		return NULL;
	}
	if (!all.count)
		return error_new("the workspace has no library or binary in the package '%s'", request->package ?: "");
	struct error *error =
		error_new("%s fits %s; choose one of these:", flag, fitting.count ? "several targets" : "no target");
	VEC_FOR (unit, fitting.count ? &fitting : &all)
		error = error_hint(error, "  -p %s %s %s --unit-test-kind %s", unit->package, flag, unit->name,
				   unit->kind);
	return error;
}

/* Drops the comment, blanks and quotes from a line of TOML. */
static char *squeeze(char *line)
{
	char *end = line;
	for (const char *at = line; *at && *at != '#'; at++) {
		if (!strchr(" \t\r\"'", *at))
			*end++ = *at;
	}
	*end = '\0';
	return line;
}

enum debug_level debug_level_of(const char *value)
{
	if (text_equal(value, "2") || text_equal(value, "true") || text_equal(value, "full"))
		return DEBUG_FULL;
	return text_equal(value, "1") || text_equal(value, "limited") ? DEBUG_LIMITED : DEBUG_LESS;
}

/* No TOML parser is needed: a setting spelt in some rarer way costs one more build, and nothing else. */
enum debug_level workspace_debug_level(const struct workspace *workspace, const char *profile)
{
	static const char key[] = "debug=";
	AUTO_FREE char *path = xasprintf("%s/Cargo.toml", json_text(workspace->metadata, "workspace_root", ""));
	AUTO_FREE char *heading = xasprintf("[profile.%s]", profile);
	AUTO_BUF struct buf manifest = { 0 };
	error_free(file_read_all(path, MANIFEST_LIMIT, &manifest));

	enum debug_level level = text_equal(profile, "dev") ? DEBUG_FULL : DEBUG_LESS;
	bool in_profile = false;
	for (char *rest = manifest.data; rest;) {
		const char *line = squeeze(strsep(&rest, "\n"));
		if (line[0] == '[')
			in_profile = text_equal(line, heading);
		if (in_profile && text_starts_with(line, key))
			level = debug_level_of(line + strlen(key));
	}
	return level;
}
