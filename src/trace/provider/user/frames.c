#include "trace/provider/user/frames.h"

#include "base/search.h"

/* x86's call has pushed the return address. */
enum { CFA_OFFSET_AT_ENTRY = UNWIND_RA == UNWIND_PC ? 8 : 0 };

struct frame {
	struct code_range range;
	size_t offset; /* Of its entry in the section. */
};

struct frames {
	struct cfi_section section;
	VEC(struct frame) by_address;
};

static int compare_frames(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;
	return COMPARE(a->range.start, b->range.start);
}

/* Goes by the segments where it can, as the program's own unwinder does. `count` is how many functions there are. */
static bool find_section(const struct elf_file *elf, struct cfi_section *out, uint64_t *count)
{
	const struct elf_segment *index = elf_find_segment(elf, PT_GNU_EH_FRAME);
	struct reader bytes;
	struct {
		uint8_t version, address_encoding, count_encoding, table_encoding;
	} header;
	if (index && elf_bytes_at(elf, index->address, &bytes) && read_bytes(&bytes, sizeof(header), &header) &&
	    cfi_read_pointer(&bytes, header.address_encoding, index->address, &out->address) &&
	    cfi_read_pointer(&bytes, header.count_encoding, index->address, count) && *count)
		return elf_bytes_at(elf, out->address, &out->bytes);

	const struct elf_section *section = elf_find_section(elf, ".eh_frame");
	*count = UINT64_MAX;
	out->address = section ? section->address : 0;
	return section && elf_bytes_at(elf, section->address, &bytes) && read_slice(&bytes, section->size, &out->bytes);
}

static struct frames *read_frames(struct module *module)
{
	struct frames *frames = ARENA_NEW(module->arena, struct frames);
	uint64_t count;
	if (!find_section(module->elf, &frames->section, &count))
		return frames;

	struct cfi_function function;
	for (size_t offset = 0, next = 0; frames->by_address.count < count; offset = next) {
		enum cfi_entry entry = cfi_read_entry(&frames->section, &next, &function);
		if (entry == CFI_END || entry == CFI_CORRUPT)
			break;
		if (entry == CFI_FUNCTION && function.start < function.end)
			ARENA_PUSH(module->arena, &frames->by_address, { { function.start, function.end }, offset });
	}
	VEC_SORT(&frames->by_address, compare_frames);
	return frames;
}

/* The last that starts at or before the address. */
static const struct frame *frame_before(struct module *module, uint64_t address)
{
	if (!module->frames)
		module->frames = read_frames(module);
	size_t count = VEC_COUNT_UP_TO(&module->frames->by_address, range.start, address);
	return count ? &module->frames->by_address.items[count - 1] : NULL;
}

static const struct frame *find_frame(struct module *module, uint64_t address)
{
	const struct frame *frame = frame_before(module, address);
	return frame && code_range_has(frame->range, address) ? frame : NULL;
}

uint64_t module_frame_before(struct module *module, uint64_t address)
{
	const struct frame *frame = frame_before(module, address);
	return frame ? frame->range.start : 0;
}

bool module_frame_range(struct module *module, uint64_t address, struct code_range *out)
{
	const struct frame *frame = find_frame(module, address);
	if (frame)
		*out = frame->range;
	return frame;
}

bool module_frame_row(struct module *module, uint64_t address, struct cfi_function *out)
{
	const struct frame *frame = find_frame(module, address);
	if (!frame)
		return false;
	size_t offset = frame->offset;
	if (cfi_read_entry(&module->frames->section, &offset, out) != CFI_FUNCTION)
		return false;
	while (cfi_next_row(out)) {
		if (address < out->row_end)
			return true;
	}
	return false;
}

bool module_has_frame_at(struct module *module, uint64_t address)
{
	struct cfi_function function;
	return module_frame_row(module, address, &function) &&
	       (function.row.cfa_expression || function.row.cfa_register != UNWIND_SP ||
		function.row.cfa_offset != CFA_OFFSET_AT_ENTRY);
}

bool module_has_frame_pointer_at(struct module *module, uint64_t address)
{
	struct cfi_function function;
	return module_frame_row(module, address, &function) && !function.row.cfa_expression &&
	       function.row.cfa_register == UNWIND_FP;
}
