/*
 * The XML that `xctrace export` makes of a time-profile or cpu-profile table. A row is a sample. Each value is spelt
 * out the first time, with an `id`, and after that is only a `ref` to it; definitions nest.
 *
 *	<row><sample-time id="1">57246708</sample-time><thread id="2" fmt="main  0x8480c1 (app, pid: 49)">...</thread>
 *	<weight id="9">1000000</weight><backtrace id="10"><frame id="11" name="parse"><binary ref="4"/>
 *	<source line="7"><path id="12">a.c</path></source></frame><frame ref="8"/></backtrace></row>
 */
#include <expat.h>

#include "profile/format/import.h"

enum {
	DEEPEST_NESTING = 32,
	LONGEST_TEXT = 4096,
	/* Nearly every row defines a time, and only its neighbours share it. Keeping them all would not be streaming.
	 */
	TIMES_KEPT = 1024,
};

enum element {
	ELEMENT_OTHER,
	ELEMENT_ROW,
	ELEMENT_TIME,
	ELEMENT_THREAD,
	ELEMENT_WEIGHT,
	ELEMENT_CYCLES,
	ELEMENT_BACKTRACE,
	ELEMENT_FRAME,
	ELEMENT_BINARY,
	ELEMENT_SOURCE,
	ELEMENT_PATH,
	ELEMENT_CONTENTS,
};

static enum element element_of(const char *name)
{
	static const struct {
		const char *name;
		enum element element;
	} elements[] = {
		{ "frame", ELEMENT_FRAME },	    { "row", ELEMENT_ROW },
		{ "sample-time", ELEMENT_TIME },    { "thread", ELEMENT_THREAD },
		{ "weight", ELEMENT_WEIGHT },	    { "cycle-weight", ELEMENT_CYCLES },
		{ "backtrace", ELEMENT_BACKTRACE }, { "tagged-backtrace", ELEMENT_BACKTRACE },
		{ "binary", ELEMENT_BINARY },	    { "source", ELEMENT_SOURCE },
		{ "path", ELEMENT_PATH },	    { "trace-toc", ELEMENT_CONTENTS },
	};
	for (size_t i = 0; i < ARRAY_LEN(elements); i++) {
		if (text_equal(name, elements[i].name))
			return elements[i].element;
	}
	return ELEMENT_OTHER;
}

struct frame_range {
	uint32_t start;
	uint32_t count;
};

union value {
	uint64_t number;  /* A time, a weight, a thread's node or a frame. */
	const char *text; /* A binary or a path, in the profile's strings. */
	struct frame_range frames;
};

struct open_element {
	enum element element;
	uint64_t id;
	bool is_reference;
	union value value;
};

struct xctrace_reader {
	struct import *import;
	XML_Parser parser;
	struct error *error;
	uint64_t lines_skipped;
	uint64_t bytes_since_tag;

	struct open_element open[DEEPEST_NESTING];
	size_t depth;
	struct buf text;
	struct table definitions; /* A union value, by element and id. */
	uint64_t times[TIMES_KEPT];
	struct index_list frames; /* Those of every backtrace, leaf first. */

	struct frame frame;
	uint32_t thread;
	struct frame_range stack;
	struct profile_sample sample;
};

static void reader_deinit(struct xctrace_reader *reader)
{
	XML_ParserFree(reader->parser);
	buf_deinit(&reader->text);
	table_deinit(&reader->definitions);
	vec_deinit(&reader->frames);
}

static const char *attribute(const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2) {
		if (text_equal(attributes[0], name))
			return attributes[1];
	}
	return NULL;
}

static uint64_t number_in(const char *text)
{
	uint64_t number;
	return text && scan_unsigned(text + strspn(text, " \t\r\n"), &number) ? number : 0;
}

static void define(struct xctrace_reader *reader, const struct open_element *open)
{
	const uint64_t key[] = { open->element, open->id };
	if (open->element == ELEMENT_TIME)
		reader->times[open->id % TIMES_KEPT] = open->value.number;
	else
		table_insert(&reader->definitions, key, sizeof(key), NULL)->number = open->value.number;
}

static struct error *look_up(struct xctrace_reader *reader, struct open_element *open, const char *name)
{
	if (open->element == ELEMENT_TIME) {
		open->value.number = reader->times[open->id % TIMES_KEPT];
		return NULL;
	}
	const uint64_t key[] = { open->element, open->id };
	const struct table_entry *entry = table_find(&reader->definitions, key, sizeof(key));
	if (!entry)
		return import_error(reader->import, "<%s ref=\"%llu\"> refers to nothing before it", name,
				    (unsigned long long)open->id);
	open->value.number = entry->number;
	return NULL;
}

