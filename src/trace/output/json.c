/*
 * JSON in the layout of FreeBSD's DTrace: {"dtrace":{"probes":[...]}}, with one object for each record.
 *
 * The document is written as tracing goes. Unless it is pretty, each record takes one line, so that a reader who cannot
 * wait for the end can take the lines apart.
 */
#include "base/clock.h"
#include "base/text.h"
#include "trace/output/dump.h"
#include "trace/output/field.h"
#include "trace/output/layout.h"

/* The nesting of the list of probes. */
enum { PROBES_DEPTH = 3 };

struct json_state {
	unsigned depth;
	bool needs_comma;
	bool is_pretty;
	size_t size_before_record;
	bool needed_comma_before_record;
};

static void break_line(struct page *page)
{
	struct json_state *state = page->state;
	buf_putc(&page->stream.text, '\n');
	buf_repeat(&page->stream.text, ' ', state->is_pretty ? 2 * (size_t)state->depth : 0);
}

/* Starts a member, or with a NULL `key` an element, and returns where its value goes. */
static struct buf *begin_item(struct page *page, const char *key)
{
	struct json_state *state = page->state;
	struct buf *out = &page->stream.text;
	if (state->needs_comma)
		buf_putc(out, ',');
	state->needs_comma = true;
	if (state->is_pretty && state->depth > 0)
		break_line(page);
	if (key) {
		buf_putc(out, '"');
		buf_puts(out, key);
		buf_puts(out, state->is_pretty ? "\": " : "\":");
	}
	return out;
}

static void open_group(struct page *page, const char *key, char bracket)
{
	struct json_state *state = page->state;
	buf_putc(begin_item(page, key), bracket);
	state->needs_comma = false;
	state->depth++;
	if (state->depth == PROBES_DEPTH && !state->is_pretty)
		break_line(page);
}

static void close_group(struct page *page, char bracket)
{
	struct json_state *state = page->state;
	state->depth--;
	if (state->is_pretty && state->needs_comma)
		break_line(page);
	state->needs_comma = true;
	buf_putc(&page->stream.text, bracket);
	if (state->depth == 0 || (state->depth == PROBES_DEPTH && !state->is_pretty))
		break_line(page);
}

static void put_number(struct page *page, const char *key, int64_t number)
{
	field_signed(begin_item(page, key), number, 0);
}

static void put_string(struct page *page, const char *key, const char *text)
{
	text_add_json(begin_item(page, key), text, strlen(text));
}

static void put_buf(struct page *page, const char *key, const struct buf *text)
{
	text_add_json(begin_item(page, key), buf_text(text), text->size);
}

static void put_hex(struct page *page, const char *key, const char *bytes, size_t size)
{
	struct buf *out = begin_item(page, key);
	buf_puts(out, "\"0x");
	for (size_t i = 0; i < size; i++)
		buf_printf(out, "%02x", (unsigned char)bytes[i]);
	buf_putc(out, '"');
}

static void open_document(struct page *page)
{
	struct json_state *state = page->state;
	if (state->depth > 0)
		return;
	state->is_pretty = text_ends_with(page->options->oformat, ",pretty");
	open_group(page, NULL, '{');
	open_group(page, "dtrace", '{');
	open_group(page, "probes", '[');
}

static void open_probe(struct page *page, uint64_t timestamp, int cpu, int64_t id, const struct probe *probe)
{
	open_document(page);
	open_group(page, NULL, '{');
	put_number(page, "timestamp", (int64_t)timestamp);
	put_number(page, "cpu", cpu);
	put_number(page, "id", id);
	put_string(page, "provider", probe->provider);
	put_string(page, "module", probe->module);
	put_string(page, "function", probe->function);
	put_string(page, "name", probe->name);
}

/* For output that no probe made. */
static void open_internal_probe(struct page *page, const char *name)
{
	open_probe(page, monotonic_ns(), -1, -1, &(struct probe){ "dtrace", "INTERNAL", "INTERNAL", name });
}

static void begin_record(struct page *page, const struct record_heading *heading)
{
	const struct clause_record *record = heading->record;
	struct json_state *state = page->state;
	open_document(page);
	state->size_before_record = page->stream.text.size;
	state->needed_comma_before_record = state->needs_comma;
	open_probe(page, record->header->timestamp, record->header->cpu, record->probe->id, record->probe);
	open_group(page, "output", '[');
}

