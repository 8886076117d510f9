#include "binary/symbol/unnamed.h"

#include <dwarf.h>

#include "base/text.h"

/* The start of an .eh_frame entry, as every compiler for x86-64 and arm64 encodes it. */
struct frame_entry {
	uint32_t length;
	uint32_t common_entry; /* 0 in a CIE, which describes no code. */
	int32_t start;	       /* From this field. */
	uint32_t size;
};

static bool entry_covers(const struct elf_file *file, uint64_t entry_address, uint64_t address, uint64_t *start)
{
	struct reader bytes;
	struct frame_entry entry;
	if (!elf_bytes_at(file, entry_address, &bytes) || !read_bytes(&bytes, sizeof(entry), &entry))
		return false;
	*start = entry_address + offsetof(struct frame_entry, start) + entry.start;
	return entry.common_entry != 0 && address - *start < entry.size;
}

static bool search_index(const struct elf_file *file, const struct elf_segment *segment, uint64_t address,
			 uint64_t *start)
{
	struct reader bytes;
	struct {
		uint8_t version, pointer_encoding, count_encoding, table_encoding;
		uint32_t pointer, count;
	} header;
	if (!elf_segment_bytes(file, segment, &bytes) || !read_bytes(&bytes, sizeof(header), &header) ||
	    header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	uint64_t entry_address = 0;
	for (uint64_t low = 0, high = header.count; low < high;) {
		uint64_t middle = (low + high) / 2;
		struct {
			int32_t start, entry;
		} row;
		if (!reader_seek(&bytes, sizeof(header) + middle * sizeof(row)) ||
		    !read_bytes(&bytes, sizeof(row), &row))
			return false;
		if (segment->address + row.start <= address) {
			entry_address = segment->address + row.entry;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return entry_address && entry_covers(file, entry_address, address, start);
}

bool find_function_start(const struct elf_file *file, uint64_t address, uint64_t *start)
{
	if (elf_is_debug_only(file))
		return false;
	const struct elf_segment *index = elf_find_segment(file, PT_GNU_EH_FRAME);
	if (index)
		return search_index(file, index, address, start);

	/* gcc links static programs without the index. */
	const struct elf_section *section = elf_find_section(file, ".eh_frame");
	struct reader bytes;
	if (!elf_section_raw_bytes(file, section, &bytes))
		return false;
	uint32_t length = 0;
	while (!entry_covers(file, section->address + reader_offset(&bytes), address, start)) {
		if (!read_u32(&bytes, &length) || !reader_skip(&bytes, length))
			return false;
	}
	return true;
}

/*
 * Linkers lay stubs out in many ways, but each stub jumps through one slot of the GOT, and the slot's relocation names
 * the callee. These two find the stub's start and its slot, which is 0 if there is none.
 */
static uint64_t x86_stub_slot(const struct elf_section *section, struct reader code, uint64_t address, uint64_t *start)
{
	static const uint8_t jump_through_slot[] = { 0xff, 0x25 };
	uint64_t size = section->entry_size == 8 || section->alignment == 8 ? 8 : 16;
	uint64_t offset = (address - section->address) / size * size;
	*start = section->address + offset;
	struct reader stub;
	if (!reader_seek(&code, offset) || !read_slice(&code, size, &stub))
		return 0;
	const uint8_t *jump = memmem(stub.at, size, jump_through_slot, sizeof(jump_through_slot));
	uint32_t distance = 0;
	if (!jump || !reader_seek(&stub, jump - stub.start + sizeof(jump_through_slot)) || !read_u32(&stub, &distance))
		return 0;
	return *start + reader_offset(&stub) + (int32_t)distance;
}

static uint64_t arm64_stub_slot(const struct elf_section *section, struct reader code, uint64_t address,
				uint64_t *start)
{
	enum { STUB_SIZE_MAX = 24 };
	for (uint64_t back = 0; back < STUB_SIZE_MAX; back += sizeof(uint32_t)) {
		*start = (address & ~3ULL) - back;
		uint32_t adrp = 0;
		uint32_t ldr = 0;
		/* adrp x16, PAGE; ldr x17, [x16, #OFFSET] */
		if (reader_seek(&code, *start - section->address) && read_u32(&code, &adrp) && read_u32(&code, &ldr) &&
		    (adrp & 0x9f00001f) == 0x90000010 && (ldr & 0xffc003ff) == 0xf9400211) {
			uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
			int64_t distance = (int64_t)(int32_t)(pages << 11) * 2;
			return (*start & ~0xfffULL) + distance + (ldr >> 10 & 0xfff) * sizeof(uint64_t);
		}
	}
	*start = section->address;
	return 0;
}

static const struct elf_section *plt_section(const struct elf_file *file, uint64_t address)
{
	VEC_FOR (section, &file->sections) {
		if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
			return text_starts_with(section->name, ".plt") || text_equal(section->name, ".iplt") ? section
													     : NULL;
	}
	return NULL;
}

bool find_plt_stub(const struct elf_file *file, uint64_t address, struct plt_stub *out)
{
	const struct elf_section *section = plt_section(file, address);
	struct reader code;
	if (!elf_section_raw_bytes(file, section, &code))
		return false;
	*out = (struct plt_stub){ .start = section->address };
	uint64_t slot = 0;
	if (file->machine == EM_X86_64)
		slot = x86_stub_slot(section, code, address, &out->start);
	else if (file->machine == EM_AARCH64)
		slot = arm64_stub_slot(section, code, address, &out->start);

	Elf64_Rela relocation;
	struct elf_symbol callee;
	if (!slot || !elf_find_relocation(file, slot, &relocation))
		return true;
	if (elf_dynamic_symbol(file, ELF64_R_SYM(relocation.r_info), &callee))
		out->callee = callee.name;
	else
		out->resolver = relocation.r_addend;
	return true;
}
