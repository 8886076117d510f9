/* Where library code sends messages that are not failures. Only src/command/cli decides how they reach the user. */
#pragma once

#include "base/error.h"

enum notice_kind {
	NOTICE_WARNING,	 /* Always shown. */
	NOTICE_INFO,	 /* Hidden by -q. */
	NOTICE_DETAIL,	 /* Shown by -v. */
	NOTICE_PROGRESS, /* Shown on a terminal only, until the next message. An empty one clears it. */
};

struct notices {
	void (*show)(struct notices *notices, enum notice_kind kind, const char *message);
};

/* A NULL `notices` drops the message. */
void notice(struct notices *notices, enum notice_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
/* Shows `error`, if there is one, as a warning, and frees it. */
void notice_error(struct notices *notices, struct error *error);
