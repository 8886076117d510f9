/* What the files of the compiler share. */
#pragma once

#include "binary/future/compile.h"
#include "binary/future/survey.h"
#include "binary/future/types.h"

/* How much is known about a value. */
enum standing {
	AWAITED, /* It was polled, and was not ready. */
	STORED,	 /* An awaited future owns it. Only a suspended coroutine inside shows that it is being waited on. */
	BESIDE, /* Stored next to such a coroutine, which must not seem to be the only branch if this may be another. */
	STANDINGS,
};

struct compiled {
	struct await_row row;
	bool is_done;
	uint32_t forward; /* If it has turned out to hold itself: the place that `row` is to have. */
};

DEFINE_MAP_TYPE(compiled_types, uintptr_t, struct compiled);

/* A row that is written later, so that the depth of calls does not follow that of awaits. */
struct deferred {
	uint32_t row;
	uint32_t frame;
	uint32_t offset;
	enum standing standing;
	Dwarf_Die type;
};

struct future_compiler {
	struct future_table *table;
	struct dwarf_index *dwarf;
	struct survey *survey;
	struct compiled_types types[STANDINGS]; /* By standing, and then by entry. */
	struct table traits[STANDINGS];		/* To the row for a pointer to any of its vtables. */
	VEC(struct deferred) deferred;
	unsigned depth;
};

struct await_row compile_type(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_member(struct future_compiler *compiler, struct rust_member *member, enum standing standing);
/* A future of no known library: its frame, and the suspended coroutines that it owns. */
struct await_row compile_unknown(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
/* The frame of a future that was written by hand, or 0 if it is only stored. */
uint32_t compile_frame(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
/* `cases` has a row for each variant. */
struct await_row compile_switch(struct future_compiler *compiler, const struct rust_enum *choice,
				const struct await_row *cases);
/* The row of a switch that a variant has. */
uint32_t compile_case(struct await_row choice, const struct rust_variant *variant);
/* With its path, and its generic arguments. The caller frees it. */
char *compile_spelling(const struct future_compiler *compiler, Dwarf_Die *type);

/* coroutine.c */
struct await_row compile_coroutine(struct future_compiler *compiler, Dwarf_Die *type, const struct rust_enum *states,
				   enum standing standing);

/* pointers.c */
struct await_row compile_pointer(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_array(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_vec(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_unordered(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);

/* libraries.c */
struct await_row compile_poll_fn(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_zip(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);
struct await_row compile_connection(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing);

static inline struct await_row row_pointer(struct future_table *table, struct await_row target)
{
	return row_before(table, (struct await_row){ .op = OP_POINTER, .size = sizeof(uint64_t) }, target);
}

/* For what cannot be looked into, and is no concern unless it is awaited. */
static inline struct await_row row_opaque(enum standing standing)
{
	return row_leaf(standing == AWAITED ? MARK_NOT_FOLLOWED : 0);
}