static void end_record(struct page *page)
{
	struct json_state *state = page->state;
	const bool is_empty = !state->needs_comma;
	close_group(page, ']');
	close_group(page, '}');
	if (is_empty && page->hides_empty_records) {
		buf_resize(&page->stream.text, state->size_before_record);
		state->needs_comma = state->needed_comma_before_record;
	}
}

static void put_name_parts(struct page *page, const char *module_key, const struct name *name, bool with_offset)
{
	if (name->parts.module)
		put_string(page, module_key, name->parts.module);
	if (name->parts.function)
		put_string(page, "name", name->parts.function);
	if (with_offset)
		buf_printf(begin_item(page, "offset"), "\"0x%llx\"", (unsigned long long)name->parts.offset);
}

static void put_stack(struct page *page, const struct value *value)
{
	open_group(page, value->type->kind == TYPE_STACK ? "stack-frames" : "ustack-frames", '[');
	for (size_t i = 0; i < value->stack->count; i++) {
		const struct name *frame = value->stack->frames[i];
		open_group(page, NULL, '{');
		put_string(page, "symbol", frame->text);
		put_name_parts(page, "module", frame, true);
		close_group(page, '}');
	}
	close_group(page, ']');
}

static void put_symbol(struct page *page, const struct value *value)
{
	static const char *const keys[] = { [TYPE_SYMBOL] = "sym",
					    [TYPE_MODULE] = "mod",
					    [TYPE_USYMBOL] = "usym",
					    [TYPE_UMODULE] = "umod",
					    [TYPE_UADDR] = "uaddr" };
	enum type_kind kind = value->type->kind;
	put_string(page, keys[kind], value->name->text);
	if (kind != TYPE_MODULE && kind != TYPE_UMODULE)
		put_name_parts(page, "object", value->name, kind == TYPE_UADDR || !value->name->parts.function);
}

/* A number or a string. */
static void put_plain(struct page *page, const char *key, const struct value *value)
{
	size_t length;
	if (value_is_negative(value)) {
		put_number(page, key, (int64_t)value->integer);
	} else if (type_is_scalar(value->type)) {
		field_unsigned(begin_item(page, key), value->integer, 0);
	} else if (value->type->kind == TYPE_FLOAT) {
		long double number = float_from_bytes(value->bytes, value->size);
		buf_printf(begin_item(page, key), __builtin_isfinite(number) ? "%.17Lg" : "\"%Lg\"", number);
	} else if (value_is_text(value, &length)) {
		text_add_json(begin_item(page, key), value->bytes, length);
	} else {
		put_hex(page, key, value->bytes, value->size);
	}
}

static void trace(struct page *page, const struct value *value)
{
	open_group(page, NULL, '{');
	if (type_is_stack(value->type))
		put_stack(page, value);
	else if (type_is_opaque(value->type))
		put_symbol(page, value);
	else
		put_plain(page, "value", value);
	close_group(page, '}');
}

static void tracemem(struct page *page, const char *bytes, size_t size)
{
	open_group(page, NULL, '{');
	put_hex(page, "tracemem", bytes, size);
	close_group(page, '}');
}

/* The list is flat: a struct is followed by its members. */
static void put_parts(struct page *page, const struct part *part)
{
	AUTO_BUF struct buf text = { 0 };
	open_group(page, NULL, '{');
	if (*part->name)
		put_string(page, "member-name", part->name);
	type_add_name(&text, part->type);
	put_buf(page, "name", &text);
	if (part_is_flat(part)) {
		buf_resize(&text, 0);
		part_add_value(&text, part);
		put_buf(page, "value", &text);
	}
	close_group(page, '}');

	for (size_t i = 0; !part_is_flat(part) && i < part_child_count(part); i++) {
		struct part child = part_child(part, i);
		put_parts(page, &child);
	}
}

static void print(struct page *page, const struct value *value)
{
	struct part part = part_of_value(value);
	open_group(page, NULL, '{');
	open_group(page, "type", '[');
	put_parts(page, &part);
	close_group(page, ']');
	close_group(page, '}');
}

static void put_message(struct page *page, const struct print_format *format, const struct value_list *values,
			const struct report *report, const struct row *row)
{
	AUTO_BUF struct buf text = { 0 };
	pen_add_formatted(&(struct pen){ &text, page->options, page->names }, format, values, report, row);
	put_buf(page, "message", &text);
}

