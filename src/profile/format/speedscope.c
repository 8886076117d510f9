/*
 * Reading speedscope's JSON: shared frames, and profiles that are either lists of samples and their weights, or events
 * that open and close frames.
 *
 * Members come in any order, so the frames, and a profile's name and unit, may follow the samples. The stacks therefore
 * go into a draft tree, whose first level is the profile's index and whose other "frames" are speedscope's indices.
 * The real tree is made from it at the end.
 */
#include "profile/format/speedscope.h"

#include <yajl/yajl_parse.h>

#include "profile/format/import.h"

enum { DEEPEST_NESTING = 64, LONGEST_KEY = 15, LONGEST_NUMBER = 63 };

/* Where in the document the parser is. */
enum place {
	ELSEWHERE,
	OUTSIDE,
	IN_FILE,
	IN_SHARED,
	IN_FRAMES,
	IN_FRAME,
	IN_PROFILES,
	IN_PROFILE,
	IN_SAMPLES,
	IN_SAMPLE,
	IN_WEIGHTS,
	IN_EVENTS,
	IN_EVENT,
};

static const struct {
	enum place from;
	enum place to;
	const char *key; /* Empty for an item of an array. */
} ways_in[] = {
	{ IN_SAMPLES, IN_SAMPLE, "" },	       { IN_EVENTS, IN_EVENT, "" },
	{ IN_FRAMES, IN_FRAME, "" },	       { OUTSIDE, IN_FILE, "" },
	{ IN_FILE, IN_SHARED, "shared" },      { IN_SHARED, IN_FRAMES, "frames" },
	{ IN_FILE, IN_PROFILES, "profiles" },  { IN_PROFILES, IN_PROFILE, "" },
	{ IN_PROFILE, IN_SAMPLES, "samples" }, { IN_PROFILE, IN_WEIGHTS, "weights" },
	{ IN_PROFILE, IN_EVENTS, "events" },
};

struct listed_profile {
	const char *name;
	const char *unit;
	const char *unit_name;
};

struct event {
	bool opens;
	double at;
	double frame;
};

struct speedscope_reader {
	struct import *import;
	yajl_handle parser;
	struct error *error;
	size_t size;
	size_t newlines;

	enum place places[DEEPEST_NESTING];
	size_t depth;
	char key[LONGEST_KEY + 1];

	struct arena arena;
	VEC(struct frame) frames;
	VEC(struct listed_profile) profiles;
	struct profile draft;

	/* Of the profile being read. */
	uint32_t root;
	struct index_list samples; /* Nodes. */
	VEC(double) weights;
	struct event event;
	uint32_t open_node;
	size_t open_depth;
	double now;
};

static void reader_deinit(struct speedscope_reader *reader)
{
	yajl_free(reader->parser);
	arena_deinit(&reader->arena);
	vec_deinit(&reader->frames);
	vec_deinit(&reader->profiles);
	profile_deinit(&reader->draft);
	vec_deinit(&reader->samples);
	vec_deinit(&reader->weights);
}

static enum place place(const struct speedscope_reader *reader)
{
	return reader->depth ? reader->places[reader->depth - 1] : OUTSIDE;
}

static bool key_is(const struct speedscope_reader *reader, const char *key)
{
	return text_equal(reader->key, key);
}

/* Turns an error into what yajl wants from a callback. */
static int carry_on(struct speedscope_reader *reader, struct error *error)
{
	reader->error = error;
	return !error;
}

static struct error *descend(struct speedscope_reader *reader, double frame)
{
	if (!(frame >= 0 && frame < UINT32_MAX))
		return error_new("%g is not the index of a frame", frame);
	reader->open_node = profile_child(&reader->draft, reader->open_node, (uint32_t)frame);
	TRY(import_check_nodes(&reader->draft));
	return import_check_depth(reader->import, ++reader->open_depth);
}

/* With no frame open, the time is idle, which speedscope does not count either. */
static void add_to_draft(struct speedscope_reader *reader, uint32_t node, double weight)
{
	if (node != reader->root && weight > 0)
		profile_add(&reader->draft, node, &(struct profile_sample){ .weight = weight });
}

static struct error *end_event(struct speedscope_reader *reader)
{
	const struct event *event = &reader->event;
	if (reader->open_depth && event->at < reader->now)
		return error_new("an event at %g follows one at %g", event->at, reader->now);
	add_to_draft(reader, reader->open_node, event->at - reader->now);
	reader->now = event->at;
	if (event->opens)
		return descend(reader, event->frame);
	const struct profile_node *open = &reader->draft.nodes.items[reader->open_node];
	if (!reader->open_depth || open->frame != event->frame)
		return error_new("the event at %g closes frame %g, which is not the open one", event->at, event->frame);
	reader->open_node = open->parent;
	reader->open_depth--;
	return NULL;
}

