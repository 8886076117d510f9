/*
 * What the registers and memory hold along one path through x86-64 code: enough to tell that two addresses are equal,
 * to find a switch's table, and to follow branches on a known number. A copy of a path goes on by itself.
 */
#pragma once

#include "base/arena.h"
#include "binary/object/elf.h"
#include "binary/object/straight.h"

/* Some value that is not known, named by where it arose, plus a number. With no root it is just the number. */
struct term {
	uint64_t root;
	uint64_t offset;
};

struct path {
	struct elf_file *elf;
	struct arena *arena;
	struct term registers[X86_REGISTERS];
	const struct memory_cell *memory;
	bool reads_tables; /* A known index gives its entry of a table, and not the table as a whole. */
	bool knows_flags;
	uint8_t flags; /* As in a struct condition. */
};

/* What an instruction does to memory. */
struct memory_use {
	uint16_t size; /* 0 if nothing. */
	bool stores;
	struct term address;
	struct operand place; /* The same address, as a probe on the instruction finds it. */
	struct operand value; /* What a move of a number or an integer register stores. Otherwise its size is 0. */
};

struct switch_table {
	uint64_t address;
	bool is_relative;
};

static inline bool term_equal(struct term a, struct term b)
{
	return a.root == b.root && a.offset == b.offset;
}

/* At the entry of a function. */
void path_init(struct path *path, struct elf_file *elf, struct arena *arena);
struct memory_use path_memory_use(const struct path *path, uint64_t address);
/* Adds the instruction at `address`. Returns a bit for each register that it may have changed. */
uint32_t path_add(struct path *path, uint64_t address);
void path_assume_byte(struct path *path, struct term address, uint8_t value);

/* Where the stack pointer was at the entry. */
MUST_USE bool path_find_frame(const struct path *path, struct operand *out);

/* A copy of the call, with the target, or the slot of the GOT, that its register holds. */
struct instruction path_resolve_call(const struct path *path, const struct instruction *call);
/* For the indirect jump at `address`. */
MUST_USE bool path_jump_target(const struct path *path, uint64_t address, uint64_t *out);
MUST_USE bool path_jump_table(const struct path *path, uint64_t address, struct switch_table *out);
MUST_USE bool switch_table_entry(struct elf_file *elf, struct switch_table table, uint64_t index, uint64_t *out);
