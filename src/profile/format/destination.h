/* An output file that is replaced all at once, or not at all. */
#pragma once

#include "base/error.h"

struct destination;

/* Checks that `path` can be written, and changes nothing. "-" is stdout. */
MUST_USE struct error *destination_open(const char *path, struct destination **out);
/* Discards what has not been committed. Accepts NULL. */
void destination_close(struct destination *destination);

/* False for stdout, a FIFO or a device, which are written in place. */
bool destination_is_file(const struct destination *destination);
bool destination_is_terminal(const struct destination *destination);
/* Whether both lead to one file, by whatever names. */
bool destination_is_same(const struct destination *a, const struct destination *b);

/* Gives the descriptor to write to, which stays the destination's own. */
MUST_USE struct error *destination_begin(struct destination *destination, int *fd);
MUST_USE struct error *destination_commit(struct destination *destination);

enum stream_mode { STREAM_REPLACE, STREAM_APPEND };

/* For output that is read as it comes. The file is found, and gets its owner, as any other does. */
MUST_USE struct error *destination_open_stream(const char *path, enum stream_mode mode, int *out);
