/*
 * Growable arrays. A zeroed one is empty.
 *
 *	VEC(int) numbers = { 0 };
 *	VEC_PUSH(&numbers, 7);
 *	VEC_FOR (number, &numbers)
 *		total += *number;
 *	vec_deinit(&numbers);
 *
 * `struct int_list VEC_OF(int);` declares a named one. ARENA_PUSH grows inside an arena, and needs no vec_deinit().
 */
#pragma once

#include "base/arena.h"

#define VEC_OF(type)                                                                                                   \
	{                                                                                                              \
		__typeof__(type) *items;                                                                               \
		size_t count;                                                                                          \
		size_t capacity;                                                                                       \
	}
#define VEC(type) struct VEC_OF(type)

/* Returns `items`, moved to room for at least `needed`. With a NULL arena the room is on the heap. */
NEVER_NULL void *vec_grow(struct arena *arena, void *items, size_t item_size, size_t needed, size_t *capacity);
void vec_deinit(void *vec);

#define AUTO_VEC AUTO(vec_deinit)

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

#define ARENA_RESERVE(arena, vec, needed)                                                                              \
	((needed) > (vec)->capacity || !(vec)->items                                                                   \
		 ? (void)((vec)->items = vec_grow(arena, (vec)->items, VEC_ITEM_SIZE(vec), needed, &(vec)->capacity))  \
		 : (void)0)
#define VEC_RESERVE(vec, needed) ARENA_RESERVE(NULL, vec, needed)

/* Both yield a pointer to the new item, valid until the next push. */
#define ARENA_PUSH(arena, vec, ...)                                                                                    \
	({                                                                                                             \
		__typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                                       \
		ARENA_RESERVE(arena, vec, (vec)->count + 1);                                                           \
		(vec)->items[(vec)->count] = pushed_;                                                                  \
		&(vec)->items[(vec)->count++];                                                                         \
	})
#define VEC_PUSH(vec, ...) ARENA_PUSH(NULL, vec, __VA_ARGS__)

#define VEC_LAST(vec) (&(vec)->items[(vec)->count - 1])

/* `vec` is evaluated once. A `for` declares one type only, so it is kept in a pointer to an item. */
#define VEC_FOR(item, vec)                                                                                             \
	for (__typeof__(*(vec)->items) *item##_vec = (void *)(vec), *item = VEC_OF_LOOP(item, vec)->items;             \
	     item && item < VEC_OF_LOOP(item, vec)->items + VEC_OF_LOOP(item, vec)->count; item++)
#define VEC_OF_LOOP(item, vec) ((__typeof__(&*(vec)))(void *)item##_vec)

/* For items that == compares. */
#define VEC_CONTAINS(vec, wanted)                                                                                      \
	({                                                                                                             \
		size_t left_ = (vec)->count;                                                                           \
		while (left_ && (vec)->items[left_ - 1] != (wanted))                                                   \
			left_--;                                                                                       \
		left_ > 0;                                                                                             \
	})

#define VEC_SORT(vec, compare)                                                                                         \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare) : (void)0)

struct string_list VEC_OF(const char *);
