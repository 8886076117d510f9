/* -gsplit-dwarf leaves a skeleton of each unit in the program, and the rest in a .dwo, or in a .dwp that packs many. */
#pragma once

#include "binary/object/dwarf_view.h"

struct split_unit {
	const char *folder; /* Where the compiler ran. It may be NULL. */
	const char *name;   /* Of the .dwo, from there. */
	uint64_t id;
	uint64_t base_address;
	uint8_t address_size;
	uint8_t offset_size;
	uint16_t version;
	struct reader addresses; /* Its parts of the program's own sections. */
	struct reader old_ranges;

	struct elf_file *file; /* The rest is set once it is open. */
	struct dwarf_view view;
	Dwarf_Die die;
};

/* Fails if the unit at `skeleton` is whole. */
MUST_USE bool split_unit_init(struct split_unit *unit, const struct dwarf_view *program, Dwarf_Die *skeleton);
/* Fails if the file has no unit with that id, as a stale one has not. Else it takes a reference. */
MUST_USE bool split_unit_open(struct split_unit *unit, struct elf_file *file);
/* It can be opened again afterwards. */
void split_unit_close(struct split_unit *unit);

struct range_list {
	const struct split_unit *unit;
	struct reader rest;
	uint64_t base;
};

/* The DW_AT_ranges of one of the unit's entries. libdw would misplace them, for it does not know the skeleton. */
MUST_USE bool split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, struct range_list *out);
MUST_USE bool range_list_next(struct range_list *list, uint64_t *start, uint64_t *end);