static void print_formatted(struct page *page, const struct print_format *format, const struct value_list *values)
{
	open_group(page, NULL, '{');
	put_message(page, format, values, NULL, NULL);
	close_group(page, '}');
	VEC_FOR (value, values)
		trace(page, value);
}

static void put_keys(struct page *page, const struct value_list *keys)
{
	open_group(page, "keys", '[');
	VEC_FOR (key, keys) {
		if (type_is_opaque(key->type))
			trace(page, key);
		else
			put_plain(page, NULL, key);
	}
	close_group(page, ']');
}

static void put_buckets(struct page *page, const struct aggregate *aggregate, const struct cell *cell)
{
	struct bucket_range range = cell_shown_buckets(aggregate, cell);
	bool has_ends = aggregate->aggregation->kind != AGGREGATE_QUANTIZE;
	open_group(page, "buckets", '[');
	for (uint32_t bucket = range.first; bucket <= range.last; bucket++) {
		open_group(page, NULL, '{');
		put_number(page, "value", aggregate->bounds.items[bucket]);
		if (has_ends && (bucket == 0 || bucket == aggregate->bounds.count - 1))
			put_string(page, "operator", bucket == 0 ? "<" : ">=");
		put_number(page, "count", cell_bucket(cell, bucket) / aggregate->normal);
		close_group(page, '}');
	}
	close_group(page, ']');
}

/* The aggregations of a join are listed one by one, each with all the keys in the same order. */
static void printa(struct page *page, const struct print_format *format, const struct report *report)
{
	static const char *const value_keys[] = {
		[AGGREGATE_COUNT] = "count",
		[AGGREGATE_SUM] = "sum",
		[AGGREGATE_AVG] = "average",
		[AGGREGATE_MIN] = "min",
		[AGGREGATE_MAX] = "max",
		[AGGREGATE_STDDEV] = "stddev",
		[AGGREGATE_PERCENTILE] = "percentile",
	};
	AUTO_VEC struct value_list keys = { 0 };
	for (size_t column = 0; column < report->column_count; column++) {
		const struct aggregate *aggregate = report->columns[column];
		open_group(page, NULL, '{');
		open_group(page, "aggregation-data", '[');
		VEC_FOR (row, &report->rows) {
			const struct cell *cell = report_cell(report, row, column);
			load_keys(report->columns[0], row->key, &keys);
			open_group(page, NULL, '{');
			put_keys(page, &keys);
			if (aggregate_is_histogram(aggregate))
				put_buckets(page, aggregate, cell);
			else
				put_number(page, value_keys[aggregate->aggregation->kind],
					   cell_number(aggregate, cell, aggregate->normal));
			if (format && column == 0)
				put_message(page, format, &keys, report, row);
			close_group(page, '}');
			stream_flush_if_full(&page->stream);
		}
		close_group(page, ']');
		put_string(page, "aggregation-name", aggregate->aggregation->name);
		close_group(page, '}');
	}
}

static void embed(struct page *page, const char *json)
{
	buf_puts(begin_item(page, NULL), json);
}

static void dropped(struct page *page, const char *tag, uint64_t count, uint64_t total, const char *message)
{
	open_internal_probe(page, "DROP");
	put_number(page, "count", (int64_t)count);
	put_number(page, "total", (int64_t)total);
	put_string(page, "kind", tag);
	put_string(page, "msg", message);
	close_group(page, '}');
}

static void incomplete(struct page *page, const char *losses)
{
	open_internal_probe(page, "INCOMPLETE");
	put_string(page, "msg", losses);
	/* Not end_record(), which may take back a record that has no output. */
	open_group(page, "output", '[');
	close_group(page, ']');
	close_group(page, '}');
}

static void summarize(struct page *page, const struct report *report)
{
	open_internal_probe(page, "EXIT");
	open_group(page, "output", '[');
	printa(page, NULL, report);
	end_record(page);
}

static void close_document(struct page *page)
{
	close_group(page, ']');
	close_group(page, '}');
	close_group(page, '}');
}

const struct layout layout_json = {
	.state_size = sizeof(struct json_state),
	.is_structured = true,
	.begin_record = begin_record,
	.trace = trace,
	.tracemem = tracemem,
	.print = print,
	.printf = print_formatted,
	.printa = printa,
	.embed = embed,
	.end_record = end_record,
	.dropped = dropped,
	.incomplete = incomplete,
	.begin_summary = open_document,
	.summarize = summarize,
	.end_summary = close_document,
};
