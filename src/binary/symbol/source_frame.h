/* A function, or a call that was inlined into one. Portable. */
#pragma once

#include <stdint.h>

struct source_frame {
	const char *function; /* Demangled. */
	const char *file;     /* NULL if unknown, or if lines were not asked for. */
	uint32_t line;
};
