/* ELF's tables, Go's table, stubs and DWARF, by naming places all over the file. */
#include "binary/symbol/symbolizer.h"

enum { PLACES = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ELF struct elf_file *file = NULL;
	error_free(elf_file_from_memory(data, size, "/nowhere/input", &file));
	if (!file)
		return 0;
	AUTO_VEC struct string_list needed = { 0 };
	elf_dynamic_strings(file, DT_NEEDED, &needed);

	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){ .inlines = true, .lines = true });
	for (uint64_t offset = 0; offset < size; offset += size / PLACES + 1)
		symbolizer_name(symbolizer, file, offset);
	uint64_t offset;
	symbolizer_object(symbolizer, file, file->entry, &offset);
	symbolizer_functions(symbolizer, file);
	symbolizer_free(symbolizer);
	return 0;
}
