/* A table is stored a column at a time, since the numbers in a column are alike, and so compress well. */
#include "record/columns.h"

#include <stddef.h>

enum { CHUNK_IS_FRESH = 1, CHUNK_IS_LAST = 2, CHUNK_HAS_WAKERS = 4 };

/* What a column's numbers must be below. */
enum bound { NO_BOUND, FLAG, KIND, STATE, STRING, MODULE, THREAD, FRAME, STACK, EARLIER_ROW };

struct column {
	uint8_t offset;
	uint8_t size; /* 0 ends a list. */
	enum bound bound;
	bool is_delta; /* It is stored as the difference from the row before. */
};

#define COLUMN(type, member, ...)                                                                                      \
	{                                                                                                              \
		.offset = offsetof(struct type, member), .size = sizeof((struct type){ 0 }.member), __VA_ARGS__        \
	}

static const struct column module_columns[] = {
	COLUMN(recorded_module, id),
	COLUMN(recorded_module, path, .bound = STRING),
	COLUMN(recorded_module, build_id, .bound = STRING),
	COLUMN(recorded_module, is_program, .bound = FLAG),
	COLUMN(recorded_module, start),
	COLUMN(recorded_module, limit),
	COLUMN(recorded_module, file_offset),
	COLUMN(recorded_module, size),
	COLUMN(recorded_module, modified),
	{ 0 },
};

static const struct column thread_columns[] = {
	COLUMN(recorded_thread, pid, .is_delta = true),
	COLUMN(recorded_thread, tid, .is_delta = true),
	COLUMN(recorded_thread, name, .bound = STRING),
	{ 0 },
};

static const struct column frame_columns[] = {
	COLUMN(recorded_frame, kind, .bound = KIND),
	COLUMN(recorded_frame, module, .bound = MODULE),
	COLUMN(recorded_frame, is_return, .bound = FLAG),
	COLUMN(recorded_frame, is_unsure, .bound = FLAG),
	COLUMN(recorded_frame, address),
	COLUMN(recorded_frame, symbol, .bound = STRING),
	{ 0 },
};

static const struct column stack_columns[] = {
	COLUMN(recorded_stack, parent, .bound = EARLIER_ROW, .is_delta = true),
	COLUMN(recorded_stack, frame, .bound = FRAME),
	{ 0 },
};

static const struct column late_name_columns[] = {
	COLUMN(late_name, module_id),
	COLUMN(late_name, address, .is_delta = true),
	COLUMN(late_name, symbol, .bound = STRING, .is_delta = true),
	COLUMN(late_name, is_unsure, .bound = FLAG),
	{ 0 },
};

static const struct column event_columns[] = {
	COLUMN(event, time, .is_delta = true),
	COLUMN(event, duration, .is_delta = true),
	COLUMN(event, weight, .is_delta = true),
	COLUMN(event, count),
	COLUMN(event, thread, .bound = THREAD),
	COLUMN(event, cpu),
	COLUMN(event, state, .bound = STATE),
	COLUMN(event, cut),
	COLUMN(event, is_unsampled, .bound = FLAG),
	COLUMN(event, stack, .bound = STACK, .is_delta = true),
	{ 0 },
};

/* More of the events' columns, which only a chunk with CHUNK_HAS_WAKERS has. */
static const struct column waker_columns[] = {
	COLUMN(event, awaits_waker, .bound = FLAG),
	COLUMN(event, waker_thread, .bound = THREAD),
	COLUMN(event, waker_stack, .bound = STACK),
	{ 0 },
};

/* The rows of a table from `first` on. */
struct rows {
	const struct column *columns;
	char *items;
	size_t item_size;
	size_t first;
	size_t count;
};

#define ROWS(table, its_columns, its_first)                                                                            \
	((struct rows){ .columns = (its_columns),                                                                      \
			.items = (char *)(table)->items,                                                               \
			.item_size = VEC_ITEM_SIZE(table),                                                             \
			.first = (its_first),                                                                          \
			.count = (table)->count })

/* Every system that dowse runs on is little-endian, so a field is the low bytes of a number. */
static void write_columns(struct rows rows, struct buf *out, struct size_list *ends)
{
	for (const struct column *column = rows.columns; column->size; column++) {
		uint64_t previous = 0;
		for (size_t row = rows.first; row < rows.count; row++) {
			uint64_t value = 0;
			memcpy(&value, rows.items + row * rows.item_size + column->offset, column->size);
			uint64_t delta = value - previous;
			buf_add_uleb128(out, column->is_delta ? delta << 1 ^ -(delta >> 63) : value);
			previous = value;
		}
		VEC_PUSH(ends, out->size);
	}
}

