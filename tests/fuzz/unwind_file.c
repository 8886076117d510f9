/* A whole ELF file as the unwinder reads it: its list of functions, Go's table, and the reading of instructions. */
#include "binary/unwind/deduce.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum verdict reject(UNUSED void *context, UNUSED const struct unwind_rule *rule)
{
	return VERDICT_WRONG;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ELF struct elf_file *file = NULL;
	error_free(elf_file_from_memory(data, size, "input", &file));
	if (!file)
		return 0;
	struct unwind_info *info = unwind_info_open(file);
	AUTO_VEC struct row_list rows = { 0 };
	uint32_t previous = 0;
	for (size_t i = 0; i < unwind_function_count(info); i++) {
		unwind_function_rows(info, i, &rows);
		VEC_FOR (row, &rows) {
			/* The kernel's search depends on the order. */
			if (row->offset < previous)
				__builtin_trap();
			previous = row->offset;
		}
	}
	AUTO(deductions_deinit) struct deductions deductions = { 0 };
	uint64_t offset = file->entry % size;
	deduce_rule(&deductions, &(struct deduction){ file, info, offset, offset % 2, .test = reject });
	unwind_info_close(info);
	return 0;
}
