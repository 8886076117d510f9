/*
 * `perf script` output: a header for each sample, and then its frames from the leaf.
 *
 *	my server 4021  1616.730613:    2004008 cpu-clock:ppp:
 *		    11a0 parse+0x17 (/usr/bin/server)
 *		    11de main+0x8 (/usr/bin/server)
 *
 * These files run to gigabytes, nearly all of it frames of functions that have been seen before. Those lines are looked
 * up as they stand in the input (perf_cache.h); only the others are copied, tidied and parsed. Reading and
 * looking up depend on no earlier line, so a second thread does them ahead of time (pipeline.h).
 */
#include "base/clock.h"
#include "profile/format/perf_cache.h"
#include "profile/format/perf_line.h"
#include "profile/format/pipeline.h"
#include "profile/format/tree_builder.h"

/* What the head of the input says of the whole. */
struct survey {
	size_t timed_headers;
	size_t frames;
	size_t others;
};

/* More than the least that a frame needs: a payload or a title may start with a word such as "add". */
static bool is_surely_frame(const char *line)
{
	return perf_is_frame(line) && (line[0] == '\t' || text_ends_with(line, ")"));
}

static struct survey survey_head(const char *head, size_t size)
{
	struct survey survey = { 0 };
	LINE_SCANNER(scanner, head, size);
	for (char *line; !survey.timed_headers && (line = line_scanner_next(&scanner));) {
		struct perf_header header;
		if (!*line || line[0] == '#')
			continue;
		if (perf_parse_timed_header(line, &header))
			survey.timed_headers += *header.ids || *header.event;
		else if (is_surely_frame(line) && *skip_word(skip_blanks(line)))
			survey.frames++;
		else
			survey.others++;
	}
	return survey;
}

static bool detect(const char *head, size_t size)
{
	struct survey survey = survey_head(head, size);
	return survey.timed_headers || (survey.frames && survey.frames >= survey.others) ||
	       text_starts_with(head, "# ========\n# captured on");
}

enum sample_state {
	NO_SAMPLE,
	KEPT_SAMPLE,
	SKIPPED_SAMPLE, /* Of another event, or under a header that could not be read. */
};

struct perf_block {
	_Alignas(PIPELINE_ALIGNMENT) struct buf memory;
	struct span lines;
	struct error *error; /* In place of lines. */
	struct perf_scan scan;
};

struct perf_reader {
	struct perf_block blocks[PIPELINE_SLOTS];
	struct import *import;
	struct tree_builder builder;
	bool has_times;
	struct perf_cache cache;
	struct buf text;
	struct table threads; /* Frames, by name. */
	bool has_unit;

	enum sample_state state;
	struct profile_sample sample;
	uint32_t thread;     /* Its frame, or 0. */
	uint32_t lone_frame; /* From the header, for want of a call graph; or 0. */
	bool has_payload;
	bool after_gap;
};

static void reader_deinit(struct perf_reader *reader)
{
	tree_builder_deinit(&reader->builder);
	perf_cache_deinit(&reader->cache);
	for (size_t i = 0; i < PIPELINE_SLOTS; i++) {
		buf_deinit(&reader->blocks[i].memory);
		error_free(reader->blocks[i].error);
		perf_scan_deinit(&reader->blocks[i].scan);
	}
	buf_deinit(&reader->text);
	table_deinit(&reader->threads);
}

static struct error *end_sample(struct perf_reader *reader)
{
	struct import *import = reader->import;
	bool kept = reader->state == KEPT_SAMPLE;
	if (kept && !import->stack.count && reader->lone_frame)
		TRY(import_push(import, reader->lone_frame));
	if (kept && reader->thread)
		VEC_PUSH(&import->stack, reader->thread);
	if (kept)
		TRY(tree_builder_add(&reader->builder, reader->sample));
	import->stack.count = 0;
	reader->state = NO_SAMPLE;
	reader->lone_frame = 0;
	reader->has_payload = false;
	return NULL;
}

static bool is_clock(const char *event)
{
	return text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock");
}

/* For samples that are printed without their period. --header tells the rate that was asked for; 0 if it does not. */
static uint64_t period_in_header(const char *head, const char *event)
{
	static const char rate_field[] = "{ sample_period, sample_freq } = ";
	for (const char *at = head; (at = strstr(at, "# event : name = ")); at++) {
		AUTO_FREE char *line = xstrndup(at, strcspn(at, "\n"));
		const char *name = strchr(line, '=') + 2;
		const char *rate = strstr(line, rate_field);
		uint64_t number = rate ? strtoull(rate + strlen(rate_field), NULL, 10) : 0;
		if (!number || !text_starts_with(name, event))
			continue;
		if (strstr(line, ", freq = 1"))
			return NS_PER_SECOND / number;
		return is_clock(name) ? number : 0;
	}
	return 0;
}