static void write_rows(struct rows rows, struct buf *out, struct size_list *ends)
{
	buf_add_uleb128(out, rows.count - rows.first);
	write_columns(rows, out, ends);
}

static void write_start(const struct recording_start *start, struct buf *out)
{
	buf_add_uleb128(out, start->mode);
	buf_add_uleb128(out, start->period_ns);
	buf_add_uleb128(out, start->clock_ns);
	buf_add_uleb128(out, start->date_ns);
	buf_add(out, start->unit, strlen(start->unit) + 1);
}

void columns_write(const struct recording *recording, struct buf *out, struct size_list *ends)
{
	const struct row_counts *old = &recording->old;
	bool has_wakers = false;
	for (size_t i = 0; i < recording->events.count; i++)
		has_wakers |= recording->events.items[i].awaits_waker || event_has_waker(&recording->events.items[i]);
	buf_add_uleb128(out, (recording->is_fresh ? CHUNK_IS_FRESH : 0) | (recording->is_over ? CHUNK_IS_LAST : 0) |
				     (has_wakers ? CHUNK_HAS_WAKERS : 0));
	if (recording->is_fresh)
		write_start(&recording->start, out);
	buf_add_uleb128(out, recording->strings.count - old->strings);
	for (size_t row = old->strings; row < recording->strings.count; row++)
		buf_add(out, recording->strings.items[row], strlen(recording->strings.items[row]) + 1);
	VEC_PUSH(ends, out->size);
	write_rows(ROWS(&recording->modules, module_columns, old->modules), out, ends);
	write_rows(ROWS(&recording->threads, thread_columns, old->threads), out, ends);
	write_rows(ROWS(&recording->frames, frame_columns, old->frames), out, ends);
	write_rows(ROWS(&recording->stacks, stack_columns, old->stacks), out, ends);
	write_rows(ROWS(&recording->late_names, late_name_columns, 0), out, ends);
	write_rows(ROWS(&recording->events, event_columns, 0), out, ends);
	if (has_wakers)
		write_columns(ROWS(&recording->events, waker_columns, 0), out, ends);
	if (recording->is_over) {
		buf_add_uleb128(out, recording->end.elapsed_ns);
		buf_add_uleb128(out, recording->end.cpu_ns);
		buf_add_uleb128(out, recording->end.lost);
		if (*recording->end.losses)
			buf_add(out, recording->end.losses, strlen(recording->end.losses) + 1);
	}
}

static struct error *ends_early(void)
{
	return error_new("it ends early");
}

static bool is_within(const struct recording *recording, const struct column *column, size_t row, uint64_t value)
{
	const size_t limits[] = {
		[FLAG] = 2,
		[KIND] = RECORDED_KINDS,
		[STATE] = EVENT_TASK_STATES,
		[STRING] = recording->strings.count,
		[MODULE] = recording->modules.count,
		[THREAD] = recording->threads.count,
		[FRAME] = recording->frames.count,
		[STACK] = recording->stacks.count,
		[EARLIER_ROW] = row,
	};
	if (column->bound != NO_BOUND)
		return value < limits[column->bound];
	return column->size == sizeof(value) || value >> 8 * column->size == 0;
}

static struct error *read_columns(struct reader *bytes, const struct recording *recording, struct rows rows)
{
	for (const struct column *column = rows.columns; column->size; column++) {
		uint64_t previous = 0;
		for (size_t row = rows.first; row < rows.count; row++) {
			uint64_t value;
			if (!read_uleb128(bytes, &value))
				return ends_early();
			if (column->is_delta)
				value = previous += value >> 1 ^ -(value & 1);
			if (!is_within(recording, column, row, value))
				return error_new("it has a number that is out of range");
			memcpy(rows.items + row * rows.item_size + column->offset, &value, column->size);
		}
	}
	return NULL;
}

static struct error *read_rows(struct reader *bytes, const struct recording *recording, struct rows rows)
{
	if (rows.count > rows.first)
		memset(rows.items + rows.first * rows.item_size, 0, (rows.count - rows.first) * rows.item_size);
	return read_columns(bytes, recording, rows);
}

static struct error *read_row_count(struct reader *bytes, size_t rows_so_far, uint64_t *out)
{
	if (!read_uleb128(bytes, out) || *out > reader_left(bytes))
		return ends_early();
	return rows_so_far + *out > MOST_ROWS_IN_TABLE
		       ? error_new("a table has more rows than the limit of %d", MOST_ROWS_IN_TABLE)
		       : NULL;
}

