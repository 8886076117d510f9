/* The text of a program, and places in it. */
#pragma once

#include "base/macros.h"

#define SOURCE_SIZE_MAX (16 << 20)

/* Which part of a probe description the last field of a short one is: -P, -m, -f, -n (and scripts), or -i. */
enum probe_field { PROBE_PROVIDER, PROBE_MODULE, PROBE_FUNCTION, PROBE_NAME, PROBE_ID };

enum source_kind {
	SOURCE_SCRIPT,	  /* A file given with -s. */
	SOURCE_SPECIFIER, /* Text given with -n and its kin. */
	SOURCE_LIBRARY,
	SOURCE_TYPE_NAME, /* A built-in's signature, or the type of a probe's argument. */
};

struct source {
	enum source_kind kind;
	const char *name; /* A path, or a specifier's text as it was given. */
	const char *text; /* UTF-8 with LF line ends, after preprocessing, and followed by a NUL. */
	uint32_t size;
	enum probe_field last_field;
};

struct span {
	const struct source *source;
	uint32_t offset;
	uint32_t length;
};

/* A place as the user knows it: the preprocessor's line markers are followed. */
struct location {
	const char *file; /* Not NUL-terminated. */
	int file_length;
	bool is_included; /* In another file than the source itself. */
	uint32_t line;
	uint32_t column;
};

/* Takes time in proportion to the offset: it is for messages. */
struct location span_locate(struct span span);
