#include "base/clock.h"
#include "stack/code_history.h"

enum { PIECES = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(code_history_deinit) struct code_history history = { 0 };
	for (uint64_t i = 0; i < PIECES; i++) {
		size_t start = size * i / PIECES, end = size * (i + 1) / PIECES;
		uint64_t now = (i + 1) * 4 * NS_PER_SECOND;
		code_history_add(&history, (const char *)data + start, end - start,
				 (struct appearance){ .absent = now - NS_PER_MS, .present = now });
		if (i == 2)
			code_history_note_mapped(&history, &(struct mapped_ranges){ 0 }, now);
		code_history_find(&history, 0x1008, now / 2);
	}
	return 0;
}
