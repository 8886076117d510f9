/*
 * The call graph in a report from macOS's sample(1). Each count includes those under it.
 *
 *	    825 Thread_15758523   DispatchQueue_1: com.apple.main-thread  (serial)
 *	    + 825 start  (in libdyld.dylib) + 1  [0x7fff737cf3d5]
 *	    +   794 main  (in rg) + 41  [0x10384b549]  main.c:12
 *	    +   ! 794 ???  (in rg)  load address 0x103746000 + 0x1f2c  [0x103747f2c]
 */
#include "base/clock.h"
#include "profile/format/indented.h"

#define BRANCH_MARKS " \t+!:|"

static bool is_thread_row(const char *line)
{
	const char *count = skip_blanks(line);
	return is_digit(*count) && text_starts_with(skip_digits(count), " Thread_");
}

static bool detect(const char *head, size_t size)
{
	LINE_SCANNER(scanner, head, size);
	for (char *line; (line = line_scanner_next(&scanner));) {
		if (text_equal(skip_blanks(line), "Call graph:") || is_thread_row(line))
			return true;
	}
	return false;
}

struct sample_reader {
	struct indented_tree tree;
	bool in_graph;
	struct buf name;
};

static void reader_deinit(struct sample_reader *reader)
{
	indented_tree_deinit(&reader->tree);
	buf_deinit(&reader->name);
}

static void read_interval(struct profile *profile, const char *line)
{
	const char *every = find_last(line, " every ");
	char *unit;
	double interval;
	if (!every || !scan_number(every + strlen(" every "), COMMA_GROUPS, &unit, &interval) || interval > 1e9)
		return;
	if (text_starts_with(unit, " millisecond"))
		profile->period_ns = (uint64_t)(interval * NS_PER_MS);
	else if (text_starts_with(unit, " microsecond"))
		profile->period_ns = (uint64_t)(interval * NS_PER_US);
}

static uint32_t parse_frame(struct sample_reader *reader, char *text)
{
	struct frame frame = { .name = text };
	char *addresses = find_last(text, " [0x");
	char *source = addresses ? strchr(addresses, ']') : NULL;
	if (source && (frame.line = cut_line_number(source)))
		frame.file = skip_blanks(source + 1);
	if (addresses)
		cut_text(text, addresses);

	char *module = find_last(text, " (in ");
	char *module_end = module ? strrchr(module, ')') : NULL;
	if (module_end) {
		cut_text(text, module);
		*module_end = '\0';
		module += strlen(" (in ");
		frame.module = text_equal(module, "<unknown binary>") ? NULL : module;
	}
	if (text_equal(text, "???")) {
		const char *offset = frame.module ? strstr(module_end + 1, "+ 0x") : NULL;
		if (offset)
			buf_printf(&reader->name, "%s`%s", frame.module, offset + strlen("+ "));
		frame.name = buf_text(&reader->name);
	}
	return import_frame(reader->tree.import, frame);
}

static bool ends_graph(const char *text)
{
	return text_starts_with(text, "Total number in stack") || text_starts_with(text, "Sort by top of stack") ||
	       text_starts_with(text, "Binary Images:");
}

static struct error *read_line(void *state, char *line)
{
	struct sample_reader *reader = state;
	struct import *import = reader->tree.import;
	char *text = line + strspn(line, BRANCH_MARKS);
	if (text_starts_with(text, "Analysis of sampling"))
		read_interval(import->profile, text);
	bool is_thread = is_thread_row(line);
	reader->in_graph = (reader->in_graph || is_thread) && !ends_graph(text);
	if (text_equal(text, "Call graph:")) {
		reader->in_graph = true;
		return NULL;
	}
	if (!reader->in_graph || !*text || is_shell_prompt(line))
		return NULL;

	struct indented_row row = { .includes_callees = true };
	char *name;
	if (!scan_number(text, COMMA_GROUPS, &name, &row.weight) || !is_blank(*name)) {
		import_complain(import, "a line that is no part of the call graph", line);
		return NULL;
	}
	row.indent = indent_width(line) + (text - skip_blanks(line));
	buf_resize(&reader->name, 0);
	if (is_thread)
		add_words(&reader->name, name);
	row.frame =
		is_thread ? profile_thread(import->profile, reader->name.data) : parse_frame(reader, skip_blanks(name));
	return indented_tree_add(&reader->tree, row);
}

static struct error *read_sample(struct import *import)
{
	AUTO(reader_deinit) struct sample_reader reader = { .tree.import = import };
	TRY(import_each_line(import, read_line, &reader));
	indented_tree_close(&reader.tree, 0);
	return NULL;
}

const struct format format_sample = {
	.name = "sample",
	.title = "a macOS sample report",
	.detect = detect,
	.read = read_sample,
};
