/*
 * libdw reads the same information, but builds a heap object for each row, from the start of its function. A program
 * with three million rows needs one pass that allocates nothing. A test checks this reader against libdw row by row.
 */
#include "binary/unwind/cfi.h"

#include <dwarf.h>

enum { PRIMARY_MASK = 0xc0, OPERAND_MASK = 0x3f };
/* GNU's and Arm's extensions, which FreeBSD's <dwarf.h> lacks. */
enum { SIGNED_ENCODING = 0x08, CFA_NEGATE_RA_STATE = 0x2d, CFA_ARGS_SIZE = 0x2e, CFA_NEGATIVE_OFFSET = 0x2f };

static bool read_sized(struct reader *reader, size_t size, bool is_signed, uint64_t *out)
{
	*out = 0;
	if (!read_bytes(reader, size, out))
		return false;
	uint64_t sign = (uint64_t)1 << (8 * size - 1);
	if (is_signed)
		*out = (*out ^ sign) - sign;
	return true;
}

static bool read_number(struct reader *reader, uint8_t encoding, uint64_t *out)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_udata2:
	case DW_EH_PE_sdata2:
		return read_sized(reader, 2, encoding & SIGNED_ENCODING, out);
	case DW_EH_PE_udata4:
	case DW_EH_PE_sdata4:
		return read_sized(reader, 4, encoding & SIGNED_ENCODING, out);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return read_u64(reader, out);
	case DW_EH_PE_uleb128:
		return read_uleb128(reader, out);
	case DW_EH_PE_sleb128:
		return read_sleb128(reader, (int64_t *)out);
	default:
		return false;
	}
}

bool cfi_read_pointer(struct reader *reader, uint8_t encoding, uint64_t address, uint64_t *out)
{
	uint64_t here = address + reader_offset(reader);
	if (!read_number(reader, encoding, out))
		return false;
	switch (encoding & 0xf0) {
	case DW_EH_PE_absptr:
		return true;
	case DW_EH_PE_pcrel:
		*out += here;
		return true;
	case DW_EH_PE_datarel:
		*out += address;
		return true;
	default:
		return false;
	}
}

static bool skip_block(struct reader *reader)
{
	uint64_t size;
	return read_uleb128(reader, &size) && reader_skip(reader, size);
}

bool cfi_expression(const struct cfi_section *section, uint32_t offset, struct reader *out)
{
	struct reader reader = section->bytes;
	uint64_t size;
	return reader_seek(&reader, offset) && read_uleb128(&reader, &size) && read_slice(&reader, size, out);
}

/* Rules for registers that unwinding never needs, such as the vector registers, are dropped. */
static bool set_register(struct cfi_function *function, uint64_t number, enum cfi_how how, int64_t value)
{
	if (value != (int32_t)value)
		return false;
	if (number < UNWIND_REGISTERS)
		function->row.registers[number] = (struct cfi_register){ how, value };
	return true;
}

static bool restore_register(struct cfi_function *function, uint64_t number)
{
	if (number < UNWIND_REGISTERS)
		function->row.registers[number] = function->common->initial.registers[number];
	return true;
}

/* An offset in units of the data factor. Overflow wraps, as it would in the target. */
static bool read_factored(struct cfi_function *function, bool is_signed, int64_t *out)
{
	uint64_t units;
	if (!read_number(&function->instructions, is_signed ? DW_EH_PE_sleb128 : DW_EH_PE_uleb128, &units))
		return false;
	*out = (int64_t)(units * (uint64_t)function->common->data_factor);
	return true;
}

static bool run_register_instruction(struct cfi_function *function, uint8_t opcode)
{
	struct reader *code = &function->instructions;
	uint64_t number, other;
	int64_t offset;
	if (!read_uleb128(code, &number))
		return false;
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return read_factored(function, opcode == DW_CFA_offset_extended_sf, &offset) &&
		       set_register(function, number, CFI_AT_OFFSET, offset);
	case CFA_NEGATIVE_OFFSET:
		return read_factored(function, false, &offset) &&
		       set_register(function, number, CFI_AT_OFFSET, (int64_t)(0 - (uint64_t)offset));
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		return read_factored(function, opcode == DW_CFA_val_offset_sf, &offset) &&
		       set_register(function, number, CFI_IS_OFFSET, offset);
	case DW_CFA_restore_extended:
		return restore_register(function, number);
	case DW_CFA_undefined:
		return set_register(function, number, CFI_UNDEFINED, 0);
	case DW_CFA_same_value:
		return set_register(function, number, CFI_SAME, 0);
	case DW_CFA_register:
		return read_uleb128(code, &other) &&
		       set_register(function, number, CFI_IN_REGISTER, MIN(other, UNWIND_REGISTERS));
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		offset = reader_offset(code);
		return skip_block(code) &&
		       set_register(function, number,
				    opcode == DW_CFA_expression ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION, offset);
	default:
		return false;
	}
}

