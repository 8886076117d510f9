/*
 * Reading pprof's profile.proto. Samples refer to locations, those to functions and mappings, and all of them to a
 * table of strings that usually comes last. So the file is held whole, and read in passes.
 */
#include "profile/format/pprof.h"

#include <inttypes.h>

#include "profile/format/import.h"
#include "profile/format/protobuf.h"
#include "record/recording.h"

static bool is_message_field(uint64_t number)
{
	return number <= PPROF_STRING || number == PPROF_PERIOD_TYPE;
}

/* There is no magic number. But text has no small bytes, and soon breaks the rules of the fields. */
static bool detect(const char *head, size_t size)
{
	enum { FIELDS_ENOUGH = 4 };
	struct reader message = reader_of(head, size);
	size_t fields = 0;
	bool has_value_type = false;
	for (struct protobuf_field field; protobuf_next(&message, &field); fields++) {
		if (field.number >= PPROF_FIELDS || (is_message_field(field.number) && !field.has_bytes))
			break;
		uint64_t numbers[VALUE_TYPE_FIELDS];
		if (field.number == PPROF_SAMPLE_TYPE || field.number == PPROF_PERIOD_TYPE)
			has_value_type |= reader_left(&field.bytes) && *field.bytes.at < ' ' &&
					  *field.bytes.at != '\n' &&
					  protobuf_read_numbers(field.bytes, numbers, VALUE_TYPE_FIELDS) &&
					  numbers[VALUE_TYPE_TYPE];
	}
	return (has_value_type && fields >= 2) ||
	       (fields >= FIELDS_ENOUGH && memchr(head, '\x01', reader_offset(&message)));
}

struct value_type {
	const char *type;
	const char *unit;
};

struct location {
	size_t start; /* In `location_frames`. */
	size_t count;
};

struct pprof_reader {
	struct import *import;
	struct buf file;
	struct arena arena;
	struct string_list strings;
	struct table modules;	/* A struct frame that has only a module and a mapping, by id. */
	struct table functions; /* A struct frame, by id. */
	struct table locations; /* A struct location, by id. */
	struct index_list location_frames;

	VEC(struct value_type) types;
	size_t weight_column;
	size_t count_column; /* SIZE_MAX if there is none. */
	struct number_list VEC_OF(uint64_t) location_ids, values;
	uint64_t period; /* Of samples, in the unit of the period's type. */
	uint64_t negative_samples;
};

static void reader_deinit(struct pprof_reader *reader)
{
	buf_deinit(&reader->file);
	arena_deinit(&reader->arena);
	vec_deinit(&reader->strings);
	table_deinit(&reader->modules);
	table_deinit(&reader->functions);
	table_deinit(&reader->locations);
	vec_deinit(&reader->location_frames);
	vec_deinit(&reader->types);
	vec_deinit(&reader->location_ids);
	vec_deinit(&reader->values);
}

static struct error *damaged(const struct pprof_reader *reader, struct reader place)
{
	size_t offset = place.at ? (const char *)place.at - reader->file.data : 0;
	return error_new("the pprof data is damaged or cut short at byte %zu", offset);
}

static struct error *read_numbers(const struct pprof_reader *reader, struct reader message, uint64_t *numbers,
				  size_t count)
{
	return protobuf_read_numbers(message, numbers, count) ? NULL : damaged(reader, message);
}

static struct error *find_string(const struct pprof_reader *reader, uint64_t index, const char **out)
{
	if (index && index >= reader->strings.count)
		return error_new("the pprof data refers to string %" PRIu64 ", and has only %zu", index,
				 reader->strings.count);
	*out = index ? reader->strings.items[index] : "";
	return NULL;
}

static void put_by_id(struct table *table, uint64_t id, const void *value)
{
	table_insert(table, &id, sizeof(id), NULL)->pointer = (void *)value;
}

static const void *get_by_id(const struct table *table, uint64_t id)
{
	const struct table_entry *entry = table_find(table, &id, sizeof(id));
	return entry ? entry->pointer : NULL;
}

static struct error *read_text(struct pprof_reader *reader, struct reader text)
{
	VEC_PUSH(&reader->strings, arena_strndup(&reader->arena, (const char *)text.at, reader_left(&text)));
	return NULL;
}

