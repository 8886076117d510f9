/* What async_steps.c and async_dispatch.c share. */
#pragma once

#include "binary/object/path.h"
#include "trace/provider/user/async_steps.h"
#include "trace/provider/user/shift.h"

enum whereabouts {
	OUTSIDE,
	DISPATCHED,
	STARTED,
	LEAVING, /* The state has been stored, and the body's last instructions may be still to come. */
	STRAYED, /* It was left by a branch alone. */
};

enum owner { OWNER_UNREAD, OWNER_BODY, OWNER_OTHER };

/* What is known of an instruction. */
struct mark {
	enum owner owner;
	bool is_direct;	    /* It is the body's very own, and not of something that was inlined there. */
	uint32_t line;	    /* 0 if it has none, as when the optimiser has made one instruction of several. */
	uint32_t way_count; /* Of the instructions that lead to it. */
	bool is_dispatch;
	bool is_in_dispatch;
	bool follows_dispatch;
	bool stores_state;
	uint8_t visits;		 /* A bit for each of enum whereabouts. */
	struct memory_use state; /* Of a dispatch, or of just that byte of a store. */
	uint32_t site;		 /* From 1. */
};

struct walker {
	const struct instruction *at;
	enum whereabouts where;
	struct term state; /* Its address, if the path has passed the dispatch. */
	struct path path;
};

struct finder {
	const struct step_search *search;
	const struct body *host;
	struct arena arena;
	struct mark *marks;
	VEC(struct term) states;
	VEC(uint64_t) tables;
	VEC(struct walker) waiting;
	struct step_sites *sites; /* NULL until the last walk. */
	bool knows_dispatches;
	uint32_t dispatch_line;
	bool has_other_lines;
	bool has_state_store;
	bool has_work; /* The body has a call or a branch besides its dispatch. */
	const char *doubt;
};

/* Its mark, with what DWARF says of it. */
const struct mark *mark_with_owner(struct finder *finder, const struct instruction *instruction);
/* Marks the dispatch, if the load that the walker is at begins one. */
void async_look_for_dispatch(struct finder *finder, const struct walker *walker, const struct memory_use *load);

static inline void doubt(struct finder *finder, const char *reason)
{
	finder->doubt = finder->doubt ?: reason;
}

static inline struct mark *mark_of(const struct finder *finder, const struct instruction *instruction)
{
	return &finder->marks[instruction - finder->host->instructions.items];
}

static inline bool is_foreign(struct finder *finder, const struct instruction *instruction)
{
	return mark_with_owner(finder, instruction)->owner == OWNER_OTHER && mark_with_owner(finder, instruction)->line;
}

static inline const struct instruction *next_of(const struct finder *finder, const struct instruction *instruction)
{
	const bool has_next = instruction < VEC_LAST(&finder->host->instructions) &&
			      instruction[1].address == instruction->address + instruction->size;
	return has_next && !instruction_ends_flow(instruction) ? instruction + 1 : NULL;
}

static inline uint32_t registers_of(const struct operand *operand)
{
	return (operand->base == NO_REGISTER ? 0 : 1U << operand->base) |
	       (operand->index == NO_REGISTER ? 0 : 1U << operand->index);
}
