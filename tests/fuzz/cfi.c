/* Call frame information: the reader, the compact rules, and the full step with its expressions. */
#include "binary/unwind/cfi.h"
#include "binary/unwind/compact.h"
#include "binary/unwind/full.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool read_anything(UNUSED void *context, uint64_t address, uint64_t *out)
{
	*out = ~address;
	return address % 8 == 0;
}

static void read_section(struct cfi_section *section)
{
	struct cfi_function function;
	for (size_t offset = 0, before = 1; offset != before;) {
		before = offset;
		if (cfi_read_entry(section, &offset, &function) != CFI_FUNCTION)
			continue;
		while (cfi_next_row(&function)) {
			struct full_frame frame = { .known = UINT64_MAX, .read = read_anything };
			struct unwind_rule rule = compact_rule(&function);
			if (function.row_end <= function.row_start || rule.cfa_register >= UNWIND_REGISTERS ||
			    (full_step(&function, &frame) && !(frame.known >> UNWIND_SP & 1)))
				__builtin_trap();
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_section(&(struct cfi_section){ .bytes = reader_of(data, size), .address = 0x100000 });
	read_section(&(struct cfi_section){ .bytes = reader_of(data, size), .is_debug_frame = true });
	return 0;
}
