/* Adding stacks to a profile. Each distinct frame is named once, and after that costs one lookup. */
#include "base/hash.h"
#include "stack/store_parts.h"

enum { FIRST_SLOT_COUNT = 1024 };

/* The profile's frames for one of ours. */
struct placed_frame {
	struct stack_frame frame;
	uint32_t first; /* Where they are in store->ids. Or the only one, which saves a cache miss. */
	uint32_t count;
};

static void add_id(struct stack_store *store, struct profile *profile, struct frame frame)
{
	VEC_PUSH(&store->ids, profile_frame(profile, &frame));
}

/* Adds to store->ids: the function, then the calls that are inlined there. */
static void name_frame(struct stack_store *store, const struct stack_frame *frame, struct profile *profile)
{
	struct image *image = frame->image;
	if (image->elf) {
		const struct code_name *code =
			symbolizer_name(store->symbolizer, image->elf, frame->place - frame->is_return);
		for (size_t i = 0; i < code->frame_count; i++) {
			const struct source_frame *source = &code->frames[i];
			add_id(store, profile,
			       (struct frame){ source->function, code->module, source->file, source->line,
					       i ? FRAME_INLINED : FRAME_USER });
		}
		return;
	}
	/* With no idea where functions start, naming by address would only break the graph into slivers. */
	struct address_name name = stack_frame_name(store, frame);
	enum frame_kind kind = image->kind == IMAGE_KERNEL ? FRAME_KERNEL
			       : image->kind == IMAGE_JIT  ? FRAME_JIT
							   : FRAME_USER;
	const char *function = name.function ? name.function : name.module ? name.module : "[unknown]";
	add_id(store, profile, (struct frame){ .name = function, .module = name.module, .kind = kind });
}

static size_t home_of(const struct stack_store *store, const struct stack_frame *frame)
{
	return hash_mix((uintptr_t)frame->image, frame->place) & (store->placed_slots - 1);
}

static struct placed_frame *find_slot(const struct stack_store *store, const struct stack_frame *frame)
{
	for (size_t i = home_of(store, frame);; i = (i + 1) & (store->placed_slots - 1)) {
		struct placed_frame *placed = &store->placed[i];
		if (!placed->count || memcmp(&placed->frame, frame, sizeof(*frame)) == 0)
			return placed;
	}
}

static void make_room(struct stack_store *store, size_t more)
{
	size_t old_slots = store->placed_slots, needed = 2 * (store->placed_count + more);
	if (needed < old_slots)
		return;
	AUTO_FREE struct placed_frame *old = store->placed;
	store->placed_slots = power_of_two_above(MAX(needed + 1, FIRST_SLOT_COUNT));
	store->placed = xcalloc(store->placed_slots, sizeof(*store->placed));
	for (size_t i = 0; i < old_slots; i++)
		if (old[i].count)
			*find_slot(store, &old[i].frame) = old[i];
}

static void place(struct stack_store *store, const struct stack_frame *frame, struct profile *profile,
		  struct placed_frame *placed)
{
	size_t first = store->ids.count;
	name_frame(store, frame, profile);
	*placed = (struct placed_frame){ *frame, first, store->ids.count - first };
	if (placed->count == 1)
		placed->first = store->ids.items[--store->ids.count];
	store->placed_count++;
}

static void list_frames(struct stack_store *store, const struct stack_frame *frames, size_t count,
			struct profile *profile, struct index_list *ids)
{
	make_room(store, count);
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&store->placed[home_of(store, &frames[i])]);
	while (count--) {
		struct placed_frame *placed = find_slot(store, &frames[count]);
		if (!placed->count)
			place(store, &frames[count], profile, placed);
		for (size_t i = 0; i < placed->count; i++)
			VEC_PUSH(ids, placed->count == 1 ? placed->first : store->ids.items[placed->first + i]);
	}
}

static void forget_stale_names(struct stack_store *store)
{
	size_t version = stack_store_refresh(store);
	if (version == store->placed_version)
		return;
	free(TAKE(store->placed));
	store->placed_slots = store->placed_count = store->ids.count = 0;
	store->placed_version = version;
}

uint32_t stack_to_profile(struct stack_store *store, const struct stack *stack, struct profile *profile, uint32_t node)
{
	forget_stale_names(store);
	store->path.count = store->unplaced.count = 0;
	if (stack->cut)
		VEC_PUSH(&store->path, profile_frame(profile, &(struct frame){ .name = TRUNCATED_FRAME }));
	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
		VEC_PUSH(&store->unplaced, rest->frame);
	list_frames(store, store->unplaced.items, store->unplaced.count, profile, &store->path);
	VEC_FOR (id, &store->path)
		node = profile_child(profile, node, *id);
	return node;
}