#define READ_TABLE(bytes, recording, table, columns)                                                                   \
	do {                                                                                                           \
		uint64_t more_ = 0;                                                                                    \
		size_t first_ = (table)->count;                                                                        \
		TRY(read_row_count(bytes, first_, &more_));                                                            \
		VEC_RESERVE(table, first_ + more_);                                                                    \
		(table)->count += more_;                                                                               \
		TRY(read_rows(bytes, recording, ROWS(table, columns, first_)));                                        \
	} while (0)

static struct error *read_strings(struct reader *bytes, struct recording *recording, size_t *text_size)
{
	uint64_t count = 0;
	TRY(read_row_count(bytes, recording->strings.count, &count));
	for (const char *text; count--;) {
		if (!read_string(bytes, &text))
			return ends_early();
		*text_size += strlen(text);
		if (*text_size > MOST_TEXT_IN_TABLE)
			return error_new("it has more text than the limit of %d MiB", MOST_TEXT_IN_TABLE >> 20);
		recording_add_string(recording, text, strlen(text));
	}
	return NULL;
}

static struct error *read_start(struct reader *bytes, struct recording_start *start)
{
	uint64_t mode;
	const char *unit;
	if (!read_uleb128(bytes, &mode) || !read_uleb128(bytes, &start->period_ns) ||
	    !read_uleb128(bytes, &start->clock_ns) || !read_uleb128(bytes, &start->date_ns) ||
	    !read_string(bytes, &unit))
		return ends_early();
	if (mode >= RECORDING_MODES || strlen(unit) >= sizeof(start->unit) ||
	    (mode == RECORDING_ON_CPU && !start->period_ns))
		return error_new("it does not say what was measured");
	start->mode = mode;
	memcpy(start->unit, unit, strlen(unit) + 1);
	return NULL;
}

static struct error *read_end(struct reader *bytes, struct recording_end *end)
{
	if (!read_uleb128(bytes, &end->elapsed_ns) || !read_uleb128(bytes, &end->cpu_ns) ||
	    !read_uleb128(bytes, &end->lost))
		return ends_early();
	struct reader rest = *bytes;
	const char *losses;
	if (read_string(&rest, &losses) && *losses && strlen(losses) < sizeof(end->losses)) {
		memcpy(end->losses, losses, strlen(losses) + 1);
		*bytes = rest;
	}
	return NULL;
}

static struct error *read_flags(struct reader *bytes, struct recording *recording, size_t *text_size, bool *has_wakers)
{
	uint64_t flags;
	if (!read_uleb128(bytes, &flags))
		return ends_early();
	bool is_first = recording->is_fresh;
	if (flags > (CHUNK_IS_FRESH | CHUNK_IS_LAST | CHUNK_HAS_WAKERS) || (is_first && !(flags & CHUNK_IS_FRESH)))
		return error_new("it has the wrong flags");
	recording->is_over = flags & CHUNK_IS_LAST;
	*has_wakers = flags & CHUNK_HAS_WAKERS;
	if (!(flags & CHUNK_IS_FRESH))
		return NULL;
	recording_start_afresh(recording);
	*text_size = 0;
	struct recording_start again = { 0 }, *start = &recording->start;
	TRY(read_start(bytes, is_first ? start : &again));
	return is_first || again.date_ns == start->date_ns ? NULL : error_new("it is from another recording");
}

struct error *columns_read(struct reader bytes, struct recording *recording, size_t *text_size)
{
	bool has_wakers = false;
	TRY(read_flags(&bytes, recording, text_size, &has_wakers));
	TRY(read_strings(&bytes, recording, text_size));
	READ_TABLE(&bytes, recording, &recording->modules, module_columns);
	READ_TABLE(&bytes, recording, &recording->threads, thread_columns);
	READ_TABLE(&bytes, recording, &recording->frames, frame_columns);
	READ_TABLE(&bytes, recording, &recording->stacks, stack_columns);
	READ_TABLE(&bytes, recording, &recording->late_names, late_name_columns);
	READ_TABLE(&bytes, recording, &recording->events, event_columns);
	if (has_wakers)
		TRY(read_columns(&bytes, recording, ROWS(&recording->events, waker_columns, 0)));
	if (recording->is_over)
		TRY(read_end(&bytes, &recording->end));
	return reader_left(&bytes) ? error_new("it has more bytes than its tables") : NULL;
}
