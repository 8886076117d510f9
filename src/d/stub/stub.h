/* -h and -G: the files that a program's build makes from its provider definitions. Neither needs any privilege. */
#pragma once

#include "d/lang/lang.h"

enum stub_kind { STUB_HEADER, STUB_OBJECT };

struct stub_request {
	const struct lang_options *options;
	struct string_list scripts;  /* At least one. */
	struct string_list operands; /* For -G, the program's object files. */
};

MUST_USE struct error *stub_make(enum stub_kind kind, const struct stub_request *request, struct buf *out);
/* The first script's name with another ending, in the current folder. Free it. */
NEVER_NULL char *stub_default_path(enum stub_kind kind, const struct stub_request *request);
