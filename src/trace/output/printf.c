#include "trace/output/printf.h"

#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "trace/output/field.h"
#include "trace/output/histogram.h"

/* A width can come from a target, which must not be able to ask for gigabytes of spaces. */
enum { WIDTH_MAX = 1 << 16 };

/* A conversion whose dynamic parts are known. */
struct conversion {
	char letter;
	unsigned flags;
	int width;     /* Negative to pad on the right. */
	int precision; /* Negative if none. */
	bool has_length;
};

void pen_add_string(const struct pen *pen, const char *text, size_t size, bool is_literal, int width)
{
	if (is_literal || !pen->for_terminal) {
		field_text(pen->out, text, size, width);
		return;
	}
	size_t start = pen->out->size;
	text_add_printable_lines(pen->out, text, size);
	field_pad(pen->out, start, width);
}

void pen_add_stack(const struct pen *pen, const struct named_stack *stack, int indent, int width)
{
	buf_putc(pen->out, '\n');
	for (size_t i = 0; i < stack->count; i++) {
		const char *text = stack->frames[i]->text;
		buf_repeat(pen->out, ' ', indent);
		field_text(pen->out, text, strlen(text), width);
		buf_putc(pen->out, '\n');
	}
}

/* Unlike C, DTrace takes a precision of 0 to mean none. */
static void add_text(const struct pen *pen, const struct conversion *how, const char *text, size_t size,
		     bool is_literal)
{
	if (how->precision > 0)
		size = MIN(size, (size_t)how->precision);
	pen_add_string(pen, text, size, is_literal, how->width);
}

/* As in a C string literal. */
static void add_escaped(const struct pen *pen, const struct conversion *how, const char *text, size_t size)
{
	static const char special[] = "\a\b\f\n\r\t\v\"\\";
	static const char letters[] = "abfnrtv\"\\0";
	AUTO_BUF struct buf escaped = { 0 };
	for (size_t i = 0; i < size; i++) {
		const char *found = strchr(special, text[i]);
		if (found)
			buf_printf(&escaped, "\\%c", letters[found - special]);
		else if (text[i] < ' ' || text[i] > '~')
			buf_printf(&escaped, "\\%03o", (unsigned char)text[i]);
		else
			buf_putc(&escaped, text[i]);
	}
	add_text(pen, how, buf_text(&escaped), escaped.size, true);
}

/* Keeps UTF-8 and quotes as they are, which suits a name that stands in a column. */
static void add_lightly_escaped(const struct pen *pen, const struct conversion *how, const char *text, size_t size)
{
	size_t start = pen->out->size;
	text_add_escaped(pen->out, text, how->precision > 0 ? MIN(size, (size_t)how->precision) : size, "\\");
	field_pad(pen->out, start, how->width);
}

static char *grouped_digits_before(char *end, uint64_t number)
{
	for (; number >= 1000; number /= 1000) {
		end = digits_before(end, 1000 + number % 1000, 10, false);
		*end = ',';
	}
	return digits_before(end, number, 10, false);
}

static void add_digits(struct buf *out, const struct conversion *how, const char *prefix, const char *digits, int count)
{
	int zeros = how->precision - count;
	if (how->precision <= 0 && (how->flags & FORMAT_ZERO_PAD))
		zeros = how->width - count - (int)strlen(prefix);
	if (zeros <= 0 && !*prefix) {
		field_text(out, digits, count, how->width);
		return;
	}
	size_t start = out->size;
	buf_puts(out, prefix);
	buf_repeat(out, '0', MAX(zeros, 0));
	buf_add(out, digits, count);
	field_pad(out, start, how->width);
}

/* The value's own type gives its size, and for a plain %d its sign too. */
static void add_integer(struct buf *out, const struct conversion *how, uint64_t number, size_t size, bool is_signed)
{
	char letter = how->letter;
	unsigned unused_bits = size < sizeof(number) ? 64 - 8 * size : 0;
	is_signed = letter == 'i' || (letter == 'd' && (is_signed || how->has_length));
	number <<= unused_bits;
	number = is_signed ? (uint64_t)((int64_t)number >> unused_bits) : number >> unused_bits;

	char text[32];
	char *end = text + sizeof(text);
	char *digits;
	const char *prefix = "";
	bool alternate = (how->flags & FORMAT_ALTERNATE) && number;
	if (letter == 'x' || letter == 'X' || letter == 'p') {
		digits = digits_before(end, number, 16, letter == 'X');
		prefix = !alternate ? "" : letter == 'X' ? "0X" : "0x";
	} else if (letter == 'o') {
		digits = digits_before(end, number, 8, false);
		prefix = alternate && how->precision <= end - digits ? "0" : "";
	} else {
		if (is_signed && (int64_t)number < 0) {
			number = -number;
			prefix = "-";
		} else if (is_signed) {
			prefix = how->flags & FORMAT_PLUS ? "+" : how->flags & FORMAT_SPACE ? " " : "";
		}
		digits = how->flags & FORMAT_GROUP ? grouped_digits_before(end, number)
						   : digits_before(end, number, 10, false);
	}
	add_digits(out, how, prefix, digits, end - digits);
}

static void add_float(struct buf *out, const struct conversion *how, long double number)
{
	AUTO_FREE char *format =
		xasprintf("%%%s%s%s%s*.*L%c", how->flags & FORMAT_ALTERNATE ? "#" : "",
			  how->flags & FORMAT_ZERO_PAD ? "0" : "", how->flags & FORMAT_PLUS ? "+" : "",
			  how->flags & FORMAT_SPACE ? " " : "", strchr("eEfgG", how->letter) ? how->letter : 'g');
	buf_printf(out, format, how->width, how->precision, number);
}

