/* The rows of abi/awaits.h and their frames, and ways to put rows together. */
#pragma once

#include "abi/await_rows.h"
#include "base/table.h"
#include "binary/object/dwarf.h"

enum await_kind {
	AWAIT_FUNCTION, /* An async function or block. */
	AWAIT_FUTURE,	/* One that was written by hand, such as tokio::time::Sleep. */
	AWAIT_MARK,	/* In brackets: another branch starts, or something could not be followed. */
};

struct future_frame {
	enum await_kind kind;
	const char *name;
	uint32_t line;
	Dwarf_Die place; /* With a line: what is declared in that file, whose name is slow to find. */
	struct dwarf_index *dwarf;
};

/* Frames that every table has, after those of ROW_UNREADABLE and ROW_MORE. */
enum future_mark {
	MARK_IMPOSSIBLE = ROW_MORE + 1,
	MARK_NOT_FOLLOWED,
	MARK_NOT_STARTED,
	MARK_ENDED,
	MARK_NO_SIZE,
	MARK_IDLE_CONNECTION,
	MARK_SENDING,
	MARK_COUNT,
};

struct await_rows VEC_OF(struct await_row);

struct future_table {
	struct await_rows rows;
	VEC(bool) is_live; /* For the rows that have been pruned. */
	VEC(struct future_frame) frames;
	struct table frame_numbers;
};

void future_table_init(struct future_table *table);
void future_table_deinit(struct future_table *table);

/* Copies the name. Equal frames have one number. */
uint32_t future_table_frame(struct future_table *table, struct future_frame frame);
/* Both return the number of the first row. */
uint32_t future_table_add(struct future_table *table, struct await_row row);
uint32_t future_table_reserve(struct future_table *table, size_t count, struct await_row filler);
/* Beyond this, nothing more should be compiled. */
bool future_table_is_full(const struct future_table *table);
/* Ends each new row that leads to no frame, as those of a recursive type without futures do. */
void future_table_prune(struct future_table *table);

/* Rows are passed by value until they have a place, so a struct around a future costs the walk nothing. */
static inline struct await_row row_nothing(void)
{
	return (struct await_row){ .op = OP_END };
}

static inline struct await_row row_leaf(uint32_t frame)
{
	return (struct await_row){ .op = OP_END, .frame = frame };
}

static inline bool row_is_nothing(struct await_row row)
{
	return row.op == OP_END && !row.frame;
}

static inline struct await_row row_at(uint32_t offset, struct await_row row)
{
	row.offset += offset;
	return row;
}

struct await_row row_under(struct future_table *table, uint32_t frame, struct await_row row);
/* `step` with `next` as its `first`, or nothing if that is nothing. */
struct await_row row_before(struct future_table *table, struct await_row step, struct await_row next);
struct await_row row_fork(struct future_table *table, const struct await_rows *branches);
