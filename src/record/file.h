/* The .dowse file: a header, then compressed chunks, each with its checksum. docs/recordings.md describes it. Portable.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "record/recording.h"

#define RECORDING_MAGIC "\211DOWSE\r\n"

enum { RECORDING_VERSION = 1 };

/* A zeroed one is at the start of a file. */
struct recording_writer {
	struct ZSTD_CCtx_s *compressor;
	uint32_t chunk_count;
};

void recording_writer_deinit(struct recording_writer *writer);
/* Adds the file's next bytes to `out`: the recording's chunk, after the header if that is the first. */
void recording_write_chunk(struct recording_writer *writer, const struct recording *recording, struct buf *out);

/* Set `sinks` and `recording.namer` after recording_reader_init(). */
struct recording_reader {
	struct recording recording;
	struct recording_sink *sinks;
	uint32_t chunk_count;
	uint64_t whole_size; /* Of the header and the chunks that have been handed over. */
	uint64_t unpacked_size;
	size_t text_size;
	struct buf pending;
};

void recording_reader_init(struct recording_reader *reader);
void recording_reader_deinit(struct recording_reader *reader);
/* Takes the file's next bytes, and hands over each chunk that they complete. */
MUST_USE struct error *recording_read(struct recording_reader *reader, const void *bytes, size_t size);
/* At the end of the file. If its last chunk was missing, this hands over an empty one in its place, and sets `is_cut`.
 */
MUST_USE struct error *recording_read_end(struct recording_reader *reader, bool *is_cut);
