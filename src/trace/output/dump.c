#include "trace/output/dump.h"

#include <ctype.h>

#include "base/text.h"

enum { BYTES_PER_LINE = 16, INDENT = 4 };

void dump_bytes(struct buf *out, const char *bytes, size_t size)
{
	if (!size)
		return;
	buf_puts(out, "\n             0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef\n");
	for (size_t offset = 0; offset < size; offset += BYTES_PER_LINE) {
		const unsigned char *line = (const unsigned char *)bytes + offset;
		size_t count = MIN(size - offset, BYTES_PER_LINE);
		buf_printf(out, "%10zx:", offset);
		for (size_t i = 0; i < count; i++) {
			static const char digits[] = "0123456789abcdef";
			buf_add(out, (char[]){ ' ', digits[line[i] >> 4], digits[line[i] & 0xf] }, 3);
		}
		buf_repeat(out, ' ', 3 * (BYTES_PER_LINE - count) + 2);
		for (size_t i = 0; i < count; i++)
			buf_putc(out, isprint(line[i]) ? (char)line[i] : '.');
		buf_putc(out, '\n');
	}
}

struct part part_of_value(const struct value *value)
{
	if (type_is_scalar(value->type))
		return (struct part){ "", value->type, (const char *)&value->integer,
				      MIN(type_size(value->type), sizeof(value->integer)) };
	return (struct part){ "", value->type, value->bytes, value->size };
}

size_t part_child_count(const struct part *part)
{
	if (type_is_record(part->type))
		return type_members(part->type)->count;
	size_t size = type_size(part->type->target);
	return size ? part->size / size : 0;
}

struct part part_child(const struct part *part, size_t index)
{
	if (!type_is_record(part->type)) {
		size_t size = type_size(part->type->target);
		return (struct part){ "", part->type->target, part->bytes + index * size, size };
	}
	const struct member *member = &type_members(part->type)->items[index];
	struct part child = { member->name, member->type, .bit_shift = member->bit_offset % 8,
			      .bit_width = member->bit_width };
	size_t offset = MIN(member->bit_offset / 8, part->size);
	size_t size = child.bit_width ? (child.bit_shift + child.bit_width + 7) / 8 : type_size(child.type);
	child.bytes = part->bytes + offset;
	child.size = MIN(size, part->size - offset);
	return child;
}

bool part_is_flat(const struct part *part)
{
	const struct type *type = part->type;
	while (type->kind == TYPE_ARRAY)
		type = type->target;
	return !type_is_record(type);
}

static unsigned __int128 part_bits(const struct part *part)
{
	unsigned __int128 bits = 0;
	memcpy(&bits, part->bytes, MIN(part->size, sizeof(bits)));
	if (!part->bit_width)
		return bits;
	return bits >> part->bit_shift & (~(unsigned __int128)0 >> (128 - part->bit_width));
}

static void add_enum(struct buf *out, const struct part *part, uint64_t bits)
{
	uint64_t number = type_wrap(part->type, bits);
	VEC_FOR (enumerator, type_enumerators(part->type)) {
		if (type_wrap(part->type, enumerator->value) == number) {
			buf_puts(out, enumerator->name);
			return;
		}
	}
	buf_printf(out, "%lld", (long long)number);
}

static void add_scalar(struct buf *out, const struct part *part)
{
	unsigned __int128 bits = part_bits(part);
	unsigned long long low = (uint64_t)bits;
	if (type_enumerators(part->type))
		add_enum(out, part, low);
	else if (bits >> 64)
		buf_printf(out, "%#llx%016llx", (unsigned long long)(bits >> 64), low);
	else if (!type_is_char(part->type) || part->bit_width)
		buf_printf(out, "%#llx", low);
	else if (isprint((int)low))
		buf_printf(out, "'%c'", (int)low);
	else
		buf_printf(out, low ? "'\\%03o'" : "'\\%o'", (unsigned)low);
}

/* Whether it is a string, or an array of printable characters up to a NUL. */
static bool holds_string(const struct part *part)
{
	if (part->type->kind != TYPE_ARRAY || !type_is_char(part->type->target))
		return part->type->kind == TYPE_STRING;
	size_t length = 0;
	while (length < part->size && isprint((unsigned char)part->bytes[length]))
		length++;
	return length < part->size && !part->bytes[length];
}

void part_add_value(struct buf *out, const struct part *part)
{
	if (holds_string(part)) {
		buf_putc(out, '"');
		text_add_printable(out, part->bytes, strnlen(part->bytes, part->size));
		buf_putc(out, '"');
	} else if (part->type->kind == TYPE_ARRAY) {
		buf_puts(out, "[ ");
		for (size_t i = 0; i < part_child_count(part); i++) {
			struct part element = part_child(part, i);
			buf_puts(out, i ? ", " : "");
			part_add_value(out, &element);
		}
		buf_puts(out, " ]");
	} else if (part->type->kind == TYPE_FLOAT) {
		buf_printf(out, part->size > sizeof(double) ? "%+.16LE" : "%+.7Le",
			   float_from_bytes(part->bytes, part->size));
	} else {
		add_scalar(out, part);
	}
}

static void add_declaration(struct buf *out, const struct part *part)
{
	if (type_is_record(part->type) && (!part->type->name || strchr(part->type->name, '<')))
		buf_puts(out, part->type->kind == TYPE_UNION ? "union" : "struct");
	else
		type_add_name(out, part->type);
	if (!*part->name) {
		buf_putc(out, ' ');
		return;
	}
	buf_printf(out, "%s%s", text_ends_with(buf_text(out), "*") ? "" : " ", part->name);
	if (part->bit_width)
		buf_printf(out, " :%u", part->bit_width);
	buf_puts(out, " = ");
}

static void add_part(struct buf *out, const struct part *part, size_t depth);

static void add_members(struct buf *out, const struct part *record, size_t depth)
{
	buf_puts(out, "{\n");
	for (size_t i = 0; i < part_child_count(record); i++) {
		struct part member = part_child(record, i);
		bool is_padding = !*member.name && !type_is_record(member.type);
		if (is_padding)
			continue;
		add_part(out, &member, depth + 1);
		buf_putc(out, '\n');
	}
	buf_repeat(out, ' ', depth * INDENT);
	buf_putc(out, '}');
}

static void add_elements(struct buf *out, const struct part *array, size_t depth)
{
	buf_puts(out, "[ ");
	for (size_t i = 0; i < part_child_count(array); i++) {
		struct part element = part_child(array, i);
		buf_puts(out, i ? ", \n" : "\n");
		add_part(out, &element, depth + 1);
	}
	buf_putc(out, '\n');
	buf_repeat(out, ' ', depth * INDENT);
	buf_putc(out, ']');
}

static void add_part(struct buf *out, const struct part *part, size_t depth)
{
	buf_repeat(out, ' ', depth * INDENT);
	add_declaration(out, part);
	if (type_is_record(part->type)) {
		add_members(out, part, depth);
	} else if (!part_is_flat(part)) {
		add_elements(out, part, depth);
	} else if (depth > 0 && holds_string(part)) {
		buf_puts(out, "[ ");
		part_add_value(out, part);
		buf_puts(out, " ]");
	} else {
		part_add_value(out, part);
	}
}

void dump_typed(struct buf *out, const struct value *value)
{
	struct part part = part_of_value(value);
	add_part(out, &part, 0);
	if (!type_is_record(value->type))
		buf_putc(out, '\n');
}