static struct error *parse_value_type(struct pprof_reader *reader, struct reader message, struct value_type *out)
{
	uint64_t numbers[VALUE_TYPE_FIELDS];
	TRY(read_numbers(reader, message, numbers, ARRAY_LEN(numbers)));
	TRY(find_string(reader, numbers[VALUE_TYPE_TYPE], &out->type));
	return find_string(reader, numbers[VALUE_TYPE_UNIT], &out->unit);
}

static struct error *read_sample_type(struct pprof_reader *reader, struct reader message)
{
	return parse_value_type(reader, message, VEC_PUSH(&reader->types, { "", "" }));
}

static struct error *read_period_type(struct pprof_reader *reader, struct reader message)
{
	struct value_type type = { "", "" };
	TRY(parse_value_type(reader, message, &type));
	AUTO_PROFILE struct profile measure;
	profile_init(&measure, KEEP_TREE);
	uint64_t scale = (uint64_t)profile_name_unit(&measure, type.unit);
	reader->import->profile->period_ns = measure.unit == UNIT_NANOSECONDS ? reader->period * scale : 0;
	return NULL;
}

static struct error *read_mapping(struct pprof_reader *reader, struct reader message)
{
	uint64_t numbers[MAPPING_BUILD_ID + 1];
	TRY(read_numbers(reader, message, numbers, ARRAY_LEN(numbers)));
	struct profile_module module = { .path = "",
					 .build_id = "",
					 .start = numbers[MAPPING_START],
					 .limit = numbers[MAPPING_LIMIT],
					 .file_offset = numbers[MAPPING_FILE_OFFSET] };
	TRY(find_string(reader, numbers[MAPPING_FILE], &module.path));
	TRY(find_string(reader, numbers[MAPPING_BUILD_ID], &module.build_id));
	/* The first should be the program, but not every writer sees to that. */
	module.is_main = !reader->modules.entries.count && (module.limit || *module.build_id) && module.path[0] != '[';
	struct frame *place = ARENA_NEW(&reader->arena, struct frame);
	place->module = module.path;
	place->mapping = profile_module(reader->import->profile, &module);
	put_by_id(&reader->modules, numbers[MAPPING_ID], place);
	return NULL;
}

static struct error *read_function(struct pprof_reader *reader, struct reader message)
{
	uint64_t numbers[FUNCTION_FIELDS];
	struct frame *function = ARENA_NEW(&reader->arena, struct frame);
	const char *system_name = "";
	TRY(read_numbers(reader, message, numbers, ARRAY_LEN(numbers)));
	TRY(find_string(reader, numbers[numbers[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME],
			&function->name));
	TRY(find_string(reader, numbers[FUNCTION_FILE], &function->file));
	TRY(find_string(reader, numbers[FUNCTION_SYSTEM_NAME], &system_name));
	for (enum frame_kind kind = FRAME_INLINED; kind <= FRAME_WAKER; kind++) {
		if (numbers[FUNCTION_NAME] && text_ends_with(system_name, frame_suffix(kind)) &&
		    !text_equal(system_name, function->name))
			function->kind = kind;
	}
	put_by_id(&reader->functions, numbers[FUNCTION_ID], function);
	return NULL;
}

static void add_location_frame(struct pprof_reader *reader, struct frame frame, const struct frame *place,
			       bool is_inlined)
{
	frame.module = place->module;
	frame.mapping = place->mapping;
	frame.address = place->address;
	if (is_inlined)
		frame.kind = FRAME_INLINED;
	else if (!frame.kind && frame.module && text_starts_with(frame.module, "[kernel"))
		frame.kind = FRAME_KERNEL;
	VEC_PUSH(&reader->location_frames, import_frame(reader->import, frame));
}

/* A location's lines are the functions inlined at its address, from the innermost, and last the one that holds them. */
static struct error *read_location(struct pprof_reader *reader, struct reader message)
{
	uint64_t numbers[LOCATION_ADDRESS + 1];
	TRY(read_numbers(reader, message, numbers, ARRAY_LEN(numbers)));
	const struct frame *mapping = get_by_id(&reader->modules, numbers[LOCATION_MAPPING_ID]);
	struct frame place = mapping ? *mapping : (struct frame){ 0 };
	place.address = numbers[LOCATION_ADDRESS];
	struct location *location = ARENA_NEW(&reader->arena, struct location);
	location->start = reader->location_frames.count;

