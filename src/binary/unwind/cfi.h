/* Reading DWARF call frame information, from .eh_frame or .debug_frame. The bytes are untrusted. */
#pragma once

#include "abi/registers.h"
#include "base/reader.h"

enum cfi_how {
	CFI_SAME, /* Also when nothing is said. */
	CFI_UNDEFINED,
	CFI_AT_OFFSET,	   /* Saved at CFA + value. */
	CFI_IS_OFFSET,	   /* Is CFA + value. */
	CFI_IN_REGISTER,   /* Is in register `value`. */
	CFI_AT_EXPRESSION, /* For these two, `value` is the offset of the expression in the section. */
	CFI_IS_EXPRESSION,
};

struct cfi_register {
	enum cfi_how how;
	int32_t value;
};

/* How to find the caller's registers from anywhere in a range of addresses. */
struct cfi_row {
	uint32_t cfa_expression; /* Its offset in the section, or 0 if the CFA is a register plus an offset. */
	uint32_t cfa_register;
	int64_t cfa_offset;
	struct cfi_register registers[UNWIND_REGISTERS];
};

/* A common information entry: what the entries of many functions share. */
struct cfi_common {
	size_t offset_plus_one; /* In the section. 0 marks an empty cache slot. */
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t ra_register;
	uint8_t address_encoding;
	bool has_augmentation;
	bool is_signal;
	struct cfi_row initial;
};

struct cfi_section {
	struct reader bytes;
	uint64_t address;
	bool is_debug_frame;
	struct cfi_common cache[7];
};

/* A frame description entry, and a place in its rows. */
struct cfi_function {
	const struct cfi_section *section;
	const struct cfi_common *common; /* Valid until the section is next asked for a function. */
	uint64_t start;
	uint64_t end;
	struct reader instructions;

	struct cfi_row row; /* Holds from row_start up to row_end. */
	uint64_t row_start;
	uint64_t row_end;
	bool is_corrupt;
	unsigned remembered_count;
	struct cfi_row remembered[8];
};

enum cfi_entry { CFI_FUNCTION, CFI_OTHER, CFI_END, CFI_CORRUPT };

/* Reads the entry at `*offset`, and moves `*offset` past it. */
enum cfi_entry cfi_read_entry(struct cfi_section *section, size_t *offset, struct cfi_function *out);
/* Moves to the function's next row, at first to its first. False after the last, or if `is_corrupt`. */
MUST_USE bool cfi_next_row(struct cfi_function *function);
/*
 * How far the caller's sp is above the CFA. It should be 0, but glibc's lazy-binding trampoline for arm64 does not
 * count the 16 bytes that the PLT has pushed, and so says that its return address is saved outside its frame.
 */
static inline int32_t cfi_uncounted_bytes(const struct cfi_function *function)
{
	struct cfi_register ra = function->row.registers[function->common->ra_register];
	return UNWIND_RA != UNWIND_PC && ra.how == CFI_AT_OFFSET && ra.value == 8 ? 16 : 0;
}

/* The operations of the expression that a row refers to. */
MUST_USE bool cfi_expression(const struct cfi_section *section, uint32_t offset, struct reader *out);

/* Reads a DW_EH_PE_ value. `address` is that of the reader's first byte. */
MUST_USE bool cfi_read_pointer(struct reader *reader, uint8_t encoding, uint64_t address, uint64_t *out);
