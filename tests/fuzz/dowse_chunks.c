/* Chunks as they are before compression, each after its size, since checksums would keep a fuzzer out of a file. */
#include <zlib.h>
#include <zstd.h>

#include "base/reader.h"
#include "import.h"
#include "record/file.h"

static void add_chunk(struct buf *file, uint32_t number, struct reader plain)
{
	size_t size = reader_left(&plain), room = ZSTD_compressBound(size);
	AUTO_FREE void *packed = xmalloc(room);
	uint32_t header[5] = { number, ZSTD_compress(packed, room, plain.at, size, 1), size };
	header[3] = crc32(0, packed, header[1]);
	header[4] = crc32(0, (const void *)header, sizeof(header) - sizeof(header[4]));
	buf_add(file, header, sizeof(header));
	buf_add(file, packed, header[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf file = { 0 };
	buf_puts(&file, RECORDING_MAGIC);
	buf_add(&file, &(uint32_t){ RECORDING_VERSION }, sizeof(uint32_t));
	struct reader rest = reader_of(data, size), chunk;
	uint16_t chunk_size;
	for (uint32_t number = 0; read_u16(&rest, &chunk_size); number++) {
		if (read_slice(&rest, MIN(chunk_size, reader_left(&rest)), &chunk))
			add_chunk(&file, number, chunk);
	}
	return fuzz_import(&format_dowse, (const uint8_t *)file.data, file.size);
}
