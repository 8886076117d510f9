/*
 * Writing pprof's profile.proto. Repeated fields may come in any order, so each string, function and location is
 * written when it is first needed, and nothing waits in memory.
 *
 * A thread becomes a label. A function and those inlined into it become one location. pprof has no place for the other
 * kinds of frame, so they go, as a suffix, in the function's system name.
 */
#include <math.h>

#include "base/text.h"
#include "profile/format/pprof.h"
#include "profile/format/protobuf.h"
#include "profile/format/sink.h"
#include "record/recording.h"

struct pprof_writer {
	const struct profile *profile;
	struct buf *out;
	/* Each numbers its keys in the order of their first use. */
	struct table strings;
	struct table mappings;
	struct table functions;
	struct table locations;

	bool has_count_column;
	bool has_time_column; /* After a count of samples, so that pprof can compare two rates. */
	double unwritten;     /* What rounding to integers has left over, so that the total stays right. */
};

static void writer_deinit(struct pprof_writer *writer)
{
	table_deinit(&writer->strings);
	table_deinit(&writer->mappings);
	table_deinit(&writer->functions);
	table_deinit(&writer->locations);
}

/* Gives the key's id, which counts from 1, and returns whether it is new. */
static bool assign_id(struct table *table, const void *key, size_t size, uint64_t *id)
{
	bool added;
	const struct table_entry *entry = table_insert(table, key, size, &added);
	*id = entry - table->entries.items + 1;
	return added;
}

static uint64_t string_index(struct pprof_writer *writer, const char *text)
{
	uint64_t id;
	if (assign_id(&writer->strings, text, strlen(text), &id)) {
		/* Strings must be UTF-8, and pprof prints them on terminals. */
		AUTO_BUF struct buf clean = { 0 };
		text_add_printable(&clean, text, strlen(text));
		protobuf_add_message(writer->out, PPROF_STRING, &clean);
	}
	return id - 1;
}

/* `mapping` is a frame's. Without one, only the name of the file is known. */
static uint64_t mapping_id(struct pprof_writer *writer, uint32_t mapping, const char *file)
{
	const uint64_t key[] = { mapping, mapping || !*file ? 0 : (uintptr_t)file };
	uint64_t id;
	if (!assign_id(&writer->mappings, key, sizeof(key), &id))
		return id;
	struct profile_module module = mapping ? writer->profile->modules.items[mapping - 1]
					       : (struct profile_module){ .path = file, .build_id = "" };
	AUTO_BUF struct buf message = { 0 };
	protobuf_add_number(&message, MAPPING_ID, id);
	protobuf_add_number(&message, MAPPING_START, module.start);
	protobuf_add_number(&message, MAPPING_LIMIT, module.limit);
	protobuf_add_number(&message, MAPPING_FILE_OFFSET, module.file_offset);
	protobuf_add_number(&message, MAPPING_FILE, string_index(writer, module.path));
	protobuf_add_number(&message, MAPPING_BUILD_ID, string_index(writer, module.build_id));
	/* These tell pprof not to look for the binary. */
	for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINES; flag++)
		protobuf_add_number(&message, flag, true);
	protobuf_add_message(writer->out, PPROF_MAPPING, &message);
	return id;
}

/* 2 for what may be a program, 1 for a library, and 0 for what is no file of the process. */
static int likeness_to_program(const struct profile *profile, const struct frame *frame)
{
	const char *name =
		path_basename(frame->mapping ? profile->modules.items[frame->mapping - 1].path : frame->module);
	if (frame->kind != FRAME_USER || !*name || *name == '[')
		return 0;
	return text_ends_with(name, ".so") || strstr(name, ".so.") || text_ends_with(name, ".dylib") ? 1 : 2;
}

/* pprof takes the first mapping for the program. If that is unknown, it is the likeliest file of the heaviest stacks.
 */