	struct frame frame = { 0 };
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number != LOCATION_LINE)
			continue;
		if (frame.name)
			add_location_frame(reader, frame, &place, true);
		uint64_t line[LINE_FIELDS];
		TRY(read_numbers(reader, field.bytes, line, ARRAY_LEN(line)));
		const struct frame *function = get_by_id(&reader->functions, line[LINE_FUNCTION_ID]);
		frame = function ? *function : (struct frame){ .name = "" };
		frame.line = line[LINE_NUMBER] <= UINT32_MAX ? line[LINE_NUMBER] : 0;
	}
	if (!frame.name && numbers[LOCATION_ADDRESS])
		frame.name = arena_printf(&reader->arena, "0x%" PRIx64, numbers[LOCATION_ADDRESS]);
	add_location_frame(reader, frame, &place, false);
	location->count = reader->location_frames.count - location->start;
	put_by_id(&reader->locations, numbers[LOCATION_ID], location);
	return NULL;
}

/* A repeated number may come alone or packed. */
static struct error *add_numbers(const struct pprof_reader *reader, struct protobuf_field field,
				 struct number_list *list)
{
	if (!field.has_bytes)
		VEC_PUSH(list, field.value);
	for (uint64_t value; list->count <= IMPORT_DEEPEST_STACK && read_uleb128(&field.bytes, &value);)
		VEC_PUSH(list, value);
	TRY(import_check_depth(reader->import, list->count));
	return reader_left(&field.bytes) ? damaged(reader, field.bytes) : NULL;
}

static struct error *read_label(struct pprof_reader *reader, struct reader message, uint32_t *thread)
{
	struct profile *profile = reader->import->profile;
	uint64_t numbers[LABEL_FIELDS];
	const char *key = "";
	const char *value = "";
	TRY(read_numbers(reader, message, numbers, ARRAY_LEN(numbers)));
	TRY(find_string(reader, numbers[LABEL_KEY], &key));
	TRY(find_string(reader, numbers[LABEL_STRING], &value));
	if (text_equal(key, PPROF_THREAD_LABEL) && *value)
		*thread = profile_child(profile, PROFILE_ROOT, profile_thread(profile, value));
	return NULL;
}

static struct error *push_locations(struct pprof_reader *reader)
{
	VEC_FOR (id, &reader->location_ids) {
		const struct location *location = get_by_id(&reader->locations, *id);
		if (!location)
			return error_new("the pprof data refers to location %" PRIu64 ", which it does not have", *id);
		for (size_t i = 0; i < location->count; i++)
			TRY(import_push(reader->import, reader->location_frames.items[location->start + i]));
	}
	return NULL;
}

static struct error *read_sample(struct pprof_reader *reader, struct reader message)
{
	uint32_t thread = PROFILE_ROOT;
	reader->location_ids.count = reader->values.count = 0;
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number == SAMPLE_LOCATION_ID)
			TRY(add_numbers(reader, field, &reader->location_ids));
		else if (field.number == SAMPLE_VALUE)
			TRY(add_numbers(reader, field, &reader->values));
		else if (field.number == SAMPLE_LABEL)
			TRY(read_label(reader, field.bytes, &thread));
	}
	if (reader_left(&message) || reader->values.count != reader->types.count)
		return damaged(reader, message);

	int64_t weight = (int64_t)reader->values.items[reader->weight_column];
	int64_t count = reader->count_column == SIZE_MAX ? 0 : (int64_t)reader->values.items[reader->count_column];
	reader->negative_samples += weight < 0;
	if (weight <= 0)
		return NULL;
	TRY(push_locations(reader));
	struct profile_sample sample = { .weight = (double)weight * reader->import->scale, .count = MAX(count, 0) };
	return import_add_stack(reader->import, thread, LEAF_FIRST, sample);
}

