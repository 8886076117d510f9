#include "profile/format/sink.h"

#include <zlib.h>

#include "base/file.h"

enum { BLOCK_SIZE = 128 * 1024, GZIP_WRAPPER = 16, DEFAULT_MEMORY_LEVEL = 8 };

void sink_init(struct sink *sink, int fd, const char *name, bool compress)
{
	*sink = (struct sink){ .fd = fd, .name = name, .gzip = compress ? NEW(z_stream) : NULL };
	if (compress && deflateInit2(sink->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
				     DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); /* Out of memory. */
}

void sink_deinit(struct sink *sink)
{
	if (sink->gzip)
		deflateEnd(sink->gzip);
	free(sink->gzip);
	buf_deinit(&sink->text);
}

static struct error *write_compressed(struct sink *sink, const char *data, size_t size, int flush)
{
	sink->gzip->next_in = (Bytef *)data;
	sink->gzip->avail_in = size;
	do {
		Bytef packed[16 * 1024];
		sink->gzip->next_out = packed;
		sink->gzip->avail_out = sizeof(packed);
		deflate(sink->gzip, flush);
		TRY(fd_write_all(sink->fd, sink->name, packed, sizeof(packed) - sink->gzip->avail_out));
	} while (!sink->gzip->avail_out);
	return NULL;
}

static struct error *write_block(struct sink *sink, const struct buf *block)
{
	if (!sink->gzip)
		return fd_write_all(sink->fd, sink->name, block->data, block->size);
	for (size_t at = 0; at < block->size; at += BLOCK_SIZE)
		TRY(write_compressed(sink, block->data + at, MIN(block->size - at, BLOCK_SIZE), Z_NO_FLUSH));
	return NULL;
}

static struct error *write_text(struct sink *sink)
{
	TRY(write_block(sink, &sink->text));
	buf_resize(&sink->text, 0);
	return NULL;
}

struct error *sink_write(struct sink *sink, const struct buf *block)
{
	TRY(write_text(sink));
	return write_block(sink, block);
}

struct error *sink_drain(struct sink *sink)
{
	return sink->text.size < BLOCK_SIZE ? NULL : write_text(sink);
}

struct error *sink_finish(struct sink *sink)
{
	TRY(write_text(sink));
	return sink->gzip ? write_compressed(sink, NULL, 0, Z_FINISH) : NULL;
}
