/* Reading a profile in any format, plain or gzip, from a file or a pipe. */
#pragma once

#include "base/notice.h"
#include "profile/format/format.h"
#include "profile/format/scan.h"

struct read_options {
	const struct format *format; /* NULL to detect it from the content. */
	const char *event; /* The event or sample type to read, where there are several; NULL for the usual one. */
	const char *unit;  /* What the numbers count, in formats that do not say; NULL for samples. */
	unsigned counts;   /* How many numbers end a folded line, 1 or 2; 0 to judge by the lines. */
	enum comma_meaning comma;
	bool count_samples; /* Weigh each sample as 1, whatever its period. */
	bool no_inline;	    /* These two say what to look up for a recording. */
	bool lines;
	struct notices *notices; /* Hears of bad lines. */
};

/* Both add to `profile`, which is initialised and may already hold samples of the same unit. "-" is stdin. */
MUST_USE struct error *profile_read_path(const char *path, const struct read_options *options, struct profile *profile);
/* `name` is for messages. `fd` stays open. */
MUST_USE struct error *profile_read_fd(int fd, const char *name, const struct read_options *options,
				       struct profile *profile);