static struct error *read_each(struct pprof_reader *reader, uint64_t number,
			       struct error *(*read)(struct pprof_reader *, struct reader))
{
	struct reader message = reader_of(reader->file.data, reader->file.size);
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number == number)
			TRY(field.has_bytes ? read(reader, field.bytes) : damaged(reader, message));
	}
	return reader_left(&message) ? damaged(reader, message) : NULL;
}

/* As in pprof: the type asked for, or the file's default, or the last. */
static struct error *choose_type(struct pprof_reader *reader, const char *default_type)
{
	struct import *import = reader->import;
	if (!reader->types.count)
		return error_new("the pprof data has no sample types");
	reader->weight_column = reader->types.count - 1;
	reader->count_column = SIZE_MAX;
	for (size_t i = 0; i < reader->types.count; i++) {
		const char *type = reader->types.items[i].type;
		if (import->options->event ? import_choose(import, type) : text_equal(type, default_type))
			reader->weight_column = i;
		if (text_equal(type, "samples"))
			reader->count_column = i;
	}
	const struct value_type *chosen = &reader->types.items[reader->weight_column];
	bool counts = !*chosen->unit || text_equal(chosen->unit, "count");
	import->scale = profile_name_unit(import->profile, counts ? chosen->type : chosen->unit);
	return NULL;
}

/* dowse's own, which it never packs. */
static struct error *read_comments(struct pprof_reader *reader)
{
	struct profile *profile = reader->import->profile;
	struct reader message = reader_of(reader->file.data, reader->file.size);
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		const char *comment = "";
		if (field.number == PPROF_COMMENT && !field.has_bytes)
			TRY(find_string(reader, field.value, &comment));
		profile->has_waits |= text_equal(comment, PPROF_WAITS_COMMENT);
		if (text_starts_with(comment, INCOMPLETE_MARK))
			profile_add_losses(profile, comment + strlen(INCOMPLETE_MARK));
	}
	return NULL;
}

static struct error *hold_block(void *state, struct span block)
{
	struct pprof_reader *reader = state;
	buf_add(&reader->file, block.data, block.size);
	return import_check_whole(reader->file.size);
}

static struct error *read_pprof(struct import *import)
{
	AUTO(reader_deinit) struct pprof_reader reader = { .import = import };
	TRY(import_each_block(import, 0, hold_block, &reader));
	TRY(read_each(&reader, PPROF_STRING, read_text));
	TRY(read_each(&reader, PPROF_SAMPLE_TYPE, read_sample_type));

	uint64_t numbers[PPROF_FIELDS];
	const char *default_type = "";
	TRY(read_numbers(&reader, reader_of(reader.file.data, reader.file.size), numbers, ARRAY_LEN(numbers)));
	TRY(find_string(&reader, numbers[PPROF_DEFAULT_SAMPLE_TYPE], &default_type));
	TRY(choose_type(&reader, default_type));
	TRY(read_comments(&reader));
	import->profile->elapsed_ns = numbers[PPROF_DURATION];
	if (import->profile->unit == UNIT_SAMPLES)
		reader.period = numbers[PPROF_PERIOD];
	TRY(read_each(&reader, PPROF_PERIOD_TYPE, read_period_type));

	TRY(read_each(&reader, PPROF_MAPPING, read_mapping));
	TRY(read_each(&reader, PPROF_FUNCTION, read_function));
	TRY(read_each(&reader, PPROF_LOCATION, read_location));
	TRY(read_each(&reader, PPROF_SAMPLE, read_sample));
	if (reader.negative_samples)
		notice(import->options->notices, NOTICE_WARNING,
		       "%s: skipped %" PRIu64 " sample%s with a negative value; to compare two profiles, use --diff",
		       import->name, reader.negative_samples, plural(reader.negative_samples));
	return NULL;
}

const struct format format_pprof = {
	.name = "pprof",
	.title = "pprof data",
	.endings = { ".pb.gz", ".pprof", ".pb", ".prof" },
	.detect = detect,
	.read = read_pprof,
	.write = pprof_write,
	.keep = KEEP_ADDRESSES,
	.keeps_lines = true,
	.is_compressed = true,
};
