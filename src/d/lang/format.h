/* The formats of printf(), printa(), system() and freopen(), parsed and checked at compile time. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum format_flag {
	FORMAT_ALTERNATE = 1 << 0,	   /* # */
	FORMAT_ZERO_PAD = 1 << 1,	   /* 0 */
	FORMAT_LEFT = 1 << 2,		   /* - */
	FORMAT_PLUS = 1 << 3,		   /* + */
	FORMAT_GROUP = 1 << 4,		   /* ' */
	FORMAT_SPACE = 1 << 5,		   /* a space */
	FORMAT_AGGREGATION = 1 << 6,	   /* @: takes the next aggregation's value, not the next key. */
	FORMAT_DYNAMIC_WIDTH = 1 << 7,	   /* *: an argument before the value. */
	FORMAT_DYNAMIC_PRECISION = 1 << 8, /* .*: an argument before the value, and after a dynamic width. */
};

/* Literal text, then at most one conversion. */
struct format_item {
	const char *text; /* With %% reduced to %. */
	char conversion;  /* One of "aAcCdeEfgGikopsSTuxXY", or 0 when there is only text. */
	char length[3];	  /* "", "h", "hh", "l", "ll", "L", "j", "z", "t" or "w". A value's own type gives its size. */
	unsigned flags;
	int width;     /* 0 if none. %? is already the width of a pointer in hexadecimal. */
	int precision; /* -1 if none. */
};

struct print_format {
	const char *text; /* As written. */
	VEC(struct format_item) items;
};

MUST_USE struct error *format_parse(struct arena *arena, const char *text, unsigned pointer_size,
				    const struct print_format **out);
