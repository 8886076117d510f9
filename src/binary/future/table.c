#include "binary/future/table.h"

#include "base/buf.h"

enum { ROWS_MAX = 1 << 20, PRUNING_PASSES = 64, BRANCHES_MAX = 64 };

static const char *const marks[MARK_COUNT] = {
	[ROW_NOTHING] = "",
	[ROW_UNREADABLE] = "[unreadable]",
	[ROW_MORE] = "[more not followed]",
	[MARK_IMPOSSIBLE] = "[impossible state]",
	[MARK_NOT_FOLLOWED] = "[not followed]",
	[MARK_NOT_STARTED] = "[not started]",
	[MARK_ENDED] = "[ended]",
	[MARK_NO_SIZE] = "[future of no size]",
	[MARK_IDLE_CONNECTION] = "[idle connection]",
	[MARK_SENDING] = "[sending the response]",
};

void future_table_init(struct future_table *table)
{
	*table = (struct future_table){ 0 };
	for (size_t i = 0; i < MARK_COUNT; i++)
		VEC_PUSH(&table->frames, (struct future_frame){ .kind = AWAIT_MARK, .name = marks[i] });
	for (uint32_t i = 0; i <= ROW_MORE; i++)
		future_table_add(table, row_leaf(i));
}

void future_table_deinit(struct future_table *table)
{
	vec_deinit(&table->rows);
	vec_deinit(&table->is_live);
	vec_deinit(&table->frames);
	table_deinit(&table->frame_numbers);
}

uint32_t future_table_frame(struct future_table *table, struct future_frame frame)
{
	if (table->frames.count == AWAIT_FRAMES)
		return MARK_NOT_FOLLOWED;
	AUTO_BUF struct buf key = { 0 };
	buf_printf(&key, "%s%c%u", frame.name, 0, frame.line);
	bool is_new;
	struct table_entry *entry = table_insert(&table->frame_numbers, key.data, key.size, &is_new);
	if (is_new) {
		entry->number = table->frames.count;
		frame.name = entry->key;
		VEC_PUSH(&table->frames, frame);
	}
	return entry->number;
}

uint32_t future_table_add(struct future_table *table, struct await_row row)
{
	return future_table_reserve(table, 1, row);
}

uint32_t future_table_reserve(struct future_table *table, size_t count, struct await_row filler)
{
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&table->rows, filler);
	return table->rows.count - count;
}

bool future_table_is_full(const struct future_table *table)
{
	return table->rows.count > ROWS_MAX;
}

static bool leads_to_frame(const struct future_table *table, const struct await_row *row)
{
	if ((row->frame && row->frame != MARK_IMPOSSIBLE) || row->op == OP_DYN || row->op == OP_MATCH)
		return true;
	const size_t count = row->op == OP_SWITCH ? row->count + 1U
			     : row->op == OP_FORK ? row->count
						  : row->op != OP_END;
	return count && memchr(&table->is_live.items[row->first], true, count);
}

void future_table_prune(struct future_table *table)
{
	const size_t start = table->is_live.count, end = table->rows.count;
	while (table->is_live.count < end)
		VEC_PUSH(&table->is_live, false);
	bool *is_live = table->is_live.items, has_changed = true;
	for (int pass = 0; has_changed && pass < PRUNING_PASSES; pass++) {
		has_changed = false;
		for (size_t i = start; i < end; i++) {
			if (!is_live[i] && leads_to_frame(table, &table->rows.items[i]))
				is_live[i] = has_changed = true;
		}
	}
	for (size_t i = start; i < end; i++) {
		is_live[i] |= has_changed;
		if (!is_live[i] && table->rows.items[i].op != OP_END)
			table->rows.items[i] = row_nothing();
	}
}

struct await_row row_under(struct future_table *table, uint32_t frame, struct await_row row)
{
	if (frame && row.frame)
		row = (struct await_row){ .op = OP_GO, .first = future_table_add(table, row) };
	row.frame = frame ?: row.frame;
	return row;
}

struct await_row row_before(struct future_table *table, struct await_row step, struct await_row next)
{
	if (row_is_nothing(next))
		return next;
	step.first = future_table_add(table, next);
	return step;
}

struct await_row row_fork(struct future_table *table, const struct await_rows *branches)
{
	struct await_row fork = { .op = OP_FORK, .first = table->rows.count };
	VEC_FOR (branch, branches) {
		if (row_is_nothing(*branch) || fork.count > BRANCHES_MAX)
			continue;
		future_table_add(table, fork.count++ < BRANCHES_MAX ? *branch : row_leaf(ROW_MORE));
	}
	if (fork.count > 1)
		return fork;
	return fork.count ? table->rows.items[--table->rows.count] : row_nothing();
}
