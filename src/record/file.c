#include "record/file.h"

#include <inttypes.h>
#include <stddef.h>
#include <zlib.h>
#include <zstd.h>

#include "record/columns.h"

enum {
	COMPRESSION_LEVEL = 6,
	SHORTEST_BLOCK = 256, /* A block has its own codes, which suit one column, but they take room. */
	LARGEST_CHUNK = 64 << 20,
	/* Past the first FREE_BYTES, chunks may grow no more than MOST_GROWTH times. */
	FREE_BYTES = 64 << 20,
	MOST_GROWTH = 500,
};

struct file_header {
	char magic[sizeof(RECORDING_MAGIC) - 1];
	uint32_t version;
};

/* It has a checksum of its own, so that a damaged size is not taken for a file that was cut short. */
struct chunk_header {
	uint32_t number;
	uint32_t packed_size;
	uint32_t unpacked_size;
	uint32_t checksum;
	uint32_t header_checksum;
};

static uint32_t checksum(const void *data, size_t size)
{
	return crc32(0, data, size);
}

static uint32_t header_checksum(const struct chunk_header *header)
{
	return checksum(header, offsetof(struct chunk_header, header_checksum));
}

void recording_writer_deinit(struct recording_writer *writer)
{
	ZSTD_freeCCtx(writer->compressor);
}

static void pack(ZSTD_CCtx *compressor, ZSTD_inBuffer *in, ZSTD_EndDirective directive, struct buf *out)
{
	for (size_t left = 1; left;) {
		ZSTD_outBuffer room = { .dst = buf_reserve(out, ZSTD_CStreamOutSize()), .size = ZSTD_CStreamOutSize() };
		left = ZSTD_compressStream2(compressor, &room, in, directive);
		if (ZSTD_isError(left))
			abort(); /* Out of memory. */
		buf_resize(out, out->size + room.pos);
	}
}

static void start_file(struct recording_writer *writer, struct buf *out)
{
	writer->compressor = ZSTD_createCCtx();
	if (!writer->compressor)
		abort(); /* Out of memory. */
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	struct file_header header = { .version = RECORDING_VERSION };
	memcpy(header.magic, RECORDING_MAGIC, sizeof(header.magic));
	buf_add(out, &header, sizeof(header));
}

void recording_write_chunk(struct recording_writer *writer, const struct recording *recording, struct buf *out)
{
	if (!writer->compressor)
		start_file(writer, out);
	AUTO_BUF struct buf plain = { 0 }, packed = { 0 };
	AUTO_VEC struct size_list ends = { 0 };
	columns_write(recording, &plain, &ends);
	ZSTD_CCtx_setPledgedSrcSize(writer->compressor, plain.size);
	ZSTD_inBuffer in = { .src = plain.data };
	VEC_FOR (end, &ends) {
		in.size = *end;
		if (in.size - in.pos >= SHORTEST_BLOCK && in.size < plain.size)
			pack(writer->compressor, &in, ZSTD_e_flush, &packed);
	}
	in.size = plain.size;
	pack(writer->compressor, &in, ZSTD_e_end, &packed);

	struct chunk_header header = { .number = writer->chunk_count++,
				       .packed_size = packed.size,
				       .unpacked_size = plain.size,
				       .checksum = checksum(packed.data, packed.size) };
	header.header_checksum = header_checksum(&header);
	buf_add(out, &header, sizeof(header));
	buf_add(out, packed.data, packed.size);
}

void recording_reader_init(struct recording_reader *reader)
{
	*reader = (struct recording_reader){ 0 };
	recording_init(&reader->recording);
}

void recording_reader_deinit(struct recording_reader *reader)
{
	recording_deinit(&reader->recording);
	buf_deinit(&reader->pending);
}

