#include "stack/inbox.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "base/clock.h"

/* A record can be stamped a while before it is submitted, if its probe is preempted. */
#define RECORD_DELAY_NS (2 * NS_PER_SECOND)

enum { STOP_READING = -ETIME };

struct stack_copy {
	uint64_t id;
	VEC(struct stack_chunk) chunks;
	size_t latest;		  /* The chunk that was read last. */
	struct stack_chunk *kept; /* KEPT_CHUNKS of them, from this copy and earlier ones. */
	const struct late_stack *late;
	enum stack_cut cut;
	struct frame_list frames; /* What the walk found, if a sample is to follow. */
};

struct arrival *inbox_find(const struct inbox *inbox, uint64_t id)
{
	const struct table_entry *entry = table_find(&inbox->arrivals, &id, sizeof(id));
	return entry ? entry->pointer : NULL;
}

static void arrive(struct inbox *inbox, uint64_t id, struct arrival arrival)
{
	struct arrival *kept = NEW(struct arrival);
	*kept = arrival;
	table_insert(&inbox->arrivals, &id, sizeof(id), NULL)->pointer = kept;
}

static bool is_sample(uint64_t id)
{
	return (id & STACK_ID_SAMPLE) == STACK_ID_SAMPLE;
}

/* The stack is in inbox->frames. */
static void arrive_user_stack(struct inbox *inbox, uint64_t id, enum stack_cut cut)
{
	const struct stack *stack = stack_intern(inbox->store, inbox->frames.items, inbox->frames.count, cut);
	if (id & STACK_ID_SERIAL)
		late_ids_add(&inbox->late_ids, id, stack);
	else
		arrive(inbox, id, (struct arrival){ RECORD_USER_STACK, .stack = stack });
}

static void apply_record(void *spaces, const struct perf_record *record)
{
	spaces_apply(spaces, record);
}

void inbox_read_records(struct inbox *inbox)
{
	inbox->records_read_at = monotonic_ns();
	if (inbox->records)
		perf_events_drain(inbox->records, apply_record, inbox->spaces);
}

static struct space *space_of(struct inbox *inbox, const struct stack_header *header)
{
	if (header->time >= inbox->records_read_at)
		inbox_read_records(inbox);
	return spaces_find(inbox->spaces, header->pid, header->time);
}

/* Fills inbox->frames. */
static enum stack_cut read_frames(struct inbox *inbox, const struct stack_header *header, const uint64_t *words,
				  size_t count)
{
	enum stack_cut cut = header->cut;
	struct space *space = NULL;
	struct image *file = NULL; /* Most frames are in the same one as their callee. */
	inbox->frames.count = 0;
	for (const uint64_t *word = words; word < words + count; word++) {
		struct stack_frame frame = { .place = *word & FRAME_WORD_PLACE,
					     .is_return = !!(*word & FRAME_WORD_RETURN) };
		if (*word & FRAME_WORD_GENERATED) {
			space = space ? space : space_of(inbox, header);
			frame.image = space ? space_generated_code(space) : NULL;
		} else {
			if (!file || file->id != frame.place >> 32)
				file = spaces_image(inbox->spaces, frame.place >> 32);
			frame.image = file;
			frame.place = (uint32_t)frame.place;
		}
		if (!frame.image) {
			cut = CUT_NO_PROCESS;
			inbox->late_cuts.events[cut]++;
			break;
		}
		VEC_PUSH(&inbox->frames, frame);
	}
	return cut;
}

static void read_token(struct inbox *inbox, const struct stack_header *header, uint64_t address)
{
	struct arrival token = { .type = RECORD_SPACE };
	struct space *space = space_of(inbox, header);
	token.image = space ? space_module(space, address, header->time, &token.bias) : NULL;
	if (token.image)
		image_share(token.image);
	arrive(inbox, header->id, token);
}

static struct stack_copy *copy_for(struct inbox *inbox, uint32_t slot, uint64_t id)
{
	struct stack_copy *copy = &inbox->copies[slot % inbox->maps->slots];
	if (copy->id != id)
		copy->chunks.count = 0;
	copy->id = id;
	return copy;
}