static struct error *end_profile(struct speedscope_reader *reader)
{
	if (reader->samples.count != reader->weights.count)
		return error_new("a profile has %zu samples and %zu weights", reader->samples.count,
				 reader->weights.count);
	for (size_t i = 0; i < reader->samples.count; i++)
		add_to_draft(reader, reader->samples.items[i], reader->weights.items[i]);
	reader->samples.count = reader->weights.count = 0;
	return NULL;
}

static int on_open(void *state)
{
	struct speedscope_reader *reader = state;
	if (reader->depth == DEEPEST_NESTING)
		return carry_on(reader, error_new("the JSON nests deeper than the limit of %d", DEEPEST_NESTING));
	enum place next = ELSEWHERE;
	for (size_t i = 0; next == ELSEWHERE && i < ARRAY_LEN(ways_in); i++) {
		if (ways_in[i].from == place(reader) && key_is(reader, ways_in[i].key))
			next = ways_in[i].to;
	}
	reader->places[reader->depth++] = next;
	reader->key[0] = '\0';

	if (next == IN_FRAME)
		VEC_PUSH(&reader->frames, { 0 });
	if (next == IN_EVENT)
		reader->event = (struct event){ .frame = -1 };
	if (next == IN_PROFILE) {
		reader->root = profile_child(&reader->draft, PROFILE_ROOT, reader->profiles.count);
		VEC_PUSH(&reader->profiles, { .name = "", .unit = "none", .unit_name = "samples" });
	}
	if (next == IN_PROFILE || next == IN_SAMPLE) {
		reader->open_node = reader->root;
		reader->open_depth = 0;
	}
	return true;
}

static int on_close(void *state)
{
	struct speedscope_reader *reader = state;
	enum place left = reader->places[--reader->depth];
	reader->key[0] = '\0';
	if (left == IN_SAMPLE)
		VEC_PUSH(&reader->samples, reader->open_node);
	return carry_on(reader, left == IN_EVENT ? end_event(reader) : left == IN_PROFILE ? end_profile(reader) : NULL);
}

static int on_key(void *state, const unsigned char *text, size_t size)
{
	struct speedscope_reader *reader = state;
	size = MIN(size, LONGEST_KEY);
	memcpy(reader->key, text, size);
	reader->key[size] = '\0';
	return true;
}

static int on_number(void *state, const char *text, size_t size)
{
	struct speedscope_reader *reader = state;
	char digits[LONGEST_NUMBER + 1] = "";
	double number = size <= LONGEST_NUMBER ? strtod(memcpy(digits, text, size), NULL) : LARGEST_NUMBER;
	enum place here = place(reader);
	bool is_amount = here == IN_WEIGHTS || (here == IN_EVENT && key_is(reader, "at"));
	if (is_amount && !(number < LARGEST_NUMBER && number >= (here == IN_WEIGHTS ? 0 : -LARGEST_NUMBER)))
		return carry_on(reader, error_new("%g cannot be a weight or a time", number));

	if (here == IN_SAMPLE)
		return carry_on(reader, descend(reader, number));
	if (here == IN_WEIGHTS)
		VEC_PUSH(&reader->weights, number);
	else if (is_amount)
		reader->event.at = number;
	else if (here == IN_EVENT && key_is(reader, "frame"))
		reader->event.frame = number;
	else if (here == IN_FRAME && key_is(reader, "line") && number > 0 && number < UINT32_MAX)
		VEC_LAST(&reader->frames)->line = (uint32_t)number;
	return true;
}

static void set_frame_member(struct speedscope_reader *reader, const char *value)
{
	struct frame *frame = VEC_LAST(&reader->frames);
	if (key_is(reader, "name"))
		frame->name = value;
	else if (key_is(reader, "file"))
		frame->file = value;
	for (enum frame_kind kind = FRAME_USER; key_is(reader, "kind") && kind <= FRAME_THREAD; kind++) {
		if (text_equal(value, speedscope_kind_name(kind)))
			frame->kind = kind;
	}
}

static void set_profile_member(struct speedscope_reader *reader, const char *value)
{
	struct listed_profile *profile = VEC_LAST(&reader->profiles);
	if (key_is(reader, "name"))
		profile->name = value;
	else if (key_is(reader, "unit"))
		profile->unit = value;
	else if (key_is(reader, "unitName"))
		profile->unit_name = value;
}

static int on_string(void *state, const unsigned char *text, size_t size)
{
	struct speedscope_reader *reader = state;
	if (place(reader) == IN_EVENT && key_is(reader, "type"))
		reader->event.opens = size == 1 && text[0] == 'O';
	else if (place(reader) == IN_FRAME)
		set_frame_member(reader, arena_strndup(&reader->arena, (const char *)text, size));
	else if (place(reader) == IN_PROFILE)
		set_profile_member(reader, arena_strndup(&reader->arena, (const char *)text, size));
	return true;
}

static struct error *check_status(struct speedscope_reader *reader, yajl_status status)
{
	if (status == yajl_status_ok || reader->error)
		return TAKE(reader->error);
	unsigned char *reason = yajl_get_error(reader->parser, false, NULL, 0);
	struct error *error = error_new("bad JSON: %.*s", (int)strcspn((char *)reason, "\n"), reason);
	yajl_free_error(reader->parser, reason);
	return error;
}

