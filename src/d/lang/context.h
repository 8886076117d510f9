/*
 * The state that all stages of the front end share, and how they fail.
 *
 * A stage that finds a fault records it with report() and returns NULL or false, and so do its callers. Only the first
 * report counts, so a caller need not ask whether its own complaint is just a consequence.
 */
#pragma once

#include "base/text.h"
#include "d/lang/library.h"
#include "d/lang/scope.h"
#include "d/lang/syntax.h"
#include "d/lang/types.h"

/* A `#pragma D attributes` or `binding`, whose name must be declared by the end of the program. */
struct pending_pragma {
	const char *name;
	struct span span;
};

/* The ids of two aggregations that one printa() prints. */
struct aggregation_pair {
	uint32_t first, second;
};

struct lang {
	struct lang_host *host;
	struct arena arena;
	struct types types;
	struct scopes scopes;
	struct library library;
	struct program program;

	VEC(struct clause_syntax) clauses;
	VEC(struct translator *) translators;
	VEC(struct pending_pragma) pragmas;
	VEC(struct aggregation_update *) updates;
	VEC(struct aggregation_pair) joined;
	struct table used_arguments; /* The numbers of the macro arguments seen. */
	struct table value_names; /* Names seen as values, which are thus not worth a search of the kernel's types. */

	unsigned parser_depth; /* Here, since a parser can start another for a library's declaration. */
	size_t expanded_nodes;
	size_t operation_count; /* As they were written. */

	struct error *error;
	const char *error_tag;
	bool error_is_fresh; /* The latest report was the one that counted, so a hint belongs to it. */
	const char *region;  /* "predicate" or "action list", while one is checked. */
	struct span user;    /* The program's latest use of a name, which is to blame for an error in a library. */
};

/* diagnostic.c */
void report(struct lang *lang, struct span span, const char *tag, const char *format, ...) PRINTF_LIKE(4, 5);
void vreport(struct lang *lang, struct span span, const char *tag, const char *format, va_list arguments)
	PRINTF_LIKE(4, 0);
/* Adds a line to the report that was just made. */
void report_hint(struct lang *lang, const char *format, ...) PRINTF_LIKE(2, 3);
void report_suggestion(struct lang *lang, const struct suggestion *suggestion);
/* Reports the first line of an error from the host, with the rest as hints, and frees it. */
void report_host_error(struct lang *lang, struct span span, const char *tag, struct error *error);
/* Says why the kernel's types could not be searched, if that is so. */
void report_missing_btf(struct lang *lang);
void forget_error(struct lang *lang);
/* "failed to compile script NAME: " or "invalid probe specifier TEXT: " */
MUST_USE struct error *error_in_source(struct error *error, const struct source *source);

#define FAIL(...) (report(__VA_ARGS__), NULL)

static inline bool source_is_program(const struct source *source)
{
	return source->kind == SOURCE_SCRIPT || source->kind == SOURCE_SPECIFIER;
}

/* The data model of -32 is for the program's own types, not for those of libraries and built-ins. */
static inline bool source_is_ilp32(const struct lang *lang, const struct source *source)
{
	return lang->host->options.ilp32 && source_is_program(source);
}

/* From the start of one span to the end of another. */
static inline struct span span_join(struct span first, struct span last)
{
	if (first.source == last.source && last.offset >= first.offset)
		first.length = last.offset + last.length - first.offset;
	return first;
}

/* source.c */
MUST_USE struct error *source_new(struct arena *arena, enum source_kind kind, const char *name, const char *bytes,
				  size_t size, struct source **out);

/* preprocess.c: replaces the source's text with cpp's output. */
MUST_USE struct error *preprocess(struct arena *arena, const struct lang_options *options, struct source *source);
