/*
 * Reading speedscope's JSON: shared frames, and profiles that are either lists of samples and their weights, or events
 * that open and close frames.
 */
#include "profile/format/speedscope.h"

#include <math.h>

#include "base/json.h"
#include "profile/format/import.h"

struct speedscope_reader {
	struct import *import;
	struct index_list frames; /* Ours, by speedscope's index. */
	uint32_t root;		  /* Of the profile being read. */
};

static void read_frames(struct speedscope_reader *reader, const json_t *shared)
{
	const json_t *listed;
	for (size_t i = 0; (listed = json_item(shared, "frames", i)); i++) {
		double line = json_number_value(json_object_get(listed, "line"));
		struct frame frame = { .name = json_text(listed, "name", ""),
				       .file = json_text(listed, "file", ""),
				       .line = line > 0 && line < UINT32_MAX ? (uint32_t)line : 0 };
		for (enum frame_kind kind = FRAME_USER; kind <= FRAME_THREAD; kind++) {
			if (text_equal(json_text(listed, "kind", ""), speedscope_kind_name(kind)))
				frame.kind = kind;
		}
		VEC_PUSH(&reader->frames, frame.kind == FRAME_THREAD ? profile_frame(reader->import->profile, &frame)
								     : import_frame(reader->import, frame));
	}
}

static struct error *find_frame(const struct speedscope_reader *reader, const json_t *index, uint32_t *out)
{
	double number = json_number_value(index);
	if (!json_is_number(index) || number != floor(number))
		return error_new("a stack has a frame that is not a whole number");
	if (number < 0 || number >= (double)reader->frames.count)
		return error_new("a stack has frame %.0f, and there are only %zu frames", number, reader->frames.count);
	*out = reader->frames.items[(size_t)number];
	return NULL;
}

static struct error *read_amount(const json_t *amount, double least, double *out)
{
	*out = json_number_value(amount);
	if (!json_is_number(amount))
		return error_new("a weight or a time is not a number");
	return *out >= least && *out < LARGEST_NUMBER ? NULL : error_new("%g cannot be a weight or a time", *out);
}

/* With no frame open, the time is idle, which speedscope does not count either. */
static void add_weight_at(const struct speedscope_reader *reader, uint32_t node, double weight)
{
	if (node != reader->root && weight > 0)
		import_add(reader->import, node, import_amount(reader->import, weight));
}

static struct error *read_samples(struct speedscope_reader *reader, const json_t *samples, const json_t *weights)
{
	if (json_array_size(samples) != json_array_size(weights))
		return error_new("a profile has %zu samples and %zu weights", json_array_size(samples),
				 json_array_size(weights));
	for (size_t i = 0; i < json_array_size(samples); i++) {
		const json_t *stack = json_array_get(samples, i);
		if (!json_is_array(stack))
			return error_new("a sample is not a list of frames");
		const json_t *index;
		for (size_t depth = 0; (index = json_array_get(stack, depth)); depth++) {
			uint32_t frame = 0;
			TRY(find_frame(reader, index, &frame));
			TRY(import_push(reader->import, frame));
		}
		uint32_t node = reader->root;
		double weight;
		TRY(import_pop_stack(reader->import, reader->root, ROOT_FIRST, &node));
		TRY(read_amount(json_array_get(weights, i), 0, &weight));
		add_weight_at(reader, node, weight);
	}
	return NULL;
}

static struct error *read_events(struct speedscope_reader *reader, const json_t *events)
{
	struct profile *profile = reader->import->profile;
	uint32_t node = reader->root;
	size_t depth = 0;
	double now = 0;
	for (size_t i = 0; i < json_array_size(events); i++) {
		const json_t *event = json_array_get(events, i);
		uint32_t frame = 0;
		double at;
		TRY(find_frame(reader, json_object_get(event, "frame"), &frame));
		TRY(read_amount(json_object_get(event, "at"), -LARGEST_NUMBER, &at));
		if (depth && at < now)
			return error_new("an event at %g follows one at %g", at, now);
		add_weight_at(reader, node, at - now);
		now = at;
		if (text_equal(json_text(event, "type", ""), "O")) {
			node = profile_child(profile, node, frame);
			TRY(import_check_nodes(profile));
			TRY(import_check_depth(reader->import, ++depth));
		} else if (depth && profile->nodes.items[node].frame == frame) {
			node = profile->nodes.items[node].parent;
			depth--;
		} else {
			return error_new("the event at %g closes %s, which is not the open frame", at,
					 profile->frames.items[frame].name);
		}
	}
	return NULL;
}

