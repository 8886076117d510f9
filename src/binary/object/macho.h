/* Mach-O files, thin and universal. The bytes are untrusted, and must outlive what is read from them. Portable. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/vec.h"

enum macho_cpu {
	MACHO_CPU_64_BIT = 0x01000000,
	MACHO_I386 = 7,
	MACHO_ARM = 12,
	MACHO_POWERPC = 18,
	MACHO_X86_64 = MACHO_I386 | MACHO_CPU_64_BIT,
	MACHO_ARM64 = MACHO_ARM | MACHO_CPU_64_BIT,
};

struct macho_section {
	char segment[17];
	char name[17];
	uint64_t address;
	struct reader bytes; /* Empty for one that takes no room in the file. */
};

/* The code for one CPU. Of a 32-bit or big-endian one, only `cpu` is known. */
struct macho_slice {
	uint32_t cpu;  /* arm64e is MACHO_ARM64. */
	uint64_t base; /* The address of its header. */
	VEC(struct macho_section) sections;
	struct string_list libraries;
	struct string_list run_paths;
	struct reader symbols;
	struct reader function_starts;
};

struct macho_slices VEC_OF(struct macho_slice);

bool macho_detect(struct reader bytes);
/* `name` is for messages. On success there is at least one slice. */
MUST_USE struct error *macho_read(struct reader bytes, const char *name, struct arena *arena, struct macho_slices *out);
/* "x86_64", "arm64", "i386"... */
const char *macho_cpu_name(uint32_t cpu);
/* The first section whose name starts with `prefix`, or NULL. */
const struct macho_section *macho_find_section(const struct macho_slice *slice, const char *prefix);

/* How compact unwind information says that a function's caller is found. */
enum macho_frame {
	MACHO_FRAME_UNKNOWN,
	MACHO_FRAME_NONE, /* A leaf, which leaves the stack or the link register alone. */
	MACHO_FRAME_POINTER,
	MACHO_FRAME_STACK, /* By the stack pointer. */
	MACHO_FRAME_DWARF, /* Only __eh_frame can say. */
};

struct macho_function {
	uint64_t address;
	struct reader code;
	enum macho_frame frame;
	bool is_named;
};

struct macho_functions VEC_OF(struct macho_function);

/* The functions of __text, by address, on the heap. */
void macho_list_functions(const struct macho_slice *slice, struct macho_functions *out);
/* Whether the symbol table points to DWARF in the object files that the slice was linked from. */
bool macho_has_debug_map(const struct macho_slice *slice);
