#include "stack/store.h"

#include "base/hash.h"
#include "stack/store_parts.h"

struct stack_store *stack_store_new(const struct symbolizer_options *options)
{
	struct stack_store *store = NEW(struct stack_store);
	for (enum stack_cut cut = CUT_NONE; cut < CUT_COUNT; cut++)
		store->empty[cut].cut = cut;
	store->options = *options;
	store->options.downloads = DOWNLOAD_IN_BACKGROUND;
	store->symbolizer = symbolizer_new(&store->options);
	store->kallsyms = kallsyms_new(NULL);
	return store;
}

void stack_store_free(struct stack_store *store)
{
	if (!store)
		return;
	arena_deinit(&store->arena);
	free(store->slots);
	vec_deinit(&store->latest);
	symbolizer_free(store->symbolizer);
	kallsyms_free(store->kallsyms);
	free(store);
}

static bool is_call(const struct stack *stack, const struct stack *caller, struct stack_frame frame)
{
	return stack->caller == caller && memcmp(&stack->frame, &frame, sizeof(frame)) == 0;
}

static const struct stack **find_slot(const struct stack_store *store, const struct stack *caller,
				      struct stack_frame frame)
{
	size_t mask = store->slot_count - 1;
	for (size_t i = hash_mix(hash_bytes(&frame, sizeof(frame)), (uintptr_t)caller) & mask;; i = (i + 1) & mask) {
		const struct stack *stack = store->slots[i];
		if (!stack || is_call(stack, caller, frame))
			return &store->slots[i];
	}
}

static void grow(struct stack_store *store)
{
	AUTO_FREE const struct stack **old = store->slots;
	size_t old_count = store->slot_count;
	store->slot_count = MAX(2 * old_count, 1024);
	store->slots = xcalloc(store->slot_count, sizeof(*store->slots));
	for (size_t i = 0; i < old_count; i++)
		if (old[i])
			*find_slot(store, old[i]->caller, old[i]->frame) = old[i];
}

static const struct stack *intern_call(struct stack_store *store, const struct stack *caller, struct stack_frame frame)
{
	if (3 * store->stack_count >= 2 * store->slot_count)
		grow(store);
	const struct stack **slot = find_slot(store, caller, frame);
	if (!*slot) {
		struct stack stack = {
			.caller = caller, .frame = frame, .count = caller->count + 1, .cut = caller->cut
		};
		*slot = arena_copy(&store->arena, &stack, sizeof(stack));
		store->stack_count++;
		image_ref(frame.image);
	}
	return *slot;
}

const struct stack *stack_intern(struct stack_store *store, const struct stack_frame *frames, size_t count,
				 enum stack_cut cut)
{
	const struct stack *stack = &store->empty[cut];
	/* One stack mostly starts as the one before did, and following that misses the CPU's cache less than the table.
	 */
	for (size_t depth = 0; count--; depth++) {
		if (depth >= store->latest.count || !is_call(store->latest.items[depth], stack, frames[count])) {
			store->latest.count = depth;
			VEC_PUSH(&store->latest, intern_call(store, stack, frames[count]));
		}
		stack = store->latest.items[depth];
	}
	return stack;
}

const struct stack *stack_intern_kernel(struct stack_store *store, const uint64_t *addresses, size_t count,
					enum stack_cut cut)
{
	size_t leaf = 0;
	while (leaf < count && addresses[leaf] >= PERF_CONTEXT_MAX)
		leaf++;
	const struct stack *stack = &store->empty[cut];
	while (count-- > leaf)
		if (addresses[count] < PERF_CONTEXT_MAX)
			stack = intern_call(store, stack,
					    (struct stack_frame){ image_kernel(), addresses[count], count > leaf });
	return stack;
}
