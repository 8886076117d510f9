#include "stack/ring_reader.h"

#include "base/clock.h"

/* A record can be stamped a while before it is submitted, if its probe is preempted. */
#define RECORD_DELAY_NS (2 * NS_PER_SECOND)

struct stack_copy {
	uint64_t id;
	VEC(struct stack_chunk) chunks;
	size_t latest;		  /* The chunk that was read last. */
	struct stack_chunk *kept; /* KEPT_CHUNKS of them, from this copy and earlier ones. */
	const struct late_stack *late;
	enum stack_cut cut;
	struct frame_list frames; /* What the walk found, if a sample is to follow. */
};

struct id_entry *ring_reader_find(const struct ring_reader *reader, uint64_t id)
{
	const struct table_entry *entry = table_find(&reader->by_id, &id, sizeof(id));
	return entry ? entry->pointer : NULL;
}

static void add_entry(struct ring_reader *reader, uint64_t id, struct id_entry known)
{
	struct id_entry *kept = NEW(struct id_entry);
	*kept = known;
	table_insert(&reader->by_id, &id, sizeof(id), NULL)->pointer = kept;
}

static bool is_sample(uint64_t id)
{
	return (id & STACK_ID_SAMPLE) == STACK_ID_SAMPLE;
}

/* The stack is in reader->frames. */
static void add_user_stack(struct ring_reader *reader, uint64_t id, enum stack_cut cut)
{
	const struct stack *stack = stack_intern(reader->store, reader->frames.items, reader->frames.count, cut);
	if (id & STACK_ID_SERIAL)
		late_ids_add(&reader->late_ids, id, stack);
	else
		add_entry(reader, id, (struct id_entry){ RECORD_USER_STACK, .stack = stack });
}

static void apply_record(void *spaces, const struct perf_record *record)
{
	spaces_apply(spaces, record);
}

void ring_reader_read_records(struct ring_reader *reader)
{
	reader->records_read_at = monotonic_ns();
	if (reader->records)
		perf_events_drain(reader->records, apply_record, reader->spaces);
}

static struct space *space_of(struct ring_reader *reader, const struct stack_header *header)
{
	if (header->time >= reader->records_read_at)
		ring_reader_read_records(reader);
	return spaces_find(reader->spaces, header->pid, header->time);
}

/* Fills reader->frames. */
static enum stack_cut read_frames(struct ring_reader *reader, const struct stack_header *header, const uint64_t *words,
				  size_t count)
{
	enum stack_cut cut = header->cut;
	struct space *space = NULL;
	struct image *file = NULL; /* Most frames are in the same one as their callee. */
	reader->frames.count = 0;
	for (const uint64_t *word = words; word < words + count; word++) {
		struct stack_frame frame = { .place = *word & FRAME_WORD_PLACE,
					     .is_return = !!(*word & FRAME_WORD_RETURN) };
		if (*word & FRAME_WORD_GENERATED) {
			space = space ? space : space_of(reader, header);
			frame.image = space ? space_generated_code(space) : NULL;
		} else {
			if (!file || file->id != frame.place >> 32)
				file = spaces_image(reader->spaces, frame.place >> 32);
			frame.image = file;
			frame.place = (uint32_t)frame.place;
		}
		if (!frame.image) {
			cut = CUT_NO_PROCESS;
			reader->late_cuts.events[cut]++;
			break;
		}
		VEC_PUSH(&reader->frames, frame);
	}
	return cut;
}

static void read_mapping(struct ring_reader *reader, const struct stack_header *header, uint64_t address)
{
	struct id_entry mapping = { .type = RECORD_SPACE };
	struct space *space = space_of(reader, header);
	mapping.image = space ? space_module(space, address, header->time, &mapping.bias) : NULL;
	if (mapping.image)
		image_share(mapping.image);
	add_entry(reader, header->id, mapping);
}

static struct stack_copy *copy_for(struct ring_reader *reader, uint32_t slot, uint64_t id)
{
	struct stack_copy *copy = &reader->copies[slot % reader->maps->slots];
	if (copy->id != id)
		copy->chunks.count = 0;
	copy->id = id;
	return copy;
}

static void read_chunk(struct ring_reader *reader, const struct stack_chunk *chunk, size_t size)
{
	struct stack_copy *copy = copy_for(reader, chunk->slot, chunk->id);
	if (chunk->is_kept) {
		if (!copy->kept)
			copy->kept = xcalloc(KEPT_CHUNKS, sizeof(*copy->kept));
		chunk = memcpy(&copy->kept[KEPT_CHUNK_INDEX(chunk->address)], chunk, size);
	}
	VEC_PUSH(&copy->chunks, *chunk);
}

/* A walk reads upwards, so the search starts where the last one ended. */
static enum stack_cut read_copy(void *context, uint64_t address, uint64_t *out)
{
	struct stack_copy *copy = context;
	if (address == copy->late->registers.value[UNWIND_PC]) {
		*out = copy->late->code;
		return CUT_NONE;
	}
	for (size_t i = 0; i < copy->chunks.count; i++) {
		size_t index = (copy->latest + i) % copy->chunks.count;
		const struct stack_chunk *chunk = &copy->chunks.items[index];
		if (address - chunk->address <= CHUNK_SIZE - sizeof(*out)) {
			memcpy(out, chunk->bytes + (address - chunk->address), sizeof(*out));
			copy->latest = index;
			return CUT_NONE;
		}
	}
	return CUT_COPY;
}

/*
 * Tells the kernel what it lacked. False if it has another file there: a process that is not followed is read from
 * /proc afterwards, and may have become another since.
 */