static void choose_unit(struct perf_reader *reader, const struct perf_header *header)
{
	struct profile *profile = reader->import->profile;
	reader->has_unit = true;
	if (!header->has_period)
		profile->period_ns = period_in_header(reader->import->head.data, header->event);
	else if (is_clock(header->event))
		profile_set_unit(profile, UNIT_NANOSECONDS, NULL);
	else if (text_equal(header->event, "cycles") || text_equal(header->event, "cpu-cycles"))
		profile_set_unit(profile, UNIT_CYCLES, NULL);
	else
		profile_set_unit(profile, UNIT_OTHER, *header->event ? header->event : "events");
}

/* perf may print no name, or a tid without a pid. */
static uint32_t thread_frame(struct perf_reader *reader, const struct perf_header *header)
{
	struct profile *profile = reader->import->profile;
	AUTO_FREE char *with_ids = NULL;
	if (profile->keep & (KEEP_THREAD_IDS | KEEP_ORDER) && *header->ids)
		with_ids = xasprintf("%s%s%s", header->comm, *header->comm ? "-" : "", header->ids);
	const char *key = with_ids ?: header->comm;
	const char *name = profile->keep & KEEP_THREAD_IDS ? key : header->comm;
	if (!*name)
		return 0;
	struct table_entry *entry = table_insert(&reader->threads, key, strlen(key), NULL);
	if (!entry->number) {
		uint32_t tid = strtoul(path_basename(header->ids), NULL, 10);
		entry->number =
			profile_frame(profile, &(struct frame){ .name = name, .kind = FRAME_THREAD, .tid = tid });
	}
	return entry->number;
}

static uint32_t lone_frame(struct perf_reader *reader, char *text)
{
	struct perf_key key;
	bool has_key = perf_key_of(text, text + strlen(text), &key);
	uint32_t frame = has_key ? perf_cache_find(&reader->cache, &key) : 0;
	if (frame)
		return frame;
	AUTO_FREE char *copy = xstrdup(text);
	frame = import_frame(reader->import, perf_parse_frame(copy));
	if (has_key)
		perf_cache_add(&reader->cache, &key, frame);
	return frame;
}

static struct error *start_sample(struct perf_reader *reader, const struct perf_header *header)
{
	TRY(end_sample(reader));
	/* --show-mmap-events and its like add records that are not samples. */
	bool is_record = text_starts_with(*header->event ? header->event : header->rest, "PERF_RECORD_");
	reader->has_payload = *header->rest && !is_record;
	reader->state = SKIPPED_SAMPLE;
	if (is_record || (*header->event && !import_choose(reader->import, header->event)))
		return NULL;

	if (!reader->has_unit)
		choose_unit(reader, header);
	reader->state = KEPT_SAMPLE;
	reader->thread = thread_frame(reader, header);
	reader->sample = (struct profile_sample){
		.weight = header->has_period ? (double)header->period : 1,
		.count = 1,
		.time_ns = header->time_ns,
	};
	if (perf_is_frame(header->rest) && (header->has_period || text_ends_with(header->rest, ")")))
		reader->lone_frame = lone_frame(reader, header->rest);
	reader->has_payload &= !reader->lone_frame;
	return NULL;
}

static struct error *add_frame(struct perf_reader *reader, uint32_t frame)
{
	/* Without times there may be no headers either, and then a gap is all that parts two samples. */
	if (reader->state == NO_SAMPLE && !reader->has_times)
		TRY(start_sample(reader,
				 &(struct perf_header){ .comm = "", .ids = "", .event = "", .rest = (char[]){ "" } }));
	if (reader->state == NO_SAMPLE) {
		import_complain(reader->import, "a stack with no header",
				reader->import->profile->frames.items[frame].name);
		reader->state = SKIPPED_SAMPLE;
	}
	reader->after_gap = false;
	return import_push(reader->import, frame);
}

static bool amend_frame(struct perf_reader *reader, char *line)
{
	struct import *import = reader->import;
	uint32_t *last = import->stack.count ? VEC_LAST(&import->stack) : &reader->lone_frame;
	struct frame frame = import->profile->frames.items[*last];
	if (!*last || !perf_parse_source(line, &frame))
		return false;
	*last = profile_frame(import->profile, &frame);
	return true;
}

static struct error *read_stray_line(struct perf_reader *reader, const char *line)
{
	struct import *import = reader->import;
	if (is_shell_prompt(line) || (reader->has_payload && !import->stack.count))
		return NULL;
	bool in_place_of_header = reader->after_gap && import->stack.count && !is_blank(line[0]);
	import_complain(import, "a line that is neither a header nor a frame", line);
	return in_place_of_header ? end_sample(reader) : NULL;
}

