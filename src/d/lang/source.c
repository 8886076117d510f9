/* Turns a file as people save it into plain UTF-8, and offsets back into lines. */
#include <ctype.h>

#include "base/utf16.h"
#include "d/lang/context.h"

/* CRLF and a lone CR become LF. Returns the new size. */
static size_t unify_line_ends(char *text, size_t size)
{
	size_t kept = 0;
	for (size_t i = 0; i < size; i++) {
		if (text[i] != '\r')
			text[kept++] = text[i];
		else if (i + 1 == size || text[i + 1] != '\n')
			text[kept++] = '\n';
	}
	text[kept] = '\0';
	return kept;
}

struct error *source_new(struct arena *arena, enum source_kind kind, const char *name, const char *bytes, size_t size,
			 struct source **out)
{
	struct source *source = *out = ARENA_NEW(arena, struct source);
	*source = (struct source){ .kind = kind, .name = arena_strdup(arena, name), .last_field = PROBE_NAME };
	if (size > SOURCE_SIZE_MAX)
		return error_new("the program is larger than the limit of %d MB", SOURCE_SIZE_MAX >> 20);

	AUTO_BUF struct buf utf8 = { 0 };
	size_t mark_size = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	buf_add(&utf8, bytes + mark_size, size - mark_size);
	if (utf16_is_marked(bytes, size))
		TRY(utf16_decode(&utf8));
	char *text = arena_strndup(arena, buf_text(&utf8), utf8.size);
	source->size = unify_line_ends(text, utf8.size);
	source->text = text;
	if (strlen(text) != source->size)
		return error_new("it holds a NUL byte, so it is not a D program");

	char *start = text + strspn(text, " \t");
	if (text_starts_with(start, "#!"))
		memset(start, ' ', strcspn(start, "\n"));
	return NULL;
}

/* Follows `# 12 "file" 1` or `#line 12 "file"`. Returns false if the line is neither. */
static bool follow_marker(const char *line, struct location *location, unsigned *include_depth)
{
	line += strspn(line, " \t");
	if (*line++ != '#')
		return false;
	line += strspn(line, " \t");
	if (text_starts_with(line, "line"))
		line += 4 + strspn(line + 4, " \t");
	if (!isdigit((unsigned char)*line))
		return false;

	char *rest;
	location->line = strtoul(line, &rest, 10);
	if (!text_starts_with(rest, " \""))
		return true;
	location->file = rest + 2;
	location->file_length = strcspn(location->file, "\"\n");
	const char *flags = location->file + location->file_length;
	if (text_starts_with(flags, "\" 1"))
		++*include_depth;
	else if (text_starts_with(flags, "\" 2") && *include_depth)
		--*include_depth;
	return true;
}

struct location span_locate(struct span span)
{
	struct location location = { .line = 1, .column = 1 };
	unsigned include_depth = 0;
	const char *line = span.source->text, *place = line + span.offset;
	for (const char *end; (end = memchr(line, '\n', place - line)); line = end + 1) {
		if (!follow_marker(line, &location, &include_depth))
			location.line++;
	}
	for (; line < place; line++)
		location.column += (*line & 0xc0) != 0x80;
	location.is_included = include_depth > 0;
	if (!location.is_included) {
		location.file = span.source->kind == SOURCE_SPECIFIER ? "<command line>" : span.source->name;
		location.file_length = strlen(location.file);
	}
	return location;
}
