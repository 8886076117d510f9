/*
 * DTrace's aggregations of stacks, such as @[execname, stack(), ustack()] = count(). Each row has its plain keys a
 * little indented, its stacks from the leaf and deeply indented, with a blank line between two of them, and its value.
 * Stacks that the ustack() action printed have no value, and count once each.
 */
#include "profile/format/keyed.h"

/* Frames are indented by 14 and keys by 2. A frame without a module, as jstack() gives, is known only by that. */
enum { LEAST_FRAME_INDENT = 8 };

static bool is_address(const char *text)
{
	return text_starts_with(text, "0x") && is_hex_digit(text[2]) && !*skip_hex_digits(text + 2);
}

static bool is_plain_frame(const char *text)
{
	const char *tick = strchr(text, '`');
	return (tick && tick[1] && tick > text && !is_blank(tick[-1])) || is_address(text);
}

/* Integer keys are padded on the left, so they can be indented as deeply as a frame. */
static bool starts_with_integer(const char *text)
{
	text += *text == '-';
	return is_digit(*text) && is_blank(*skip_digits(text));
}

static bool is_column_heading(const char *text)
{
	return text_starts_with(text, "CPU") && strstr(text, "FUNCTION:NAME");
}

/* CPU ID FUNCTION:NAME, which comes before whatever a clause prints. */
static bool is_probe_line(const char *text)
{
	for (int numbers = 0; numbers < 2; numbers++) {
		if (!is_digit(*text) || !is_blank(*skip_digits(text)))
			return false;
		text = skip_blanks(skip_digits(text));
	}
	return memchr(text, ':', skip_word(text) - text);
}

static bool is_tool_message(const char *text)
{
	return text_starts_with(text, "dtrace: ") || text_starts_with(text, "dowse: ") || text_equal(text, "^C");
}

static bool detect(const char *head, size_t size)
{
	bool has_frame = false;
	LINE_SCANNER(scanner, head, size);
	for (char *line; (line = line_scanner_next(&scanner));) {
		char *text = skip_blanks(line);
		double value;
		/* Folded text made from DTrace's has such frames too, but on one line and with a count. */
		char *last_space = strrchr(text, ' ');
		bool is_frame = is_plain_frame(text) && !(last_space && keyed_scan_value(last_space + 1, &value));
		if (is_column_heading(text) || (is_frame && text > line) ||
		    (has_frame && keyed_scan_value(text, &value)))
			return true;
		has_frame |= is_frame;
	}
	return false;
}

/* Some ways of copying text put a blank line after every line. */
static bool is_double_spaced(const struct buf *head)
{
	bool after_frame = false;
	LINE_SCANNER(scanner, head->data, head->size);
	for (char *line; (line = line_scanner_next(&scanner)); after_frame = is_plain_frame(skip_blanks(line))) {
		if (after_frame && *line)
			return false;
	}
	return true;
}

struct dtrace_reader {
	struct keyed_row row;
	uint64_t row_line;
	bool has_values;
	bool is_double_spaced;
	size_t blank_lines; /* In a row. */
	/* A number that starts a row is a key if a stack follows at once, and else the value of an empty stack. */
	bool has_lone_number;
	double lone_number;
};

static void reader_deinit(struct dtrace_reader *reader)
{
	keyed_row_deinit(&reader->row);
}

static bool is_kernel_module(const char *module)
{
	static const char *const kernels[] = { "unix", "genunix", "kernel", "mach_kernel", "vmlinux" };
	for (size_t i = 0; i < ARRAY_LEN(kernels); i++) {
		if (text_equal(module, kernels[i]))
			return true;
	}
	return text_starts_with(module, "kernel.release") || text_starts_with(module, "kernel.development");
}

static struct error *read_frame(struct dtrace_reader *reader, char *text)
{
	struct frame frame = { .name = text };
	if (text_ends_with(text, " (inlined)") || text_ends_with(text, " [inlined]")) {
		cut_text(text, strrchr(text, ' '));
		frame.kind = FRAME_INLINED;
	}
	char *tick = strchr(text, '`');
	AUTO_FREE char *module = tick ? xstrndup(text, tick - text) : NULL;
	frame.module = module;
	/* An address means nothing without its module. */
	if (tick && !is_address(tick + 1))
		frame.name = tick + 1;
	cut_offset(text);
	return keyed_row_add_frame(&reader->row, frame, module && is_kernel_module(module));
}