static bool answer_kernel(struct ring_reader *reader, struct space *space, const struct late_stack *late)
{
	const struct copy_key *unknown = &late->unknown_copy;
	uint64_t time = late->header.time;
	struct mapping mapping;
	if (!late->missing_address)
		return true;
	bool is_known = space_mapping(space, late->missing_address, time, &mapping);
	/* The key of a file that holds a copy is not that of the file that was copied. */
	bool matches =
		is_known && late->missing.inode && tables_note_missing(reader->tables, &late->missing, mapping.image);
	if (!unknown->end || (matches && mapping.image->kind != IMAGE_JIT))
		return matches;

	/* No record tells of an mremap(). */
	if (!is_known || (mapping.image->kind != IMAGE_JIT && mapping.origin == NOT_A_COPY))
		space_add_anonymous(space, unknown->start, unknown->end, time);
	bool is_copy = space_find_copy(space, unknown->start, unknown->end, time, &mapping);
	tables_note_copy(reader->tables, unknown, is_copy ? &mapping : NULL);
	return is_copy || matches || !late->missing.inode;
}

static void walk_late(struct ring_reader *reader, const struct late_stack *late)
{
	const struct stack_header *header = &late->header;
	struct stack_copy *copy = copy_for(reader, header->slot, header->id);
	struct space *space = space_of(reader, header);
	copy->late = late;
	struct walk walk = {
		.space = space && answer_kernel(reader, space, late) ? space : NULL,
		.time = header->time,
		.registers = late->registers,
		.uprobes = &late->uprobes,
		.max_frames = header->max_frames ? header->max_frames : reader->maps->capacity,
		.read = read_copy,
		.context = copy,
		.notices = reader->notices,
	};
	struct frame_list *frames = is_sample(header->id) ? &copy->frames : &reader->frames;
	enum stack_cut cut = walk_stack(&walk, frames);
	copy->cut = cut == CUT_COPY ? header->cut : cut;
	vec_deinit(&copy->chunks);
	reader->late_count++;

	const struct image *previous = NULL;
	VEC_FOR (frame, frames) {
		if (frame->image != previous)
			tables_want(reader->tables, frame->image);
		previous = frame->image;
	}
	if (!header->max_frames || is_sample(header->id))
		return;
	reader->late_cuts.events[copy->cut]++;
	add_user_stack(reader, header->id, copy->cut);
}

static void read_finished(struct ring_reader *reader, const struct stack_header *header, size_t size)
{
	const uint64_t *words = (const uint64_t *)(header + 1);
	size_t count = (size - sizeof(*header)) / sizeof(*words);
	if (ring_reader_find(reader, header->id))
		return;
	if (header->type == RECORD_USER_STACK)
		add_user_stack(reader, header->id, read_frames(reader, header, words, count));
	else if (header->type == RECORD_SPACE)
		read_mapping(reader, header, words[0]);
	else
		add_entry(reader, header->id,
			  (struct id_entry){
				  header->type, header->max_frames,
				  .stack = stack_intern_kernel(reader->store, words, count,
							       count == MAX_KERNEL_FRAMES ? CUT_DEPTH : CUT_NONE) });
}

enum stack_cut ring_reader_add_user_frames(struct ring_reader *reader, const struct stack_header *header, size_t count,
					   struct frame_list *frames)
{
	if (is_sample(header->id)) {
		const struct stack_copy *copy = &reader->copies[header->slot % reader->maps->slots];
		frames_add(frames, &copy->frames);
		return copy->cut;
	}
	enum stack_cut cut = read_frames(reader, header, (const uint64_t *)(header + 1), count);
	frames_add(frames, &reader->frames);
	return cut;
}

static void read_record(struct ring_reader *reader, const void *data, size_t size)
{
	const struct stack_header *header = data;
	if (header->type == RECORD_CHUNK)
		read_chunk(reader, data, size);
	else if (header->type == RECORD_LATE)
		walk_late(reader, data);
	else if (header->type == RECORD_SAMPLE)
		ring_reader_read_sample(reader, data, size);
	else
		read_finished(reader, header, size);
}

bool ring_reader_read(struct ring_reader *reader, uint64_t deadline)
{
	uint64_t now = monotonic_ns();
	size_t size;
	for (const struct stack_header *header; (header = spool_next(reader->spool, &size));) {
		read_record(reader, header, size);
		if (header->type != RECORD_CHUNK && monotonic_ns() >= deadline)
			return true;
	}
	spaces_forget_before(reader->spaces, now - MIN(now, RECORD_DELAY_NS));
	return false;
}

struct error *ring_reader_open(struct ring_reader *reader)
{
	TRY(spool_new(reader->maps, &reader->spool));
	reader->copies = xcalloc(reader->maps->slots, sizeof(*reader->copies));
	return NULL;
}

void ring_reader_deinit(struct ring_reader *reader)
{
	spool_free(reader->spool);
	for (size_t i = 0; reader->copies && i < reader->maps->slots; i++) {
		vec_deinit(&reader->copies[i].chunks);
		vec_deinit(&reader->copies[i].frames);
		free(reader->copies[i].kept);
	}
	free(reader->copies);
	TABLE_FOR (entry, &reader->by_id)
		free(entry->pointer);
	sample_batch_deinit(&reader->samples);
	table_deinit(&reader->by_id);
	vec_deinit(&reader->late_ids.runs);
	vec_deinit(&reader->frames);
	vec_deinit(&reader->sample_frames);
}