/* False if the profile is in another unit than the one that is read. */
static bool choose_unit(struct import *import, const json_t *listed)
{
	struct profile *profile = import->profile;
	enum weight_unit old_unit = profile->unit;
	const char *old_name = profile->unit_name;
	const char *unit = json_text(listed, "unit", "none");
	import->scale =
		profile_name_unit(profile, text_equal(unit, "none") ? json_text(listed, "unitName", "samples") : unit);
	if (import_choose(import, profile->unit_name))
		return true;
	profile_set_unit(profile, old_unit, old_name);
	return false;
}

static struct error *read_profile(struct speedscope_reader *reader, const json_t *listed, bool is_alone)
{
	struct profile *profile = reader->import->profile;
	if (!choose_unit(reader->import, listed))
		return NULL;
	json_int_t period_ns = json_integer_value(json_object_get(listed, "periodNs"));
	if (is_alone && profile->unit == UNIT_SAMPLES && period_ns > 0)
		profile->period_ns = period_ns;
	profile->has_waits |= json_is_true(json_object_get(listed, "hasWaits"));
	profile_add_losses(profile, json_text(listed, "losses", ""));

	/* Several profiles are usually one for each thread. */
	const char *name = json_text(listed, "name", "");
	reader->root =
		is_alone || !*name ? PROFILE_ROOT : profile_child(profile, PROFILE_ROOT, profile_thread(profile, name));
	TRY(read_samples(reader, json_object_get(listed, "samples"), json_object_get(listed, "weights")));
	return read_events(reader, json_object_get(listed, "events"));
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

struct feed {
	struct input *input;
	struct span block;
	size_t skip;
	size_t size; /* So far. */
	struct error *error;
};

static size_t feed_parser(void *buffer, size_t size, void *state)
{
	struct feed *feed = state;
	while (!feed->block.size) {
		if (!feed->error)
			feed->error = input_bytes(feed->input, &feed->block)
					      ?: import_check_whole(feed->size += feed->block.size);
		if (feed->error || !feed->block.size)
			return 0;
		size_t skipped = MIN(feed->skip, feed->block.size);
		feed->skip -= skipped;
		feed->block = (struct span){ .data = feed->block.data + skipped, .size = feed->block.size - skipped };
	}
	size = MIN(size, feed->block.size);
	memcpy(buffer, feed->block.data, size);
	feed->block = (struct span){ .data = feed->block.data + size, .size = feed->block.size - size };
	return size;
}

static struct error *parse(struct import *import, struct arena *arena, const json_t **out)
{
	const char *start = find_document(import->head.data);
	struct feed feed = { .input = import->input, .skip = start ? start - import->head.data : 0 };
	struct json_source source = { .read = feed_parser,
				      .state = &feed,
				      .lines_before = count_newlines(import->head.data, feed.skip),
				      .most_memory = (size_t)sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE) };
	struct error *error = json_read(arena, &source, out);
	if (!feed.error)
		return error;
	error_free(error); /* It only says that the text ends early. */
	return feed.error;
}

static void reader_deinit(struct speedscope_reader *reader)
{
	vec_deinit(&reader->frames);
}

static struct error *read_speedscope(struct import *import)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const json_t *document;
	TRY(parse(import, &arena, &document));
	AUTO(reader_deinit) struct speedscope_reader reader = { .import = import };
	read_frames(&reader, json_object_get(document, "shared"));
	const json_t *profiles = json_object_get(document, "profiles");
	for (size_t i = 0; i < json_array_size(profiles); i++)
		TRY(read_profile(&reader, json_array_get(profiles, i), json_array_size(profiles) == 1));
	return NULL;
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