static uint32_t thread_node(struct import *import, const char *description)
{
	if (!description)
		return PROFILE_ROOT;
	AUTO_BUF struct buf name = { 0 };
	add_words(&name, description);
	const char *ids = import->profile->keep & KEEP_THREAD_IDS ? NULL : find_last(buf_text(&name), " 0x");
	uint32_t tid = ids ? strtoull(ids, NULL, 16) : 0;
	if (ids)
		buf_resize(&name, ids - name.data);
	struct frame thread = { .name = buf_text(&name), .kind = FRAME_THREAD, .tid = tid };
	return profile_child(import->profile, PROFILE_ROOT, profile_frame(import->profile, &thread));
}

static struct error *open_definition(struct xctrace_reader *reader, struct open_element *open, const char **attributes)
{
	struct profile *profile = reader->import->profile;
	const char *path = attribute(attributes, "path");
	switch (open->element) {
	case ELEMENT_CONTENTS:
		return error_hint(
			error_new("this is a trace's table of contents, not its samples"),
			"Export with --xpath '/trace-toc/run[@number=\"1\"]/data/table[@schema=\"time-profile\"]' "
			"instead of --toc.");
	case ELEMENT_ROW:
		reader->thread = PROFILE_ROOT;
		reader->stack.count = 0;
		reader->sample = (struct profile_sample){ .weight = profile->unit == UNIT_SAMPLES, .count = 1 };
		break;
	case ELEMENT_THREAD:
		open->value.number = thread_node(reader->import, attribute(attributes, "fmt"));
		break;
	case ELEMENT_BACKTRACE:
		reader->stack.count = 0;
		break;
	case ELEMENT_FRAME:
		reader->frame = (struct frame){ .name = profile_string(profile, attribute(attributes, "name")) };
		break;
	case ELEMENT_BINARY:
		open->value.text = profile_string(profile, path ? path : attribute(attributes, "name"));
		break;
	case ELEMENT_SOURCE:
		reader->frame.line = number_in(attribute(attributes, "line"));
		break;
	default:
		break;
	}
	return NULL;
}

static struct error *open_element(struct xctrace_reader *reader, const char *name, const char **attributes)
{
	if (reader->depth == DEEPEST_NESTING)
		return import_error(reader->import, "elements nest deeper than the limit of %d", DEEPEST_NESTING);
	struct open_element *open = &reader->open[reader->depth++];
	*open = (struct open_element){ .element = element_of(name) };
	buf_resize(&reader->text, 0);
	if (open->element == ELEMENT_OTHER)
		return NULL;
	const char *reference = attribute(attributes, "ref");
	open->is_reference = reference;
	open->id = number_in(reference ? reference : attribute(attributes, "id"));
	return reference ? look_up(reader, open, name) : open_definition(reader, open, attributes);
}

static void complete_definition(struct xctrace_reader *reader, struct open_element *open)
{
	if (open->element == ELEMENT_TIME || open->element == ELEMENT_WEIGHT || open->element == ELEMENT_CYCLES)
		open->value.number = number_in(buf_text(&reader->text));
	else if (open->element == ELEMENT_PATH)
		open->value.text = profile_string(reader->import->profile, buf_text(&reader->text));
	else if (open->element == ELEMENT_FRAME)
		open->value.number = import_frame(reader->import, reader->frame);
	else if (open->element == ELEMENT_BACKTRACE)
		open->value.frames = reader->stack;
	if (open->id)
		define(reader, open);
}

static struct error *add_frame(struct xctrace_reader *reader, uint32_t frame)
{
	struct frame_range *stack = &reader->stack;
	if (!stack->count)
		stack->start = reader->frames.count;
	if (stack->start + stack->count != reader->frames.count)
		return import_error(reader->import, "a frame stands outside any backtrace");
	VEC_PUSH(&reader->frames, frame);
	return import_check_depth(reader->import, ++stack->count);
}

static struct error *add_row(struct xctrace_reader *reader)
{
	for (size_t i = 0; i < reader->stack.count; i++)
		TRY(import_push(reader->import, reader->frames.items[reader->stack.start + i]));
	return import_add_stack(reader->import, reader->thread, LEAF_FIRST, reader->sample);
}

