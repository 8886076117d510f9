/* Futures and streams of well-known libraries, which poll certain members whenever they are polled themselves. */
#pragma once

#include <stdbool.h>

enum wrapper_kind {
	WRAPPER_SILENT,	    /* It has no frame, and its other members do not matter. */
	WRAPPER_NAMED,	    /* It has a frame, and its other members are searched as any future's are. */
	WRAPPER_SHARED,	    /* What it waits on belongs to no one task. */
	WRAPPER_POLL_FN,    /* Macros make these. */
	WRAPPER_VEC,	    /* It is polled only as a member of another wrapper. */
	WRAPPER_UNORDERED,  /* A list of futures. */
	WRAPPER_ZIP,	    /* Of futures-lite. */
	WRAPPER_CONNECTION, /* hyper's HTTP/1. */
	WRAPPER_SEALED,	    /* What it holds may have been dropped. */
};

struct wrapper {
	const char *path;   /* With no generic arguments. It may end in `*`. */
	const char *polled; /* Members or whole variants, with spaces between them. NULL for all. */
	enum wrapper_kind kind;
};

/* NULL if the type is not known. */
const struct wrapper *wrapper_of(const char *path);
bool wrapper_polls(const struct wrapper *wrapper, const char *name);
