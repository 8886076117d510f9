/* The types of futures, by compiling every structure that the file's DWARF has. */
#include <dwarf.h>

#include "binary/future/compile.h"
#include "binary/symbol/symbolizer.h"

enum { NESTING_MAX = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compile_all(struct future_compiler *compiler, Dwarf_Die *scope, int depth)
{
	Dwarf_Die entry;
	if (depth == NESTING_MAX || dwarf_child(scope, &entry) != 0)
		return;
	do {
		if (dwarf_tag(&entry) == DW_TAG_namespace)
			compile_all(compiler, &entry, depth + 1);
		if (dwarf_tag(&entry) == DW_TAG_structure_type) {
			future_compile(compiler, &entry);
			free(future_type_name(compiler, &entry));
		}
	} while (dwarf_siblingof(&entry, &entry) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ELF struct elf_file *file = NULL;
	error_free(elf_file_from_memory(data, size, "/nowhere/input", &file));
	if (!file)
		return 0;
	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 });
	struct dwarf_index *dwarf = symbolizer_open_dwarf(symbolizer, file, true);
	if (dwarf) {
		AUTO(future_table_deinit) struct future_table table;
		future_table_init(&table);
		struct future_compiler *compiler = future_compiler_new(&table, dwarf);
		AUTO_VEC struct dwarf_entries units = { 0 };
		dwarf_index_units(dwarf, &units);
		VEC_FOR (unit, &units)
			compile_all(compiler, unit, 0);
		future_compiler_free(compiler);
	}
	dwarf_index_free(dwarf);
	symbolizer_free(symbolizer);
	return 0;
}
