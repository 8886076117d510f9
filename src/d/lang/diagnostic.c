/*
 * The text of a compile error. The first line is DTrace's, for the scripts and the people that look for it. Then come
 * the place in the form that editors know, the line itself and a caret:
 *
 *	failed to compile script a.d: line 3: in action list: failed to resolve exename: Unknown variable name
 *	a.d:3:8:
 *		trace(exename);
 *		      ^~~~~~~
 *	did you mean 'execname'?
 */
#include "d/lang/context.h"

/* How much of a long line is shown on each side of the caret. */
#define CONTEXT_BYTES 60
#define SPECIFIER_SHOWN_MAX 1000

static bool is_continuation(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Adds `mark` once for each column that the text takes when it is shown. */
static void add_marks(struct buf *out, const char *text, size_t size, char mark)
{
	AUTO_BUF struct buf shown = { 0 };
	text_add_printable_lines(&shown, text, size);
	for (size_t i = 0; i < shown.size; i++) {
		if (!is_continuation(shown.data[i]))
			buf_putc(out, shown.data[i] == '\t' ? '\t' : mark);
	}
}

static void add_excerpt(struct buf *out, struct span span)
{
	const char *text = span.source->text, *place = text + span.offset;
	const char *start = place, *end = place;
	while (start > text && start[-1] != '\n' && (place - start < CONTEXT_BYTES || is_continuation(*start)))
		start--;
	while (*end && *end != '\n' && (end - place < CONTEXT_BYTES || is_continuation(*end)))
		end++;
	bool cut_before = start > text && start[-1] != '\n';

	struct location location = span_locate(span);
	buf_printf(out, "\n%.*s:%u:%u:\n%s", location.file_length, location.file, location.line, location.column,
		   cut_before ? "..." : "");
	text_add_printable_lines(out, start, end - start);
	buf_printf(out, "%s\n%s", *end && *end != '\n' ? "..." : "", cut_before ? "   " : "");
	add_marks(out, start, place - start, ' ');
	size_t caret = out->size;
	add_marks(out, place, MIN(span.length, (size_t)(end - place)), '~');
	if (out->size == caret)
		buf_putc(out, '^');
	out->data[caret] = '^';
}

struct error *error_in_source(struct error *error, const struct source *source)
{
	if (source->kind != SOURCE_SPECIFIER)
		return error_wrap(error, "failed to compile script %s", source->name);
	return error_wrap(error, "invalid probe specifier %.*s%s", SPECIFIER_SHOWN_MAX, source->name,
			  strlen(source->name) > SPECIFIER_SHOWN_MAX ? "..." : "");
}

PRINTF_LIKE(4, 0)
static struct error *describe(const struct lang *lang, struct span span, const char *tag, const char *format,
			      va_list arguments)
{
	/* A fault in a library or a signature is told at the place in the program that led to it. */
	struct span blamed = source_is_program(span.source) || !lang->user.source ? span : lang->user;
	struct location location = span_locate(blamed);

	AUTO_BUF struct buf text = { 0 };
	if (lang->host->options.errtags && tag)
		buf_printf(&text, "[%s] ", tag);
	if (location.is_included)
		buf_printf(&text, "\"%.*s\", ", location.file_length, location.file);
	if (blamed.source->kind != SOURCE_SPECIFIER || location.is_included)
		buf_printf(&text, "line %u: ", location.line);
	if (lang->region)
		buf_printf(&text, "in %s: ", lang->region);
	buf_vprintf(&text, format, arguments);
	add_excerpt(&text, blamed);
	if (span.source != blamed.source && span.source->kind == SOURCE_LIBRARY) {
		buf_puts(&text, "\nthe fault is in the library declaration that this uses:");
		add_excerpt(&text, span);
	}
	return error_in_source(error_new("%s", text.data), blamed.source);
}

struct error *lang_error(const struct lang *lang, struct span span, const char *tag, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct error *error = describe(lang, span, tag, format, arguments);
	va_end(arguments);
	return error;
}

void vreport(struct lang *lang, struct span span, const char *tag, const char *format, va_list arguments)
{
	lang->error_is_fresh = !lang->error;
	if (lang->error)
		return;
	lang->error = describe(lang, span, tag, format, arguments);
	lang->error_tag = source_is_program(span.source) ? tag : "";
}

void report(struct lang *lang, struct span span, const char *tag, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vreport(lang, span, tag, format, arguments);
	va_end(arguments);
}

void report_hint(struct lang *lang, const char *format, ...)
{
	if (!lang->error_is_fresh)
		return;
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *hint = xvasprintf(format, arguments);
	va_end(arguments);
	lang->error = error_hint(lang->error, "%s", hint);
}

void report_suggestion(struct lang *lang, const struct suggestion *suggestion)
{
	if (suggestion->best)
		report_hint(lang, "did you mean '%s'?", suggestion->best);
}

void report_host_error(struct lang *lang, struct span span, const char *tag, struct error *error)
{
	int length = strcspn(error->message, "\n");
	report(lang, span, tag, "%.*s", length, error->message);
	if (error->message[length])
		report_hint(lang, "%s", error->message + length + 1);
	error_free(error);
}

void report_missing_btf(struct lang *lang)
{
	if (lang->types.btf_error)
		report_hint(lang, "the kernel's types are not available: %s", lang->types.btf_error->message);
}

void forget_error(struct lang *lang)
{
	error_free(TAKE(lang->error));
	lang->error_is_fresh = false;
}
