/* USDT probes, as SystemTap's SDT notes describe them: one note for each place where a probe fires. */
#pragma once

#include "abi/user_site.h"
#include "binary/object/elf.h"

struct usdt_note {
	const char *provider;
	const char *name; /* As the note has it, with `__` for D's `-`. */
	const char *arguments;
	uint64_t address;
	uint64_t semaphore;	  /* Its address, or 0 if there is none. */
	bool has_stray_semaphore; /* It named one where nothing else shows one to be, and so has none. */
	bool has_long_nop;	  /* Its nop is one byte, and next is one that a kernel can optimise. */
	uint64_t site;		  /* The one that a trace prefers, or 0 until it has chosen. */
};

struct usdt_notes VEC_OF(struct usdt_note);

/* The notes that point into the file's code, by address. Linkers leave others behind when they drop a function. */
void usdt_read_notes(const struct elf_file *file, struct arena *arena, struct usdt_notes *out);
/* The note of the nop at the address, which may be its long one. */
const struct usdt_note *usdt_note_at(const struct usdt_notes *notes, uint64_t address);

/*
 * The kernel raises a semaphore in the first writable mapping of its page of the file. If a segment before the
 * semaphore's own maps that page too, gives the address that the kernel would change in its place.
 */
MUST_USE bool usdt_semaphore_double(const struct elf_file *file, uint64_t semaphore, uint64_t page_size,
				    uint64_t *address);

/* What an argument's text is read against. */
struct usdt_place {
	uint16_t machine;
	uint64_t address;
	/* False if the file has no symbol of that name, or several. */
	bool (*find_symbol)(struct usdt_place *place, const char *name, uint64_t *address);
};

struct usdt_argument {
	const char *text;    /* Such as "-4@8(%rsp)". */
	const char *refusal; /* Why it cannot be read, or NULL. */
	struct operand operand;
};

/* Returns the number of arguments. Any after the first FIRING_ARGS are left out. */
size_t usdt_parse_arguments(struct usdt_place *place, const char *text, struct arena *arena,
			    struct usdt_argument out[FIRING_ARGS]);