static void add_time(const struct pen *pen, const struct conversion *how, int64_t nanoseconds)
{
	time_t seconds = nanoseconds / (int64_t)NS_PER_SECOND;
	struct tm parts;
	localtime_r(&seconds, &parts);
	char text[64];
	size_t size = how->letter == 'Y' ? strftime(text, sizeof(text), "%Y %b %e %T", &parts)
					 : strftime(text, sizeof(text), "%a, %d %b %Y %T %Z", &parts);
	add_text(pen, how, text, size, true);
}

static void add_address(const struct pen *pen, const struct conversion *how, uint64_t address)
{
	AUTO_BUF struct buf text = { 0 };
	if (how->letter == 'a')
		names_add_kernel_address(pen->names, &text, address);
	else
		names_add_target_address(pen->names, &text, address);
	add_text(pen, how, buf_text(&text), text.size, true);
}

static void add_character(const struct pen *pen, const struct conversion *how, uint64_t code, bool is_literal)
{
	char byte = (char)code;
	if (how->letter == 'C') {
		add_escaped(pen, how, &byte, 1);
	} else if (how->has_length && code <= 0x10ffff) {
		AUTO_BUF struct buf text = { 0 };
		utf8_append(&text, code);
		pen_add_string(pen, text.data, text.size, is_literal, how->width);
	} else {
		pen_add_string(pen, &byte, 1, is_literal, how->width);
	}
}

static void add_scalar(const struct pen *pen, const struct conversion *how, const struct value *value, size_t size)
{
	switch (how->letter) {
	case 'a':
	case 'A':
		add_address(pen, how, value->integer);
		break;
	case 'c':
	case 'C':
		add_character(pen, how, value->integer, value->is_literal);
		break;
	case 'T':
	case 'Y':
		add_time(pen, how, (int64_t)value->integer);
		break;
	default:
		add_integer(pen->out, how, value->integer, size, value->type->is_signed);
	}
}

/* The type decides before the letter does, since printa() can come before the first use of its aggregation. */
static void add_value(const struct pen *pen, const struct conversion *how, const struct value *value)
{
	if (type_is_scalar(value->type))
		add_scalar(pen, how, value, type_size(value->type));
	else if (type_is_stack(value->type))
		pen_add_stack(pen, value->stack, MAX(-how->width, 0), MAX(how->width, 0));
	else if (type_is_opaque(value->type))
		add_text(pen, how, value->name->text, strlen(value->name->text), true);
	else if (value->type->kind == TYPE_FLOAT)
		add_float(pen->out, how, float_from_bytes(value->bytes, value->size));
	else if (how->letter == 'S' && (how->flags & FORMAT_ALTERNATE))
		add_lightly_escaped(pen, how, value->bytes, strnlen(value->bytes, value->size));
	else if (how->letter == 'S')
		add_escaped(pen, how, value->bytes, strnlen(value->bytes, value->size));
	else
		add_text(pen, how, value->bytes, strnlen(value->bytes, value->size), value->is_literal);
}

static void add_cell(const struct pen *pen, const struct conversion *how, const struct aggregate *aggregate,
		     const struct cell *cell)
{
	static const struct type number_type = { .kind = TYPE_INTEGER, .is_signed = true };
	if (aggregate_is_histogram(aggregate)) {
		histogram_add(pen->out, pen->options, aggregate, cell);
		return;
	}
	struct value number = { &number_type, .integer = cell_number(aggregate, cell, aggregate->normal) };
	add_scalar(pen, how, &number, sizeof(int64_t));
}

struct value_cursor {
	const struct value_list *values;
	size_t next;
};

static const struct value *take_value(struct value_cursor *cursor)
{
	return cursor->next < cursor->values->count ? &cursor->values->items[cursor->next++] : NULL;
}

static int take_amount(struct value_cursor *cursor, bool is_dynamic, int fixed)
{
	const struct value *value = is_dynamic ? take_value(cursor) : NULL;
	int amount = value && type_is_scalar(value->type) ? (int)value->integer : fixed;
	return MAX(MIN(amount, WIDTH_MAX), -WIDTH_MAX);
}

void pen_add_formatted(const struct pen *pen, const struct print_format *format, const struct value_list *values,
		       const struct report *report, const struct row *row)
{
	struct value_cursor cursor = { values };
	size_t column = 0;
	VEC_FOR (item, &format->items) {
		buf_puts(pen->out, item->text);
		if (!item->conversion)
			continue;
		struct conversion how = { item->conversion, item->flags, .has_length = item->length[0] != '\0' };
		how.width = take_amount(&cursor, item->flags & FORMAT_DYNAMIC_WIDTH, item->width);
		how.precision = take_amount(&cursor, item->flags & FORMAT_DYNAMIC_PRECISION, item->precision);
		if (item->flags & FORMAT_LEFT)
			how.width = -abs(how.width);

		if (report && (item->flags & FORMAT_AGGREGATION)) {
			add_cell(pen, &how, report->columns[column], report_cell(report, row, column));
			/* Further conversions repeat the last aggregation. */
			column = MIN(column + 1, report->column_count - 1);
			continue;
		}
		const struct value *value = take_value(&cursor);
		size_t start = pen->out->size;
		if (value)
			add_value(pen, &how, value);
		if (value && pen->command && !value->is_literal && strchr("aAcCksS", how.letter))
			command_protect(pen->command, start);
	}
}
