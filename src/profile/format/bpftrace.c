/*
 * bpftrace's maps that have stacks among their keys, such as @[kstack, ustack, comm] = count():
 *
 *	@[
 *	    vfs_write+194
 *	    entry_SYSCALL_64_after_hwframe+118
 *	,
 *	    main+12
 *	, server]: 31
 */
#include "profile/format/keyed.h"
#include "profile/format/perf_line.h"

/* The bracket that follows the map's name, if the line starts a row. */
static char *find_opening(const char *text)
{
	if (*text++ != '@')
		return NULL;
	while (is_digit(*text) || *text == '_' || ((*text | 0x20) >= 'a' && (*text | 0x20) <= 'z'))
		text++;
	return *text == '[' ? (char *)text : NULL;
}

/* The bracket that comes before the value, if the line ends a row. */
static char *find_closing(const char *text)
{
	return text_ends_with(text, "]:") ? strrchr(text, ']') : find_last(text, "]: ");
}

/* The name of the first map that has a stack, to be freed; or NULL. */
static char *first_stack_map(const char *head, size_t size)
{
	LINE_SCANNER(scanner, head, size);
	for (char *line; (line = line_scanner_next(&scanner));) {
		line = skip_blanks(line);
		char *opening = find_opening(line);
		if (opening && (!opening[1] || text_ends_with(opening, ",")))
			return xstrndup(line, opening - line);
	}
	return NULL;
}

static bool detect(const char *head, size_t size)
{
	AUTO_FREE char *map = first_stack_map(head, size);
	return map || (text_starts_with(head, "Attach") && strstr(head, " probe"));
}

struct bpftrace_reader {
	struct keyed_row row;
	char *first_map;
	uint64_t row_line; /* 0 between rows. */
	bool is_chosen;
};

static void reader_deinit(struct bpftrace_reader *reader)
{
	keyed_row_deinit(&reader->row);
	free(reader->first_map);
}

/* Every whole kernel stack starts at one of these. */
static bool is_kernel_entry(const char *name)
{
	static const char *const starts[] = {
		"0xffff",
		"entry_SYS",
		"do_syscall_64",
		"ret_from_fork",
		"asm_exc_",
		"asm_sysvec_",
		"asm_common_interrupt",
		"secondary_startup_64",
		"common_startup_64",
		"cpu_startup_entry",
		"el0t_",
		"el1h_",
	};
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		if (text_starts_with(name, starts[i]))
			return true;
	}
	return false;
}

/* SYMBOL+OFFSET, perhaps with "[inlined] " before and "@FILE:LINE" after; or a line like perf's. */
static struct error *read_frame(struct keyed_row *row, char *text)
{
	struct frame frame = { .name = text };
	if (perf_is_frame(text) && *skip_word(text)) {
		frame = perf_parse_frame(text);
	} else {
		if (text_starts_with(text, "[inlined] "))
			frame = (struct frame){ .name = text += strlen("[inlined] "), .kind = FRAME_INLINED };
		char *at_sign = strrchr(text, '@');
		if (at_sign && (frame.line = cut_line_number(at_sign))) {
			*at_sign = '\0';
			frame.file = at_sign + 1;
		}
		cut_offset(text);
	}
	return keyed_row_add_frame(row, frame,
				   frame.kind == FRAME_KERNEL || (frame.name && is_kernel_entry(frame.name)));
}

static void abandon_row(struct bpftrace_reader *reader)
{
	if (reader->row_line && reader->is_chosen)
		import_complain_at(reader->row.import, reader->row_line, "a stack", "it has no count");
	reader->row_line = 0;
	keyed_row_clear(&reader->row);
}

static void start_row(struct bpftrace_reader *reader, const char *map, bool has_stack)
{
	struct import *import = reader->row.import;
	abandon_row(reader);
	reader->row_line = import->line_number;
	/* A row on one line belongs to a map of other things, unless it is the map's row for an empty stack. */
	const char *wanted = import->options->event ? import->options->event : reader->first_map;
	reader->is_chosen = (has_stack || (wanted && text_equal(map, wanted))) && import_choose(import, map);
}

/* Plain keys between commas, and perhaps the end of the row. */
static struct error *read_keys(struct bpftrace_reader *reader, char *text)
{
	struct keyed_row *row = &reader->row;
	char *closing = find_closing(text);
	if (closing)
		*closing = '\0';
	keyed_row_end_stack(row);
	for (char *key; (key = strsep(&text, ","));)
		add_words(&row->keys, key);
	if (!closing)
		return NULL;

	const char *value_text = skip_blanks(closing + 2);
	double value;
	reader->row_line = 0;
	if (reader->is_chosen && !*value_text)
		return import_error(row->import,
				    "a histogram has no one value to draw; aggregate with count() or sum(), "
				    "or choose another map with --event");
	if (reader->is_chosen && keyed_scan_value(value_text, &value))
		return keyed_row_finish(row, value);
	if (reader->is_chosen)
		import_complain(row->import, "a stack whose value is not a count", value_text);
	keyed_row_clear(row);
	return NULL;
}

static bool is_known_chatter(const char *text)
{
	return !*text || text[0] == '@' || text_starts_with(text, "Attach") || text_equal(text, "^C") ||
	       is_shell_prompt(text) || (text_ends_with(text, "|") && strstr(text, " |"));
}

static struct error *read_line(void *state, char *line)
{
	struct bpftrace_reader *reader = state;
	char *text = skip_blanks(line);
	char *opening = find_opening(text);
	if (opening) {
		*opening = '\0';
		start_row(reader, text, !find_closing(opening + 1));
		return read_keys(reader, opening + 1);
	}
	if (!reader->row_line) {
		if (!is_known_chatter(text))
			import_complain(reader->row.import, "a line that is no part of a stack", text);
		return NULL;
	}
	if (text[0] == ',' || text[0] == ']')
		return read_keys(reader, text);
	return *text && reader->is_chosen ? read_frame(&reader->row, text) : NULL;
}

static struct error *read_bpftrace(struct import *import)
{
	AUTO(reader_deinit) struct bpftrace_reader reader = { .row.import = import };
	reader.first_map = first_stack_map(import->head.data, import->head.size);
	import_assume_unit(import);
	TRY(import_each_line(import, read_line, &reader));
	abandon_row(&reader);
	return NULL;
}

const struct format format_bpftrace = {
	.name = "bpftrace",
	.title = "bpftrace stacks",
	.detect = detect,
	.read = read_bpftrace,
};
