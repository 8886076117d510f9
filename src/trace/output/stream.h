/* Buffered output that a script can redirect. The first failure is kept, and what follows it is discarded. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct stream {
	struct buf text; /* Not yet written. */
	int fd;
	bool is_terminal;
	int home_fd;
	const char *home_name;
	char *path; /* Of the file that freopen() chose, or NULL. */
	struct error *failure;
};

void stream_init(struct stream *stream, int fd, const char *name);
void stream_deinit(struct stream *stream);

void stream_flush(struct stream *stream);

/* Call between lines, so that memory stays bounded. */
static inline void stream_flush_if_full(struct stream *stream)
{
	if (stream->text.size >= 64 * 1024)
		stream_flush(stream);
}

/* Hands over the failure, if there was one. */
MUST_USE struct error *stream_check(struct stream *stream);

/* Appends to `path` from now on. An empty path goes back to the first descriptor. */
MUST_USE struct error *stream_redirect(struct stream *stream, const char *path);
void stream_truncate(struct stream *stream);
