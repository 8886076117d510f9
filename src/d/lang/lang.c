#include "d/lang/lang.h"

#include <errno.h>

#include "base/file.h"
#include "d/lang/checker.h"
#include "d/lang/parser.h"

struct lang *lang_new(struct lang_host *host)
{
	struct lang *lang = NEW(struct lang);
	lang->host = host;
	types_init(&lang->types, &lang->arena, host);
	scopes_init(lang);
	lang->program.string = lang->types.string;
	return lang;
}

void lang_free(struct lang *lang)
{
	if (!lang)
		return;
	error_free(lang->error);
	table_deinit(&lang->used_arguments);
	table_deinit(&lang->value_names);
	library_deinit(&lang->library);
	scopes_deinit(&lang->scopes);
	types_deinit(&lang->types);
	arena_deinit(&lang->arena);
	free(lang);
}

static struct error *add_source(struct lang *lang, enum source_kind kind, const char *name, const char *text,
				size_t size, enum probe_field last_field)
{
	const struct lang_options *options = &lang->host->options;
	struct source *source;
	struct error *error = source_new(&lang->arena, kind, name, text, size, &source);
	if (!error && options->cpp)
		error = preprocess(&lang->arena, options, source);
	if (error)
		return error_in_source(error, source);
	source->last_field = last_field;
	types_update_strings(&lang->types);
	parse_program(lang, source);
	return TAKE(lang->error);
}

struct error *lang_add_script_text(struct lang *lang, const char *name, const char *text, size_t size)
{
	return add_source(lang, SOURCE_SCRIPT, name, text, size, PROBE_NAME);
}

struct error *lang_add_script(struct lang *lang, const char *path)
{
	AUTO_BUF struct buf text = { 0 };
	struct error *error = text_equal(path, "-") ? fd_read_all(STDIN_FILENO, path, SOURCE_SIZE_MAX, &text)
						    : file_read_all(path, SOURCE_SIZE_MAX, &text);
	if (!error)
		return lang_add_script_text(lang, path, buf_text(&text), text.size);
	int code = error->code;
	error_free(error);
	if (code == EFBIG)
		return error_new("failed to compile script %s: the program is larger than the limit of %d MB", path,
				 SOURCE_SIZE_MAX >> 20);
	return error_errno(code, "failed to open %s", path);
}

struct error *lang_add_specifier(struct lang *lang, const char *text, enum probe_field last_field)
{
	return add_source(lang, SOURCE_SPECIFIER, text, text, strlen(text), last_field);
}

struct error *lang_read_descriptions(struct lang *lang, const char *text, struct probe_description_list *out,
				     const char **rest)
{
	struct source *source;
	TRY(source_new(&lang->arena, SOURCE_SPECIFIER, text, text, strlen(text), &source));
	struct parser parser = parser_at(lang, source, 0);
	if (parse_descriptions(&parser, out))
		lexer_skip_space(&parser.lexer);
	*rest = parser.lexer.at;
	return TAKE(lang->error);
}

static bool check_pragmas(struct lang *lang)
{
	VEC_FOR (pragma, &lang->pragmas) {
		if (!table_get(&lang->scopes.program, pragma->name))
			return FAIL(lang, pragma->span, "D_PRAGMA_UNUSED",
				    "the #pragma is about %s, which the program does not declare", pragma->name);
	}
	return true;
}

/* An operand that no macro uses is most likely a slip, such as a command that was meant for -c. */
static struct error *check_operands_used(const struct lang *lang)
{
	const struct lang_host *host = lang->host;
	for (size_t i = 1; i < host->arguments.count && !host->options.argref; i++) {
		if (!table_find(&lang->used_arguments, &i, sizeof(i)))
			return error_hint(error_new("extraneous argument '%s' ($%zu is not referenced)",
						    host->arguments.items[i], i),
					  "allow unused arguments with -x argref");
	}
	return NULL;
}

struct error *lang_check(struct lang *lang, const struct program **out)
{
	TRY(check_operands_used(lang));
	types_update_strings(&lang->types);
	VEC_FOR (syntax, &lang->clauses) {
		if (!check_clause(lang, syntax))
			return TAKE(lang->error);
		ARENA_PUSH(&lang->arena, &lang->program.clauses, syntax->clause);
	}
	if (!check_pragmas(lang) || !finish_aggregations(lang))
		return TAKE(lang->error);
	*out = &lang->program;
	return NULL;
}
