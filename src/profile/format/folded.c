/*
 * Folded stacks: "main;parse;read 12", or with two counts, before and after, for a comparison.
 *
 * The format has no quoting, and names such as f::<[u8; 2]> hold its separator. They are written with a full-width
 * semicolon, which every other tool shows and none splits at, and which is turned back on reading.
 *
 * Nor has it comments that every tool skips, so the mark of an incomplete profile is a stack that weighs nothing.
 */
#include "profile/format/folded.h"

#include "profile/format/import.h"
#include "record/recording.h"

static bool is_remark(const char *line)
{
	return !*line || text_equal(line, "#") || text_starts_with(line, "// ") || is_shell_prompt(line);
}

/* The number that ends at `end`, if a blank and something else come before it; else NULL. */
static char *last_number(char *line, char *end)
{
	char *start = end;
	while (start > line && !is_blank(start[-1]))
		start--;
	char *scanned_to;
	double value;
	bool is_number = start > line && scan_number(start, COMMA_GROUPS, &scanned_to, &value) && scanned_to == end;
	return is_number ? start : NULL;
}

/* How many numbers end the line, up to two. The line has no blanks at either end. */
static int count_numbers(char *line)
{
	char *end = last_number(line, line + strlen(line));
	if (!end)
		return 0;
	while (is_blank(end[-1]))
		end--;
	return last_number(line, end) ? 2 : 1;
}

/* What the head of the input says of the whole. */
struct survey {
	size_t lines[3];      /* By how many numbers they end with. */
	bool has_callers;     /* Some stack has two frames. */
	bool has_columns;     /* Some line has two tabs or a percentage, as a table of anything might. */
	uint64_t title_lines; /* Text before a blank line and the first real stack: it may end in a year. */
};

static struct survey survey_head(const char *head, size_t size)
{
	struct survey survey = { 0 };
	size_t above_gap[ARRAY_LEN(survey.lines)] = { 0 };
	uint64_t gap = 0;
	bool has_prose = false;
	LINE_SCANNER(scanner, head, size);
	char *line;
	for (uint64_t number = 1; (line = line_scanner_next(&scanner)); number++) {
		line = skip_blanks(line);
		if (!*line && has_prose && !survey.has_callers && !gap) {
			gap = number;
			memcpy(above_gap, survey.lines, sizeof(above_gap));
		}
		if (is_remark(line))
			continue;
		int numbers = count_numbers(line);
		survey.lines[numbers]++;
		survey.has_callers |= numbers && strchr(line, ';');
		survey.has_columns |= strchr(line, '\t') != strrchr(line, '\t') || strchr(line, '%');
		has_prose |= strchr(line, ' ') != strrchr(line, ' ');
	}
	if (survey.has_callers) {
		survey.title_lines = gap;
		survey.lines[1] -= above_gap[1];
		survey.lines[2] -= above_gap[2];
	}
	return survey;
}

static bool detect(const char *head, size_t size)
{
	struct survey survey = survey_head(head, size);
	size_t good = survey.lines[1] + survey.lines[2];
	/* A line past the limit is cut short of its count. It is taken up, to be refused for its length. */
	if (size > INPUT_LONGEST_LINE && strchr(head, ';'))
		return true;
	return survey.has_callers ? 10 * good >= survey.lines[0]
				  : good > survey.lines[0] && !survey.has_columns && strlen(head) == size;
}

struct folded_reader {
	struct import *import;
	uint64_t title_lines;
	struct table frames; /* By their text. */
	struct buf name;
};

static void reader_deinit(struct folded_reader *reader)
{
	table_deinit(&reader->frames);
	buf_deinit(&reader->name);
}

static uint32_t parse_frame(struct folded_reader *reader, const char *text)
{
	struct buf *name = &reader->name;
	buf_resize(name, 0);
	for (const char *wide; (wide = strstr(text, WIDE_SEMICOLON)); text = wide + strlen(WIDE_SEMICOLON))
		buf_printf(name, "%.*s;", (int)(wide - text), text);
	buf_puts(name, text);

	struct frame frame = { .name = buf_text(name) };
	for (enum frame_kind kind = FRAME_INLINED; kind <= FRAME_WAKER && !frame.kind; kind++) {
		if (text_ends_with(frame.name, frame_suffix(kind))) {
			buf_resize(name, name->size - strlen(frame_suffix(kind)));
			frame.kind = kind;
		}
	}
	return import_frame(reader->import, frame);
}

