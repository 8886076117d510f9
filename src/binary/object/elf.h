/*
 * A little-endian ELF file of either class, mapped once and shared by reference count.
 *
 * The file may belong to a hostile target. Every range handed out lies inside the mapping, and if the file is truncated
 * later, the lost part reads as zeros. The contents can still change, so read them through base/reader.h.
 * An "address" here is the file's own, before the loader's bias is added. An "offset" counts bytes into the file.
 */
#pragma once

#include <elf.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/vec.h"

struct Elf;

struct elf_segment {
	uint32_t type;	/* PT_ */
	uint32_t flags; /* PF_ */
	uint64_t offset;
	uint64_t address;
	uint64_t file_size;
	uint64_t memory_size;
	uint64_t alignment;
};

struct elf_section {
	const char *name;
	uint32_t type; /* SHT_ */
	uint32_t link;
	uint64_t flags; /* SHF_ */
	uint64_t offset;
	uint64_t address;
	uint64_t size;
	uint64_t alignment;
	uint64_t entry_size;
};

/* The fields are for reading. Pointers that come from a file are valid while a reference to it is held. */
struct elf_file {
	const char *path; /* As the target knows it, or a name such as "[vdso]". */
	const char *name; /* The last part of the path. */
	int fd;		  /* -1 for a file made from memory, or after elf_file_close_fd(). */
	int root;	  /* The target's root folder, or -1 if that is ours. */
	struct reader bytes;
	uint16_t machine; /* EM_ */
	uint16_t type;	  /* ET_ */
	bool is_64_bit;
	bool is_cut;  /* Its headers speak of more bytes than it has. */
	bool is_copy; /* Set by its opener: the target maps other pages with the same contents. */
	uint64_t entry;
	VEC(struct elf_segment) segments;
	VEC(struct elf_section) sections; /* By section index. */
	struct reader build_id;		  /* Empty if there is none. */
	const char *interpreter;	  /* NULL for a static program. */
};

/* What tells the file that is sought from others of its name. */
struct elf_test {
	bool (*passes)(struct elf_test *test, struct elf_file *candidate);
};

/* An error's code is ENOEXEC when the file is not ELF at all. */
MUST_USE struct error *elf_file_open(const char *path, struct elf_file **out);
/* Takes over `fd`, also on failure. `path` is only a name. */
MUST_USE struct error *elf_file_from_fd(int fd, const char *path, struct elf_file **out);
/* Copies the bytes. */
MUST_USE struct error *elf_file_from_memory(const void *data, size_t size, const char *path, struct elf_file **out);
/* Says where the file's debug files are to be looked for. `root` stays the caller's. */
void elf_file_set_root(struct elf_file *file, int root);

/* References may be taken and dropped on any thread. */
struct elf_file *elf_file_ref(struct elf_file *file);
/* Accepts NULL. */
void elf_file_unref(struct elf_file *file);
/* Whether there is a reference besides the caller's. */
bool elf_file_is_shared(const struct elf_file *file);

static inline void elf_file_unref_at_scope_end(struct elf_file **file)
{
	elf_file_unref(*file);
}

#define AUTO_ELF AUTO(elf_file_unref_at_scope_end)

/* For a holder of many files. The contents stay mapped, but changes to them are no longer noticed. */
void elf_file_close_fd(struct elf_file *file);
/* Whether the file has been written to since it was opened. Deleting or replacing it is no change. */
bool elf_file_has_changed(const struct elf_file *file);
/* A separate debug file has the headers of its original, but not what they describe. */
bool elf_is_debug_only(const struct elf_file *file);
/* When it had last been written to, as it was opened. */
uint64_t elf_file_modified_ns(const struct elf_file *file);
/* The libelf handle, for libdw. */
struct Elf *elf_file_handle(const struct elf_file *file);
/* "x86-64", "arm64", "i386"... */
const char *elf_machine_name(uint16_t machine);

/* Both go by the loadable segments, and fail for a place that is in none or has no bytes in the file. */
MUST_USE bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address);
MUST_USE bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* The bytes from `address` to the end of its segment. */
MUST_USE bool elf_bytes_at(const struct elf_file *file, uint64_t address, struct reader *out);

/* Whether the section holds the address, and is where the segments say that it is. */
bool elf_section_has(const struct elf_file *file, const struct elf_section *section, uint64_t address);

/* The first match, or NULL. */
const struct elf_segment *elf_find_segment(const struct elf_file *file, uint32_t type);
const struct elf_section *elf_find_section(const struct elf_file *file, const char *name);
/* Both accept NULL, and fail if the bytes are not all in the file. A compressed section is inflated on first use. */
MUST_USE bool elf_segment_bytes(const struct elf_file *file, const struct elf_segment *segment, struct reader *out);
MUST_USE bool elf_section_bytes(struct elf_file *file, const struct elf_section *section, struct reader *out);
/* The bytes as they are in the file, compressed or not. */
MUST_USE bool elf_section_raw_bytes(const struct elf_file *file, const struct elf_section *section, struct reader *out);

/* The value of the first dynamic entry with this tag. */
MUST_USE bool elf_dynamic_value(const struct elf_file *file, int64_t tag, uint64_t *out);
/* Adds the strings of each dynamic entry with this tag: DT_NEEDED, DT_SONAME, DT_RUNPATH or DT_RPATH. */
void elf_dynamic_strings(const struct elf_file *file, int64_t tag, struct string_list *out);

struct elf_note {
	const char *owner; /* "GNU", "stapsdt"... */
	uint32_t type;
	struct reader data;
};

/* `struct elf_notes notes = { .file = file };`, then elf_next_note() until it fails. */
struct elf_notes {
	const struct elf_file *file;
	size_t next_part;
	struct reader rest;
	uint64_t alignment;
};

MUST_USE bool elf_next_note(struct elf_notes *notes, struct elf_note *out);

struct elf_symbol {
	const char *name; /* Mangled. In .symtab it can end in @VERSION or @@VERSION. */
	uint64_t address;
	uint64_t size;
	uint8_t type;	  /* STT_ */
	uint8_t binding;  /* STB_ */
	uint16_t section; /* An index, or SHN_ */
};

/*
 * `struct elf_symbols symbols = { .file = file };`, then one of the two below until it fails. They go through the named
 * symbols that the file defines, in .symtab and then in .dynsym, so an exported one can come twice.
 */
struct elf_symbols {
	const struct elf_file *file;
	unsigned next_table;
	struct reader entries;
	struct reader names;
};

MUST_USE bool elf_next_symbol(struct elf_symbols *symbols, struct elf_symbol *out);
/* Only STT_FUNC and STT_GNU_IFUNC. The address of the latter is its resolver's. */
MUST_USE bool elf_next_function(struct elf_symbols *symbols, struct elf_symbol *out);
MUST_USE bool elf_find_symbol(const struct elf_file *file, const char *name, struct elf_symbol *out);
/* Whether the loader can find a function there, by its own way to the table: no section header is used. */
bool elf_exports_address(const struct elf_file *file, uint64_t address);
/* The entry of .dynsym that a relocation refers to, defined or not. */
MUST_USE bool elf_dynamic_symbol(const struct elf_file *file, uint64_t index, struct elf_symbol *out);

/* The relocation that the loader applies at `address`. Only for 64-bit files with section headers. */
MUST_USE bool elf_find_relocation(const struct elf_file *file, uint64_t address, Elf64_Rela *out);