static bool read_cfa_register(struct cfi_function *function)
{
	uint64_t number;
	if (!read_uleb128(&function->instructions, &number))
		return false;
	function->row.cfa_register = MIN(number, UNWIND_REGISTERS);
	function->row.cfa_expression = 0;
	return true;
}

static bool run_extended_instruction(struct cfi_function *function, uint8_t opcode)
{
	struct reader *code = &function->instructions;
	struct cfi_row *row = &function->row;
	uint64_t ignored;
	switch (opcode) {
	case DW_CFA_nop:
	case CFA_NEGATE_RA_STATE: /* Signatures are stripped from every return address. */
		return true;
	case CFA_ARGS_SIZE:
		return read_uleb128(code, &ignored);
	case DW_CFA_def_cfa:
		return read_cfa_register(function) && read_uleb128(code, (uint64_t *)&row->cfa_offset);
	case DW_CFA_def_cfa_sf:
		return read_cfa_register(function) && read_factored(function, true, &row->cfa_offset);
	case DW_CFA_def_cfa_register:
		return read_cfa_register(function);
	case DW_CFA_def_cfa_offset:
		return read_uleb128(code, (uint64_t *)&row->cfa_offset);
	case DW_CFA_def_cfa_offset_sf:
		return read_factored(function, true, &row->cfa_offset);
	case DW_CFA_def_cfa_expression:
		row->cfa_expression = reader_offset(code);
		return skip_block(code);
	case DW_CFA_remember_state:
		if (function->remembered_count == ARRAY_LEN(function->remembered))
			return false;
		function->remembered[function->remembered_count++] = *row;
		return true;
	case DW_CFA_restore_state:
		if (!function->remembered_count)
			return false;
		*row = function->remembered[--function->remembered_count];
		return true;
	default:
		return run_register_instruction(function, opcode);
	}
}

/* An instruction either changes the row, or moves `row_end` and so completes it. */
static bool run_instruction(struct cfi_function *function, uint8_t opcode)
{
	struct reader *code = &function->instructions;
	const struct cfi_common *common = function->common;
	uint64_t operand = opcode & OPERAND_MASK;
	int64_t offset;
	switch (opcode & PRIMARY_MASK ? opcode & PRIMARY_MASK : opcode) {
	case DW_CFA_offset:
		return read_factored(function, false, &offset) &&
		       set_register(function, operand, CFI_AT_OFFSET, offset);
	case DW_CFA_restore:
		return restore_register(function, operand);
	case DW_CFA_set_loc:
		return cfi_read_pointer(code, common->address_encoding, function->section->address, &function->row_end);
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		if (!read_sized(code, 1 << (opcode - DW_CFA_advance_loc1), false, &operand))
			return false;
		/* fall through */
	case DW_CFA_advance_loc:
		function->row_end += operand * common->code_factor;
		return true;
	default:
		return run_extended_instruction(function, opcode);
	}
}

bool cfi_next_row(struct cfi_function *function)
{
	if (function->row_end >= function->end || function->is_corrupt)
		return false;
	function->row_start = function->row_end;
	uint8_t opcode;
	while (function->row_end == function->row_start) {
		if (!read_u8(&function->instructions, &opcode))
			function->row_end = function->end;
		else if (!run_instruction(function, opcode) || function->row_end < function->row_start)
			function->is_corrupt = true;
		if (function->is_corrupt)
			return false;
	}
	function->row_end = MIN(function->row_end, function->end);
	return true;
}

struct entry_header {
	struct reader body; /* Its `start` is the section's, so that its offsets are too. */
	bool is_common;
	uint64_t common_offset;
};