static struct error *finish_row(struct dtrace_reader *reader, double value)
{
	reader->has_values = true;
	return keyed_row_finish(&reader->row, value);
}

/* Something that cannot belong to the row has come before its value. */
static struct error *abandon_row(struct dtrace_reader *reader)
{
	struct keyed_row *row = &reader->row;
	if (keyed_row_depth(row) && !reader->has_values)
		return keyed_row_finish(row, 1);
	if (keyed_row_depth(row))
		import_complain_at(row->import, reader->row_line, "a stack", "it has no count");
	else if (row->keys.size)
		import_complain_at(row->import, reader->row_line, "a line with no stack", row->keys.data);
	keyed_row_clear(row);
	return NULL;
}

static struct error *settle_lone_number(struct dtrace_reader *reader, bool is_key)
{
	if (!reader->has_lone_number)
		return NULL;
	reader->has_lone_number = false;
	if (!is_key)
		return finish_row(reader, reader->lone_number);
	add_weight(&reader->row.keys, reader->lone_number);
	return NULL;
}

/* Keys that follow a stack share their line with the value. */
static struct error *read_keys(struct dtrace_reader *reader, char *text)
{
	struct keyed_row *row = &reader->row;
	char *last_space = strrchr(text, ' ');
	double value;
	bool ends_row = keyed_row_depth(row) && last_space && keyed_scan_value(last_space + 1, &value);
	if (ends_row)
		cut_text(text, last_space);
	if (!keyed_row_depth(row)) {
		TRY(abandon_row(reader));
		reader->row_line = row->import->line_number;
	}
	keyed_row_end_stack(row);
	add_words(&row->keys, text);
	return ends_row ? finish_row(reader, value) : NULL;
}

static struct error *read_value(struct dtrace_reader *reader, double value)
{
	if (keyed_row_depth(&reader->row) || reader->row.keys.size)
		return finish_row(reader, value);
	reader->has_lone_number = true;
	reader->lone_number = value;
	return NULL;
}

static struct error *read_line(void *state, char *line)
{
	struct dtrace_reader *reader = state;
	struct keyed_row *row = &reader->row;
	char *text = skip_blanks(line);
	double value;
	reader->blank_lines = *text ? 0 : reader->blank_lines + 1;
	if (!*text && reader->blank_lines == reader->is_double_spaced)
		return NULL;
	TRY(settle_lone_number(reader, is_plain_frame(text)));
	if (!*text) {
		keyed_row_end_stack(row);
		return NULL;
	}
	if (!keyed_row_depth(row) && !row->keys.size)
		reader->row_line = row->import->line_number;

	if (is_tool_message(line) || is_column_heading(text) || is_shell_prompt(line))
		return NULL;
	if (keyed_scan_value(text, &value))
		return read_value(reader, value);
	if (text[0] == '-' && keyed_scan_value(text + 1, &value)) {
		import_complain(row->import, "a stack with a negative value", text);
		keyed_row_clear(row);
		return NULL;
	}
	if (is_probe_line(text))
		return abandon_row(reader);
	if (text_starts_with(text, "value ") && strstr(text, "- Distribution -"))
		return import_error(row->import,
				    "a histogram has no one value to draw; aggregate with count() or sum()");
	if (is_plain_frame(text) || (indent_width(line) >= LEAST_FRAME_INDENT && !starts_with_integer(text)))
		return read_frame(reader, text);
	if (text > line)
		return read_keys(reader, text);
	import_complain(row->import, "a line that is no part of a stack", line);
	return NULL;
}

static struct error *read_dtrace(struct import *import)
{
	AUTO(reader_deinit) struct dtrace_reader reader = { .row.import = import };
	reader.is_double_spaced = is_double_spaced(&import->head);
	import_assume_unit(import);
	TRY(import_each_line(import, read_line, &reader));
	TRY(settle_lone_number(&reader, false));
	return abandon_row(&reader);
}

const struct format format_dtrace = {
	.name = "dtrace",
	.title = "DTrace stacks",
	.detect = detect,
	.read = read_dtrace,
};