static struct error *check_file_header(const struct file_header *header)
{
	if (memcmp(header->magic, RECORDING_MAGIC, sizeof(header->magic)) != 0)
		return error_hint(error_new("it does not start as a recording does"),
				  "A recording is binary, and does not survive being copied as text.");
	if (header->version == RECORDING_VERSION)
		return NULL;
	return error_hint(error_new("it is a recording of version %" PRIu32 ", and this dowse reads version %d",
				    header->version, RECORDING_VERSION),
			  "Convert it with a later dowse.");
}

static struct error *check_chunk_header(const struct recording_reader *reader, const struct chunk_header *header)
{
	if (header->header_checksum != header_checksum(header))
		return error_new("its header does not match its checksum");
	if (header->number != reader->chunk_count)
		return error_new("it is out of order");
	if (header->packed_size > LARGEST_CHUNK || header->unpacked_size > LARGEST_CHUNK)
		return error_new("it is larger than the limit of %d MiB", LARGEST_CHUNK >> 20);
	uint64_t unpacked = reader->unpacked_size + header->unpacked_size;
	if (unpacked > FREE_BYTES && unpacked / MOST_GROWTH > reader->whole_size + header->packed_size)
		return error_new("it grows more than the limit of %d times", MOST_GROWTH);
	return NULL;
}

static struct error *unpack(struct recording_reader *reader, const struct chunk_header *header, const void *packed)
{
	if (header->checksum != checksum(packed, header->packed_size))
		return error_new("it does not match its checksum");
	AUTO_FREE char *plain = xmalloc(header->unpacked_size + 1);
	if (ZSTD_decompress(plain, header->unpacked_size, packed, header->packed_size) != header->unpacked_size)
		return error_new("it cannot be decompressed");
	reader->unpacked_size += header->unpacked_size;
	return columns_read(reader_of(plain, header->unpacked_size), &reader->recording, &reader->text_size);
}

/* Leaves `bytes` as they were if they hold no whole chunk. */
static struct error *read_chunk(struct recording_reader *reader, struct reader *bytes)
{
	struct reader rest = *bytes, packed;
	struct chunk_header header;
	if (reader->recording.is_over && reader_left(bytes))
		return error_new("it comes after the recording's end");
	if (!read_bytes(&rest, sizeof(header), &header))
		return NULL;
	TRY(check_chunk_header(reader, &header));
	if (!read_slice(&rest, header.packed_size, &packed))
		return NULL;
	TRY(unpack(reader, &header, packed.at));
	recording_hand_over(&reader->recording, reader->sinks);
	reader->chunk_count++;
	reader->whole_size += rest.at - bytes->at;
	*bytes = rest;
	return NULL;
}

static struct error *explain_damage(const struct recording_reader *reader, struct error *error)
{
	error = error_wrap(error, "the recording is damaged in the chunk at byte %" PRIu64, reader->whole_size);
	if (!reader->chunk_count)
		return error;
	return error_hint(error, "To use what comes before: head -c %" PRIu64 " FILE | dowse convert -",
			  reader->whole_size);
}

struct error *recording_read(struct recording_reader *reader, const void *bytes, size_t size)
{
	struct buf *pending = &reader->pending;
	buf_add(pending, bytes, size);
	struct reader rest = reader_of(pending->data, pending->size);
	if (!reader->whole_size) {
		struct file_header header;
		if (!read_bytes(&rest, sizeof(header), &header))
			return NULL;
		TRY(check_file_header(&header));
		reader->whole_size = sizeof(header);
	}
	for (const uint8_t *before = NULL; rest.at != before;) {
		before = rest.at;
		TRY(explain_damage(reader, read_chunk(reader, &rest)));
	}
	if (reader_offset(&rest)) {
		memmove(pending->data, rest.at, reader_left(&rest));
		buf_resize(pending, reader_left(&rest));
	}
	return NULL;
}

struct error *recording_read_end(struct recording_reader *reader, bool *is_cut)
{
	*is_cut = !reader->recording.is_over;
	if (!reader->chunk_count)
		return error_new("the recording is cut short before the end of its first chunk");
	if (*is_cut) {
		reader->recording.is_over = true;
		recording_hand_over(&reader->recording, reader->sinks);
	}
	return NULL;
}
