#include "stack/store.h"

#include "stack/store_parts.h"

struct call {
	const struct stack *caller;
	struct stack_frame frame;
};

static inline bool is_call(const struct stack *stack, const struct stack *caller, struct stack_frame frame)
{
	return stack->caller == caller && memcmp(&stack->frame, &frame, sizeof(frame)) == 0;
}

#define matches(stack, call) is_call(*(stack), (call)->caller, (call)->frame)

DEFINE_MAP_SEARCH(stack_set, struct call, map_hash_bytes, matches);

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
	stack_set_deinit(&store->stacks);
	vec_deinit(&store->latest);
	symbolizer_free(store->symbolizer);
	kallsyms_free(store->kallsyms);
	table_deinit(&store->generated_names);
	free(store);
}

static const struct stack *intern_call(struct stack_store *store, const struct stack *caller, struct stack_frame frame)
{
	bool is_new = false;
	struct stack_set_entry *entry =
		stack_set_claim(&store->stacks, (struct call){ .caller = caller, .frame = frame }, &is_new);
	if (is_new) {
		struct stack stack = { .caller = caller,
				       .frame = frame,
				       .count = caller->count + 1,
				       .cut = caller->cut,
				       .has_generated = caller->has_generated || frame.image->kind == IMAGE_JIT };
		entry->key = arena_copy(&store->arena, &stack, sizeof(stack));
		image_ref(frame.image);
	}
	return entry->key;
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
