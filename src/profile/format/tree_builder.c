#include "profile/format/tree_builder.h"

void tree_builder_deinit(struct tree_builder *builder)
{
	vec_deinit(&builder->frames);
}

struct error *tree_builder_flush(struct tree_builder *builder)
{
	struct import *import = builder->import;
	const uint32_t *frames = builder->frames.items;
	struct profile_walk walks[PROFILE_WALKS];
	for (size_t i = 0; i < builder->count; i++)
		walks[i] = (struct profile_walk){ .next = i ? walks[i - 1].end : frames,
						  .end = frames + builder->ends[i] };
	profile_walk(import->profile, walks, builder->count);
	for (size_t i = 0; i < builder->count; i++)
		import_add(import, walks[i].node, builder->samples[i]);
	builder->frames.count = builder->count = 0;
	return import_check_nodes(import->profile);
}

struct error *tree_builder_add(struct tree_builder *builder, struct profile_sample sample)
{
	struct index_list *stack = &builder->import->stack;
	/* profile_add() would make this frame itself, but out of its turn. */
	if (!stack->count)
		VEC_PUSH(stack, profile_frame(builder->import->profile, &(struct frame){ .name = PROFILE_NO_STACK }));
	VEC_RESERVE(&builder->frames, builder->frames.count + stack->count);
	uint32_t *frames = builder->frames.items + builder->frames.count;
	builder->frames.count += stack->count;
	while (stack->count)
		*frames++ = stack->items[--stack->count];
	builder->ends[builder->count] = builder->frames.count;
	builder->samples[builder->count++] = sample;
	return builder->count < PROFILE_WALKS ? NULL : tree_builder_flush(builder);
}
