#include "binary/object/usdt.h"

#include "abi/long_nop.h"
#include "base/text.h"

enum { NT_STAPSDT = 3 };

static bool read_copy(struct reader *reader, struct arena *arena, const char **out)
{
	const char *text;
	if (!read_string(reader, &text))
		return false;
	*out = arena_strndup(arena, text, (const char *)reader->at - text - 1);
	return true;
}

static bool is_in_segment(const struct elf_file *file, uint64_t address, uint32_t flag)
{
	VEC_FOR (segment, &file->segments) {
		if (segment->type == PT_LOAD && segment->flags & flag &&
		    address - segment->address < segment->file_size)
			return true;
	}
	return false;
}

/* With bfd's old layout, the segment of the code also holds the headers, where a dropped function's note points. */
static bool is_in_code(const struct elf_file *file, uint64_t address)
{
	VEC_FOR (section, &file->sections) {
		if (section->flags & SHF_EXECINSTR && address - section->address < section->size)
			return is_in_segment(file, address, PF_X);
	}
	return false;
}

/* The kernel rewrites one page at a time, and refuses any probe on a long nop that lies in two. */
static bool has_long_nop(const struct elf_file *file, uint64_t address)
{
	enum { X86_PAGE = 4096 };
	static const char pair[] = "\x90" LONG_NOP;
	struct reader code, bytes;
	return file->machine == EM_X86_64 && (address + 1) % X86_PAGE <= X86_PAGE - LONG_NOP_SIZE &&
	       elf_bytes_at(file, address, &code) && read_slice(&code, 1 + LONG_NOP_SIZE, &bytes) &&
	       memcmp(bytes.at, pair, 1 + LONG_NOP_SIZE) == 0;
}

static int compare_notes(const void *left, const void *right)
{
	const struct usdt_note *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

void usdt_read_notes(const struct elf_file *file, struct arena *arena, struct usdt_notes *out)
{
	const struct elf_section *base_section = elf_find_section(file, ".stapsdt.base");
	struct elf_notes notes = { .file = file };
	for (struct elf_note raw; file->is_64_bit && elf_next_note(&notes, &raw);) {
		struct usdt_note note = { 0 };
		uint64_t base;
		if (raw.type != NT_STAPSDT || !text_equal(raw.owner, "stapsdt") ||
		    !read_u64(&raw.data, &note.address) || !read_u64(&raw.data, &base) ||
		    !read_u64(&raw.data, &note.semaphore) || !read_copy(&raw.data, arena, &note.provider) ||
		    !read_copy(&raw.data, arena, &note.name))
			continue;
		if (!read_copy(&raw.data, arena, &note.arguments))
			note.arguments = "";

		/* A tool that moves sections, as prelink does, leaves the notes as they were. */
		uint64_t moved = base_section && base ? base_section->address - base : 0;
		note.address += moved;
		bool has_semaphore = note.semaphore && is_in_segment(file, note.semaphore + moved, PF_W);
		note.semaphore = has_semaphore ? note.semaphore + moved : 0;
		note.has_long_nop = has_long_nop(file, note.address);
		if (is_in_code(file, note.address))
			ARENA_PUSH(arena, out, note);
	}
	VEC_SORT(out, compare_notes);
}

static const struct usdt_note *find_note(const struct usdt_notes *notes, uint64_t address)
{
	const struct usdt_note key = { .address = address };
	return notes->count ? bsearch(&key, notes->items, notes->count, sizeof(key), compare_notes) : NULL;
}

const struct usdt_note *usdt_note_at(const struct usdt_notes *notes, uint64_t address)
{
	const struct usdt_note *before = find_note(notes, address - 1);
	return find_note(notes, address) ?: (before && before->has_long_nop ? before : NULL);
}

bool usdt_semaphore_double(const struct elf_file *file, uint64_t semaphore, uint64_t page_size, uint64_t *address)
{
	uint64_t offset;
	if (!elf_address_to_offset(file, semaphore, &offset))
		return false;
	VEC_FOR (segment, &file->segments) {
		if (segment->type != PT_LOAD || !(segment->flags & PF_W) || !segment->file_size)
			continue;
		if (offset / page_size >= segment->offset / page_size &&
		    offset / page_size <= (segment->offset + segment->file_size - 1) / page_size) {
			*address = segment->address + (offset - segment->offset);
			return *address != semaphore;
		}
	}
	return false;
}