/* `key` is the line's, if it has one. */
static struct error *read_new_line(struct perf_reader *reader, struct span raw, const struct perf_key *key)
{
	struct import *import = reader->import;
	char *line = memcpy(buf_reserve(&reader->text, raw.size), raw.data, raw.size);
	if (!tidy_line(line, raw.size)) {
		reader->after_gap = true;
		return reader->has_times ? NULL : end_sample(reader);
	}
	struct perf_header header;
	bool in_payload = reader->has_payload && !import->stack.count;
	if (perf_parse_timed_header(line, &header) && !(line[0] == '#' && !*header.ids)) {
		reader->after_gap = false;
		return start_sample(reader, &header);
	}
	if (line[0] == '#')
		return NULL;
	if (in_payload || !is_blank(line[0]) ? is_surely_frame(line) : perf_is_frame(line)) {
		uint32_t frame = import_frame(import, perf_parse_frame(line));
		if (key)
			perf_cache_add(&reader->cache, key, frame);
		return add_frame(reader, frame);
	}
	if (amend_frame(reader, line))
		return NULL;
	if (reader->has_times || is_blank(line[0]) || in_payload || is_shell_prompt(line))
		return read_stray_line(reader, line);
	perf_parse_bare_header(line, &header);
	return start_sample(reader, &header);
}

static struct error *read_line(struct perf_reader *reader, struct span raw)
{
	reader->import->line_number++;
	struct perf_key key;
	bool has_key = perf_key_of(raw.data, raw.data + raw.size, &key);
	uint32_t frame = has_key ? perf_cache_find(&reader->cache, &key) : 0;
	return frame ? add_frame(reader, frame) : read_new_line(reader, raw, has_key ? &key : NULL);
}

/* The scan's frames from `first` to `end`, whose lines follow one another. */
static struct error *add_known_frames(struct perf_reader *reader, const struct perf_scan *scan, size_t first,
				      size_t end)
{
	struct import *import = reader->import;
	struct index_list *stack = &import->stack;
	if (first == end)
		return NULL;
	/* Only the first can start a sample, so the rest need no attention unless one passes the limit. */
	do {
		import->line_number++;
		TRY(add_frame(reader, scan->frames.items[first++]));
	} while (stack->count + (end - first) > IMPORT_DEEPEST_STACK);
	size_t count = end - first;
	VEC_RESERVE(stack, stack->count + count);
	memcpy(stack->items + stack->count, scan->frames.items + first, count * sizeof(*stack->items));
	stack->count += count;
	import->line_number += count;
	return NULL;
}

/* Takes from the block's lines what it has read, which is all unless the cache forgets what the scan found. */
static struct error *read_scanned(struct perf_reader *reader, struct perf_block *block)
{
	const struct perf_scan *scan = &block->scan;
	char *text = block->lines.data;
	size_t frames = 0;
	VEC_FOR (line, &scan->unknown) {
		/* The text is in the other processor's cache. */
		if (VEC_LAST(&scan->unknown) - line >= 2)
			prefetch_memory(text + line[2].start + line[2].size);
		TRY(add_known_frames(reader, scan, frames, line->frames_before));
		frames = line->frames_before;
		TRY(read_line(reader, (struct span){ text + line->start, line->size }));
		if (scan->generation != reader->cache.generation) {
			size_t done = line->start + line->size + 1;
			block->lines = (struct span){ text + done, block->lines.size - done };
			return NULL;
		}
	}
	block->lines.size = 0;
	return add_known_frames(reader, scan, frames, scan->frames.count);
}

static size_t take_block(void *state, size_t slot)
{
	struct perf_reader *reader = state;
	struct perf_block *block = &reader->blocks[slot];
	block->error = input_take_lines(reader->import->input, &block->memory, &block->lines);
	return block->lines.size;
}

static void scan_block(void *state, size_t slot)
{
	struct perf_reader *reader = state;
	struct perf_block *block = &reader->blocks[slot];
	if (block->lines.size)
		perf_cache_scan(&reader->cache, block->lines, &block->scan);
}

static struct error *read_block(void *state, size_t slot)
{
	struct perf_reader *reader = state;
	struct perf_block *block = &reader->blocks[slot];
	TRY(import_place_input_error(reader->import, TAKE(block->error)));
	while (block->lines.size) {
		/* A damaged line may be a frame only while it is known, and timing must not decide that. */
		if (block->scan.generation != reader->cache.generation)
			scan_block(reader, slot);
		TRY(read_scanned(reader, block));
	}
	pipeline_empty_buffer(&block->memory);
	perf_cache_share(&reader->cache);
	return NULL;
}

static struct error *read_perf(struct import *import)
{
	static const struct pipeline_stages stages = { .produce = take_block,
						       .prepare = scan_block,
						       .consume = read_block };
	AUTO(reader_deinit) struct perf_reader reader = { .import = import, .builder.import = import };
	perf_cache_init(&reader.cache);
	struct survey survey = survey_head(import->head.data, import->head.size);
	reader.has_times = survey.timed_headers || !survey.frames;
	TRY(pipeline_run(&stages, &reader));
	TRY(end_sample(&reader));
	return tree_builder_flush(&reader.builder);
}

const struct format format_perf = {
	.name = "perf",
	.title = "perf script output",
	.detect = detect,
	.read = read_perf,
};