static struct error *parse_block(void *state, struct span block)
{
	struct speedscope_reader *reader = state;
	TRY(import_check_whole(reader->size += block.size));
	struct error *error = check_status(reader, yajl_parse(reader->parser, (unsigned char *)block.data, block.size));
	size_t parsed = error ? yajl_get_bytes_consumed(reader->parser) : block.size;
	reader->newlines += count_newlines(block.data, MIN(parsed, block.size));
	return error_wrap(error, "line %zu", reader->newlines + 1);
}

/* Where a draft node's samples go, and what their weights are multiplied by: 0 if they are left out. */
struct placement {
	uint32_t node;
	double scale;
};

static struct placement place_profile(struct speedscope_reader *reader, const struct listed_profile *listed)
{
	struct import *import = reader->import;
	struct profile *profile = import->profile;
	struct placement placement = { PROFILE_ROOT };
	enum weight_unit old_unit = profile->unit;
	const char *old_name = profile->unit_name;
	placement.scale =
		profile_name_unit(profile, text_equal(listed->unit, "none") ? listed->unit_name : listed->unit);
	if (!import_choose(import, profile->unit_name)) {
		profile_set_unit(profile, old_unit, old_name);
		return (struct placement){ 0 };
	}
	/* Several profiles are usually one for each thread. */
	if (reader->profiles.count > 1 && *listed->name)
		placement.node = profile_child(profile, PROFILE_ROOT, profile_thread(profile, listed->name));
	return placement;
}

static void add_weight_at(struct import *import, struct placement placement, double weight)
{
	if (placement.scale > 0 && weight > 0)
		import_add(import, placement.node, import_amount(import, weight * placement.scale));
}

static struct error *build_profile(struct speedscope_reader *reader)
{
	struct import *import = reader->import;
	const struct profile *draft = &reader->draft;
	AUTO_VEC struct index_list frames = { 0 };
	VEC_FOR (frame, &reader->frames)
		VEC_PUSH(&frames, frame->kind == FRAME_THREAD ? profile_frame(import->profile, frame)
							      : import_frame(import, *frame));

	AUTO_FREE struct placement *placements = xcalloc(draft->nodes.count, sizeof(*placements));
	for (size_t i = 1; i < draft->nodes.count; i++) {
		const struct profile_node *node = &draft->nodes.items[i];
		struct placement above = placements[node->parent];
		if (node->parent == PROFILE_ROOT)
			placements[i] = place_profile(reader, &reader->profiles.items[node->frame]);
		else if (node->frame >= frames.count)
			return error_new("a stack has frame %u, and there are only %zu frames", node->frame,
					 frames.count);
		else if (above.scale > 0)
			placements[i] = (struct placement){
				profile_child(import->profile, above.node, frames.items[node->frame]), above.scale
			};
		if (!draft->order.count)
			add_weight_at(import, placements[i], node->weight);
	}
	VEC_FOR (run, &draft->order)
		add_weight_at(import, placements[run->node], run->weight);
	return NULL;
}

/* The brace that starts the document, below any title; or NULL. */
static const char *find_document(const char *head)
{
	for (const char *line = head; line; line = strchr(line, '\n')) {
		line += strspn(line, " \t\r\n");
		if (line[0] == '{' && line[1 + strspn(line + 1, " \t\r\n")] == '"')
			return line;
	}
	return NULL;
}

static bool detect(const char *head, UNUSED size_t size)
{
	const char *document = find_document(head);
	return document && (strstr(document, "speedscope.app") || strstr(document, "\"shared\"") ||
			    (strstr(document, "\"profiles\"") &&
			     (strstr(document, "\"samples\"") || strstr(document, "\"events\""))));
}

static struct error *read_speedscope(struct import *import)
{
	static const yajl_callbacks callbacks = {
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_open,
		.yajl_map_key = on_key,
		.yajl_end_map = on_close,
		.yajl_start_array = on_open,
		.yajl_end_array = on_close,
	};
	AUTO(reader_deinit) struct speedscope_reader reader = { .import = import };
	reader.parser = yajl_alloc(&callbacks, NULL, &reader);
	yajl_config(reader.parser, yajl_dont_validate_strings, true);
	profile_init(&reader.draft, import->profile->keep & KEEP_ORDER);

	const char *document = find_document(import->head.data);
	size_t skip = document ? document - import->head.data : 0;
	reader.newlines = count_newlines(import->head.data, skip);
	TRY(import_each_block(import, skip, parse_block, &reader));
	TRY(check_status(&reader, yajl_complete_parse(reader.parser)));
	return build_profile(&reader);
}

const struct format format_speedscope = {
	.name = "speedscope",
	.title = "speedscope JSON",
	.endings = { ".speedscope.json", ".speedscope", ".json" },
	.detect = detect,
	.read = read_speedscope,
	.write = speedscope_write,
	.shows_order = true,
};
