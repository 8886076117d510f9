/* The wire format of protocol buffers: as much as pprof's profile.proto uses. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

struct protobuf_field {
	uint64_t number;
	bool has_bytes;
	uint64_t value;	     /* Unless it has bytes. */
	struct reader bytes; /* A string, a message, or packed numbers. */
};

/* False at the end of the message or at damage. Only damage leaves something unread. */
MUST_USE bool protobuf_next(struct reader *message, struct protobuf_field *out);
/* Stores each numeric field whose number is below `count` in `values`, which starts as zeros. */
MUST_USE bool protobuf_read_numbers(struct reader message, uint64_t *values, size_t count);

/* Adds nothing for 0, which is every field's default. */
void protobuf_add_number(struct buf *out, unsigned number, uint64_t value);
void protobuf_add_bytes(struct buf *out, unsigned number, const char *data, size_t size);
/* Adds `message` as a field, and empties it. */
void protobuf_add_message(struct buf *out, unsigned number, struct buf *message);