static enum cfi_entry read_header(const struct cfi_section *section, size_t offset, struct entry_header *out)
{
	struct reader reader = section->bytes;
	uint64_t length, id;
	if (!reader_seek(&reader, offset))
		return CFI_CORRUPT;
	if (!reader_left(&reader))
		return CFI_END;
	if (!read_sized(&reader, 4, false, &length))
		return CFI_CORRUPT;
	if (!length)
		return CFI_END;
	bool is_long = length == UINT32_MAX;
	if ((is_long && !read_u64(&reader, &length)) || length > reader_left(&reader))
		return CFI_CORRUPT;
	reader.end = reader.at + length;
	size_t id_offset = reader_offset(&reader);
	if (!read_sized(&reader, is_long && section->is_debug_frame ? 8 : 4, section->is_debug_frame, &id))
		return CFI_CORRUPT;
	out->body = reader;
	out->is_common = id == (section->is_debug_frame ? UINT64_MAX : 0);
	out->common_offset = section->is_debug_frame ? id : id_offset - id;
	return CFI_OTHER;
}

static bool read_augmentation(struct reader *body, const char *letters, struct cfi_common *common)
{
	uint64_t size, personality;
	uint8_t encoding;
	struct reader data;
	if (!*letters)
		return true;
	if (*letters != 'z' || !read_uleb128(body, &size) || !read_slice(body, size, &data))
		return false;
	common->has_augmentation = true;
	/* The size lets letters that have no data, or are unknown, be passed over. */
	for (const char *letter = letters + 1; *letter; letter++) {
		if (*letter == 'R' && !read_u8(&data, &common->address_encoding))
			return false;
		if (*letter == 'L' && !read_u8(&data, &encoding))
			return false;
		if (*letter == 'P' && !(read_u8(&data, &encoding) && read_number(&data, encoding, &personality)))
			return false;
		common->is_signal |= *letter == 'S';
	}
	return true;
}

static void begin_rows(struct cfi_function *function, struct reader instructions)
{
	function->instructions = instructions;
	function->row = function->common->initial;
	function->row_start = function->row_end = function->start;
	function->is_corrupt = false;
	function->remembered_count = 0;
}

static bool read_common(const struct cfi_section *section, size_t offset, struct cfi_common *out)
{
	struct entry_header header;
	struct reader *body = &header.body;
	const char *augmentation;
	uint8_t version;
	*out = (struct cfi_common){ .initial.cfa_register = UNWIND_REGISTERS };
	if (read_header(section, offset, &header) != CFI_OTHER || !header.is_common || !read_u8(body, &version) ||
	    !read_string(body, &augmentation))
		return false;
	/* Version 4 adds the sizes of an address and of a segment selector. */
	if (version > 4 || (version == 4 && !reader_skip(body, 2)) || !read_uleb128(body, &out->code_factor) ||
	    !read_sleb128(body, &out->data_factor))
		return false;
	if (!(version == 1 ? read_sized(body, 1, false, &out->ra_register) : read_uleb128(body, &out->ra_register)) ||
	    out->ra_register >= UNWIND_REGISTERS || !read_augmentation(body, augmentation, out))
		return false;

	struct cfi_function initial = { .section = section, .common = out, .end = 1 };
	begin_rows(&initial, *body);
	if (!cfi_next_row(&initial))
		return false;
	out->initial = initial.row;
	out->offset_plus_one = offset + 1;
	return true;
}

static const struct cfi_common *find_common(struct cfi_section *section, uint64_t offset)
{
	struct cfi_common *cached = &section->cache[offset % ARRAY_LEN(section->cache)];
	if (offset == UINT64_MAX)
		return NULL;
	return cached->offset_plus_one == offset + 1 || read_common(section, offset, cached) ? cached : NULL;
}

enum cfi_entry cfi_read_entry(struct cfi_section *section, size_t *offset, struct cfi_function *out)
{
	struct entry_header header;
	enum cfi_entry entry = read_header(section, *offset, &header);
	if (entry != CFI_OTHER)
		return entry;
	*offset = header.body.end - header.body.start;
	if (header.is_common)
		return CFI_OTHER;

	uint64_t size;
	out->section = section;
	out->common = find_common(section, header.common_offset);
	if (!out->common ||
	    !cfi_read_pointer(&header.body, out->common->address_encoding, section->address, &out->start) ||
	    !read_number(&header.body, out->common->address_encoding, &size) ||
	    (out->common->has_augmentation && !skip_block(&header.body)))
		return CFI_CORRUPT;
	/* A linker leaves the entries of discarded functions behind, at address 0 or -1. */
	if (!out->start || !size || __builtin_add_overflow(out->start, size, &out->end))
		return CFI_OTHER;
	begin_rows(out, header.body);
	return CFI_FUNCTION;
}