static struct error *close_element(struct xctrace_reader *reader)
{
	struct open_element *open = &reader->open[--reader->depth];
	if (!open->is_reference)
		complete_definition(reader, open);
	switch (open->element) {
	case ELEMENT_ROW:
		return add_row(reader);
	case ELEMENT_FRAME:
		return add_frame(reader, open->value.number);
	case ELEMENT_TIME:
		reader->sample.time_ns = open->value.number;
		break;
	case ELEMENT_THREAD:
		reader->thread = open->value.number;
		break;
	case ELEMENT_WEIGHT:
	case ELEMENT_CYCLES:
		profile_set_unit(reader->import->profile,
				 open->element == ELEMENT_WEIGHT ? UNIT_NANOSECONDS : UNIT_CYCLES, NULL);
		reader->sample.weight = (double)open->value.number;
		break;
	case ELEMENT_BACKTRACE:
		reader->stack = open->value.frames;
		break;
	case ELEMENT_BINARY:
		reader->frame.module = open->value.text;
		break;
	case ELEMENT_PATH:
		reader->frame.file = open->value.text;
		break;
	default:
		break;
	}
	return NULL;
}

static void stop_on(struct xctrace_reader *reader, struct error *error)
{
	reader->bytes_since_tag = 0;
	reader->error = error;
	if (error)
		XML_StopParser(reader->parser, XML_FALSE);
}

static void note_line(struct xctrace_reader *reader)
{
#if XML_MAJOR_VERSION > 2 || XML_MINOR_VERSION >= 9
	reader->import->line_number = reader->lines_skipped + XML_GetCurrentLineNumber64(reader->parser);
#else
	reader->import->line_number = reader->lines_skipped + XML_GetCurrentLineNumber(reader->parser);
#endif
}

static void on_start(void *state, const char *name, const char **attributes)
{
	struct xctrace_reader *reader = state;
	note_line(reader);
	if (!reader->error)
		stop_on(reader, open_element(reader, name, attributes));
}

static void on_end(void *state, UNUSED const char *name)
{
	struct xctrace_reader *reader = state;
	if (!reader->error)
		stop_on(reader, close_element(reader));
}

static void on_text(void *state, const char *text, int size)
{
	struct xctrace_reader *reader = state;
	buf_add(&reader->text, text, MIN((size_t)size, LONGEST_TEXT - reader->text.size));
}

/* Entities are how a small file is made to expand without end. */
static void on_doctype(void *state, UNUSED const char *name, UNUSED const char *system_id, UNUSED const char *public_id,
		       UNUSED int has_subset)
{
	stop_on(state, error_new("the XML has a DOCTYPE, which xctrace never writes"));
}

/* An empty block with no data ends the document. */
static struct error *parse_block(void *state, struct span block)
{
	struct xctrace_reader *reader = state;
	reader->bytes_since_tag += block.size;
	bool parsed = XML_Parse(reader->parser, block.data, block.size, !block.data) == XML_STATUS_OK;
	if (reader->error)
		return TAKE(reader->error);
	note_line(reader);
	if (!parsed && !block.data)
		return import_error(reader->import, "the XML is cut short");
	if (!parsed)
		return import_error(reader->import, "bad XML: %s", XML_ErrorString(XML_GetErrorCode(reader->parser)));
	if (reader->bytes_since_tag > INPUT_LONGEST_LINE)
		return import_error(reader->import, "a tag is longer than the limit of %d MiB",
				    INPUT_LONGEST_LINE >> 20);
	return NULL;
}

static const char *find_root(const char *head)
{
	const char *root = strstr(head, "<trace-query-result");
	return root ? root : strstr(head, "<trace-toc");
}

static bool detect(const char *head, UNUSED size_t size)
{
	return find_root(head);
}

static struct error *read_xctrace(struct import *import)
{
	/* The declaration may name an encoding that the input no longer has, and a title may come before it. */
	AUTO(reader_deinit) struct xctrace_reader reader = { .import = import, .parser = XML_ParserCreate("UTF-8") };
	if (!reader.parser)
		abort(); /* Out of memory. */
	const char *head = import->head.data;
	size_t skip = find_root(head) ? find_root(head) - head : 0;
	reader.lines_skipped = count_newlines(head, skip);

	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader.parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
	TRY(import_each_block(import, skip, parse_block, &reader));
	TRY(parse_block(&reader, (struct span){ 0 }));
	if (!reader.frames.count)
		return error_hint(error_new("the export has no backtraces with frames"),
				  "Export the time-profile or cpu-profile table, with Xcode 14.3 or later.");
	return NULL;
}

const struct format format_xctrace = {
	.name = "xctrace",
	.title = "an xctrace export",
	.detect = detect,
	.read = read_xctrace,
};
