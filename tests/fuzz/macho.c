/* Mach-O's headers, load commands, symbols and compact unwind information. */
#include "binary/object/macho.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct macho_slices slices = { 0 };
	if (macho_detect(reader_of(data, size)))
		error_free(macho_read(reader_of(data, size), "input", &arena, &slices));
	VEC_FOR (slice, &slices) {
		AUTO_VEC struct macho_functions functions = { 0 };
		macho_list_functions(slice, &functions);
		VEC_FOR (function, &functions) {
			if (function->code.at < data || function->code.end > data + size)
				abort();
		}
		macho_has_debug_map(slice);
	}
	return 0;
}
