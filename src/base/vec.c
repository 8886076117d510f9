#include "base/vec.h"

#include <string.h>

void *vec_grow(struct arena *arena, void *items, size_t item_size, size_t needed, size_t *capacity)
{
	size_t old_capacity = *capacity;
	*capacity = MAX(MAX(needed, 2 * old_capacity), arena ? 1 : 4); /* Most lists in a tree have one item. */
	if (!arena)
		return xreallocarray(items, *capacity, item_size);
	void *moved = arena_alloc(arena, *capacity * item_size);
	return items ? memcpy(moved, items, old_capacity * item_size) : moved;
}

void vec_deinit(void *vec)
{
	/* Copied as bytes, since each VEC is a type of its own. */
	VEC(void) generic;
	memcpy(&generic, vec, sizeof(generic));
	free(generic.items);
	memset(vec, 0, sizeof(generic));
}