static void write_main_mapping(struct pprof_writer *writer)
{
	const struct profile *profile = writer->profile;
	for (size_t i = 0; i < profile->modules.count; i++) {
		if (profile->modules.items[i].is_main) {
			mapping_id(writer, i + 1, "");
			return;
		}
	}
	AUTO_FREE struct outline_node *outline = profile_outline(profile);
	const struct frame *best = &profile->frames.items[0];
	int best_likeness = 0;
	double best_weight = 0;
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		int likeness = likeness_to_program(profile, profile_node_frame(profile, node));
		double weight = outline[node].total.weight;
		if (likeness && (likeness > best_likeness || (likeness == best_likeness && weight > best_weight))) {
			best = profile_node_frame(profile, node);
			best_likeness = likeness;
			best_weight = weight;
		}
	}
	mapping_id(writer, best->mapping, best->module);
}

static uint64_t function_id(struct pprof_writer *writer, const struct frame *frame, bool is_outermost)
{
	AUTO_FREE char *marked = xasprintf("%s%s", frame->name, frame_suffix(frame->kind));
	bool needs_mark = is_outermost && *frame_suffix(frame->kind);
	uint64_t fields[FUNCTION_FIELDS] = { 0 };
	fields[FUNCTION_NAME] = string_index(writer, frame->name);
	fields[FUNCTION_SYSTEM_NAME] = needs_mark ? string_index(writer, marked) : 0;
	fields[FUNCTION_FILE] = string_index(writer, frame->file);
	uint64_t id;
	if (assign_id(&writer->functions, fields, sizeof(fields), &id)) {
		AUTO_BUF struct buf message = { 0 };
		fields[FUNCTION_ID] = id;
		for (unsigned number = FUNCTION_ID; number < FUNCTION_FIELDS; number++)
			protobuf_add_number(&message, number, fields[number]);
		protobuf_add_message(writer->out, PPROF_FUNCTION, &message);
	}
	return id;
}

/* `frames` are a function and those inlined into it, from the outermost. */
static uint64_t location_id(struct pprof_writer *writer, const uint32_t *frames, size_t count)
{
	const struct frame *all = writer->profile->frames.items;
	uint64_t id;
	if (!assign_id(&writer->locations, frames, count * sizeof(*frames), &id))
		return id;
	AUTO_BUF struct buf message = { 0 };
	AUTO_BUF struct buf line = { 0 };
	protobuf_add_number(&message, LOCATION_ID, id);
	protobuf_add_number(&message, LOCATION_MAPPING_ID,
			    mapping_id(writer, all[frames[0]].mapping, all[frames[0]].module));
	protobuf_add_number(&message, LOCATION_ADDRESS, all[frames[0]].address);
	while (count--) {
		protobuf_add_number(&line, LINE_FUNCTION_ID, function_id(writer, &all[frames[count]], count == 0));
		protobuf_add_number(&line, LINE_NUMBER, all[frames[count]].line);
		protobuf_add_message(&message, LOCATION_LINE, &line);
	}
	protobuf_add_message(writer->out, PPROF_LOCATION, &message);
	return id;
}

static uint64_t whole_weight(struct pprof_writer *writer, double weight)
{
	double whole = fmax(round(weight + writer->unwritten), 0);
	writer->unwritten += weight - whole;
	return whole < 0x1p63 ? (uint64_t)whole : INT64_MAX;
}