static void read_chunk(struct inbox *inbox, const struct stack_chunk *chunk, size_t size)
{
	struct stack_copy *copy = copy_for(inbox, chunk->slot, chunk->id);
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
static bool answer_kernel(struct inbox *inbox, struct space *space, const struct late_stack *late)
{
	const struct copy_key *unknown = &late->unknown_copy;
	uint64_t time = late->header.time;
	struct mapping mapping;
	if (!late->missing_address)
		return true;
	bool is_known = space_mapping(space, late->missing_address, time, &mapping);
	/* The key of a file that holds a copy is not that of the file that was copied. */
	bool matches =
		is_known && late->missing.inode && tables_note_missing(inbox->tables, &late->missing, mapping.image);
	if (!unknown->end || (matches && mapping.image->kind != IMAGE_JIT))
		return matches;

	/* No record tells of an mremap(). */
	if (!is_known || (mapping.image->kind != IMAGE_JIT && mapping.origin == NOT_A_COPY))
		space_add_anonymous(space, unknown->start, unknown->end, time);
	bool is_copy = space_find_copy(space, unknown->start, unknown->end, time, &mapping);
	tables_note_copy(inbox->tables, unknown, is_copy ? &mapping : NULL);
	return is_copy || matches || !late->missing.inode;
}

static void walk_late(struct inbox *inbox, const struct late_stack *late)
{
	const struct stack_header *header = &late->header;
	struct stack_copy *copy = copy_for(inbox, header->slot, header->id);
	struct space *space = space_of(inbox, header);
	copy->late = late;
	struct walk walk = {
		.space = space && answer_kernel(inbox, space, late) ? space : NULL,
		.time = header->time,
		.registers = late->registers,
		.uprobes = &late->uprobes,
		.max_frames = header->max_frames ? header->max_frames : inbox->maps->capacity,
		.read = read_copy,
		.context = copy,
		.notices = inbox->notices,
	};
	struct frame_list *frames = is_sample(header->id) ? &copy->frames : &inbox->frames;
	enum stack_cut cut = walk_stack(&walk, frames);
	copy->cut = cut == CUT_COPY ? header->cut : cut;
	vec_deinit(&copy->chunks);
	inbox->late_count++;

	const struct image *previous = NULL;
	VEC_FOR (frame, frames) {
		if (frame->image != previous)
			tables_want(inbox->tables, frame->image);
		previous = frame->image;
	}
	if (!header->max_frames || is_sample(header->id))
		return;
	inbox->late_cuts.events[copy->cut]++;
	arrive_user_stack(inbox, header->id, copy->cut);
}

static void read_finished(struct inbox *inbox, const struct stack_header *header, size_t size)
{
	const uint64_t *words = (const uint64_t *)(header + 1);
	size_t count = (size - sizeof(*header)) / sizeof(*words);
	if (inbox_find(inbox, header->id))
		return;
	if (header->type == RECORD_USER_STACK)
		arrive_user_stack(inbox, header->id, read_frames(inbox, header, words, count));
	else if (header->type == RECORD_SPACE)
		read_token(inbox, header, words[0]);
	else
		arrive(inbox, header->id,
		       (struct arrival){
			       header->type, header->max_frames,
			       .stack = stack_intern_kernel(inbox->store, words, count,
							    count == MAX_KERNEL_FRAMES ? CUT_DEPTH : CUT_NONE) });
}

enum stack_cut inbox_add_user_frames(struct inbox *inbox, const struct stack_header *header, size_t count,
				     struct frame_list *frames)
{
	if (is_sample(header->id)) {
		const struct stack_copy *copy = &inbox->copies[header->slot % inbox->maps->slots];
		frames_add(frames, &copy->frames);
		return copy->cut;
	}
	enum stack_cut cut = read_frames(inbox, header, (const uint64_t *)(header + 1), count);
	frames_add(frames, &inbox->frames);
	return cut;
}

static int read_record(void *context, void *data, size_t size)
{
	struct inbox *inbox = context;
	const struct stack_header *header = data;
	if (header->type == RECORD_CHUNK) {
		read_chunk(inbox, data, size);
		return 0;
	}
	if (header->type == RECORD_LATE)
		walk_late(inbox, data);
	else if (header->type == RECORD_SAMPLE)
		inbox_read_sample(inbox, data, size);
	else
		read_finished(inbox, header, size);
	return monotonic_ns() < inbox->deadline ? 0 : STOP_READING;
}

bool inbox_read(struct inbox *inbox, uint64_t deadline)
{
	uint64_t now = monotonic_ns();
	inbox->deadline = deadline;
	__atomic_store_n(&inbox->maps->shared->reader_woken, false, __ATOMIC_SEQ_CST);
	if (ring_buffer__consume(inbox->ring) == STOP_READING)
		return true;
	spaces_forget_before(inbox->spaces, now - MIN(now, RECORD_DELAY_NS));
	return false;
}

struct error *inbox_open(struct inbox *inbox)
{
	inbox->ring = ring_buffer__new(inbox->maps->fds[MAP_RING], read_record, inbox, NULL);
	if (!inbox->ring)
		return error_errno(errno, "cannot map the ring buffer for stacks");
	inbox->copies = xcalloc(inbox->maps->slots, sizeof(*inbox->copies));
	return NULL;
}

void inbox_deinit(struct inbox *inbox)
{
	ring_buffer__free(inbox->ring);
	for (size_t i = 0; inbox->copies && i < inbox->maps->slots; i++) {
		vec_deinit(&inbox->copies[i].chunks);
		vec_deinit(&inbox->copies[i].frames);
		free(inbox->copies[i].kept);
	}
	free(inbox->copies);
	TABLE_FOR (entry, &inbox->arrivals)
		free(entry->pointer);
	sample_batch_deinit(&inbox->samples);
	table_deinit(&inbox->arrivals);
	vec_deinit(&inbox->late_ids.runs);
	vec_deinit(&inbox->frames);
	vec_deinit(&inbox->sample_frames);
}