/* The semicolon or NUL that ends a frame. Other tools leave the "; " of a Rust array type as it is. */
static char *frame_end(char *text)
{
	int open_brackets = 0;
	for (char *end;; text = end + 1) {
		end = text + strcspn(text, ";");
		if (!end[0] || end[1] != ' ')
			return end;
		for (; text < end; text++)
			open_brackets += (*text == '[') - (*text == ']');
		if (open_brackets <= 0)
			return end;
	}
}

static struct error *read_stack(struct folded_reader *reader, char *text, uint32_t *node)
{
	for (bool more = true; more;) {
		char *end = frame_end(text);
		more = *end;
		char *name = skip_blanks(text);
		size_t length = cut_text(name, end) - name;
		text = end + 1;
		if (!length)
			continue;
		struct table_entry *entry = table_insert(&reader->frames, name, length, NULL);
		if (!entry->number)
			entry->number = parse_frame(reader, name);
		TRY(import_push(reader->import, entry->number));
	}
	return import_pop_stack(reader->import, PROFILE_ROOT, ROOT_FIRST, node);
}

/* Removes the number that ends the line. */
static struct error *cut_number(struct import *import, char *line, double *value)
{
	char *end;
	char *number = last_number(line, line + strlen(line));
	if (scan_number(number, import->options->comma, &end, value) == NUMBER_AMBIGUOUS)
		return import_ambiguous_number(import, number);
	cut_text(line, number);
	return NULL;
}

static struct error *read_line(void *state, char *line)
{
	struct folded_reader *reader = state;
	struct import *import = reader->import;
	struct profile *profile = import->profile;
	line = skip_blanks(line);
	if (is_remark(line))
		return NULL;
	if (import->line_number <= reader->title_lines) {
		import_complain(import, "a title", line);
		return NULL;
	}
	if (count_numbers(line) < 1 + profile->is_diff) {
		import_complain(import, profile->is_diff ? "a line without two counts" : "a line without a count",
				line);
		return NULL;
	}
	double after = 0;
	double before = 0;
	uint32_t node = PROFILE_ROOT;
	TRY(cut_number(import, line, &after));
	if (profile->is_diff)
		TRY(cut_number(import, line, &before));
	if (!after && !before && text_starts_with(line, INCOMPLETE_MARK)) {
		profile_add_losses(profile, line + strlen(INCOMPLETE_MARK));
		return NULL;
	}
	TRY(read_stack(reader, line, &node));
	if (node == PROFILE_ROOT)
		node = profile_child(profile, node, import_frame(import, (struct frame){ .name = PROFILE_NO_STACK }));
	import_add(import, node, import_amount(import, after));
	profile->nodes.items[node].before += before * import->scale;
	return NULL;
}

static struct error *read_folded(struct import *import)
{
	struct survey survey = survey_head(import->head.data, import->head.size);
	AUTO(reader_deinit) struct folded_reader reader = { .import = import, .title_lines = survey.title_lines };
	/* A name may end in a number too, so one line with two does not make a comparison. */
	unsigned counts = import->options->counts;
	import->profile->is_diff = counts ? counts == 2 : survey.lines[2] > survey.lines[1];
	if (!counts && import->profile->is_diff)
		notice(import->options->notices, NOTICE_INFO,
		       "%s: lines end in two numbers, read as before and after; if the first is part of a name, add "
		       "--counts 1",
		       import->name);
	import_assume_unit(import);
	return import_each_line(import, read_line, &reader);
}

const struct format format_folded = {
	.name = "folded",
	.title = "folded stacks",
	.endings = { ".folded", ".collapsed", ".txt" },
	.detect = detect,
	.read = read_folded,
	.write = folded_write,
	.shows_order = true,
	.shows_diffs = true,
};