static void write_sample(struct pprof_writer *writer, const struct profile_node *node, const struct index_list *stack)
{
	const struct frame *frames = writer->profile->frames.items;
	AUTO_BUF struct buf message = { 0 };
	AUTO_BUF struct buf part = { 0 };
	/* A thread with no stack stays a frame: viewers drop a sample that has none. */
	size_t first = stack->count > 1 && frames[stack->items[0]].kind == FRAME_THREAD;
	for (size_t end = stack->count, start; end > first; end = start) {
		for (start = end - 1; start > first && frames[stack->items[start]].kind == FRAME_INLINED; start--)
			;
		buf_add_uleb128(&part, location_id(writer, stack->items + start, end - start));
	}
	protobuf_add_message(&message, SAMPLE_LOCATION_ID, &part);
	if (writer->has_count_column)
		buf_add_uleb128(&part, node->count);
	uint64_t weight = whole_weight(writer, node->weight);
	buf_add_uleb128(&part, weight);
	if (writer->has_time_column)
		buf_add_uleb128(&part,
				MIN(weight, INT64_MAX / writer->profile->period_ns) * writer->profile->period_ns);
	protobuf_add_message(&message, SAMPLE_VALUE, &part);
	if (first) {
		protobuf_add_number(&part, LABEL_KEY, string_index(writer, PPROF_THREAD_LABEL));
		protobuf_add_number(&part, LABEL_STRING, string_index(writer, frames[stack->items[0]].name));
		protobuf_add_message(&message, SAMPLE_LABEL, &part);
	}
	protobuf_add_message(writer->out, PPROF_SAMPLE, &message);
}

static void write_value_type(struct pprof_writer *writer, unsigned number, const char *type, const char *unit)
{
	AUTO_BUF struct buf message = { 0 };
	protobuf_add_number(&message, VALUE_TYPE_TYPE, string_index(writer, type));
	protobuf_add_number(&message, VALUE_TYPE_UNIT, string_index(writer, unit));
	protobuf_add_message(writer->out, number, &message);
}

static void write_header(struct pprof_writer *writer)
{
	const struct profile *profile = writer->profile;
	bool has_own_unit = profile->unit == UNIT_NANOSECONDS || profile->unit == UNIT_BYTES;
	const char *type = !has_own_unit ? profile->unit_name : profile->unit == UNIT_BYTES ? "space" : "time";
	string_index(writer, "");
	if (writer->has_count_column)
		write_value_type(writer, PPROF_SAMPLE_TYPE, "samples", "count");
	write_value_type(writer, PPROF_SAMPLE_TYPE, type, has_own_unit ? profile->unit_name : "count");
	if (writer->has_time_column)
		write_value_type(writer, PPROF_SAMPLE_TYPE, "time", "nanoseconds");
	protobuf_add_number(writer->out, PPROF_DEFAULT_SAMPLE_TYPE, string_index(writer, type));
	protobuf_add_number(writer->out, PPROF_DURATION, profile->elapsed_ns ?: profile->last_ns - profile->first_ns);
	if (profile->losses) {
		AUTO_FREE char *comment = xasprintf(INCOMPLETE_MARK "%s", profile->losses);
		protobuf_add_number(writer->out, PPROF_COMMENT, string_index(writer, comment));
	}
	if (profile->has_waits)
		protobuf_add_number(writer->out, PPROF_COMMENT, string_index(writer, PPROF_WAITS_COMMENT));
	if (profile->period_ns) {
		write_value_type(writer, PPROF_PERIOD_TYPE, "time", "nanoseconds");
		protobuf_add_number(writer->out, PPROF_PERIOD, profile->period_ns);
	}
}

struct error *pprof_write(const struct profile *profile, UNUSED const struct render_options *options, struct sink *out)
{
	AUTO(writer_deinit) struct pprof_writer writer = { .profile = profile, .out = &out->text };
	AUTO(profile_tour_deinit) struct profile_tour tour;
	profile_tour_init(&tour, profile);
	AUTO_VEC struct index_list stack = { 0 };
	writer.has_count_column = profile->unit != UNIT_SAMPLES && profile_totals(profile).count;
	writer.has_time_column = profile->unit == UNIT_SAMPLES && profile->period_ns;
	write_header(&writer);
	write_main_mapping(&writer);
	while (profile_tour_next(&tour)) {
		const struct profile_node *node = &profile->nodes.items[tour.node];
		stack.count = tour.depth - 1;
		VEC_PUSH(&stack, node->frame);
		if (node->weight > 0)
			write_sample(&writer, node, &stack);
		TRY(sink_drain(out));
	}
	return NULL;
}
