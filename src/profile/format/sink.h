/* Where exporters write: they add to `text`, and call sink_drain() now and then so that it stays small. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct sink {
	struct buf text;
	int fd;
	const char *name;
	struct z_stream_s *gzip; /* NULL for plain output. */
};

/* `fd` stays open, and `name` is for messages. */
void sink_init(struct sink *sink, int fd, const char *name, bool compress);
void sink_deinit(struct sink *sink);

MUST_USE struct error *sink_drain(struct sink *sink);
/* Writes `text`, and then a block that was made elsewhere. */
MUST_USE struct error *sink_write(struct sink *sink, const struct buf *block);
MUST_USE struct error *sink_finish(struct sink *sink);
