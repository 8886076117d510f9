/* What the programs here share. The tests know each function by its name in the stacks. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define FRAME __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

/* Hides a value from the compiler, which would otherwise drop calls or refuse huge sizes. */
#define OPAQUE(value)                                                                                                  \
	({                                                                                                             \
		__typeof__((value) + 0) hidden = (value);                                                              \
		__asm__ volatile("" : "+r"(hidden) : : "memory");                                                      \
		hidden;                                                                                                \
	})

#define HUGE_SIZE OPAQUE((size_t)1 << 60)

/*
 * Defines `name`, which at the start of the program allocates three blocks of `size` bytes and frees two. `allocate`
 * and `release` may use `n`, the size, and `p`, the block. The name ends in the size, for the tests to read.
 */
#define CASE(name, size, allocate, release)                                                                            \
	FRAME __attribute__((constructor)) static void case_##name##_##size(void)                                      \
	{                                                                                                              \
		for (int i = 0; i < OPAQUE(3); i++) {                                                                  \
			const size_t n = size;                                                                         \
			void *p = NULL;                                                                                \
			p = OPAQUE((char *)(allocate));                                                                \
			CHECK(p &&n);                                                                                  \
			if (OPAQUE(i))                                                                                 \
				release;                                                                               \
		}                                                                                                      \
	}
