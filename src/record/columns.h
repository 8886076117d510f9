/* What a chunk holds before it is compressed. docs/recordings.md describes it. Portable. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/reader.h"
#include "record/recording.h"

enum { MOST_ROWS_IN_TABLE = 1 << 22, MOST_TEXT_IN_TABLE = 64 << 20 };

struct size_list VEC_OF(size_t);

/* Adds the chunk to `out`, and to `ends` the places where one kind of data gives way to another. */
void columns_write(const struct recording *recording, struct buf *out, struct size_list *ends);
/* Adds a chunk to a recording that has handed over its last. `text_size` is the caller's, and starts as 0. */
MUST_USE struct error *columns_read(struct reader bytes, struct recording *recording, size_t *text_size);
