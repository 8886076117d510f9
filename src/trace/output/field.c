#include "trace/output/field.h"

#include <string.h>

void field_text(struct buf *out, const char *text, size_t size, int width)
{
	size_t total = MAX(size, (size_t)abs(width));
	char *at = buf_reserve(out, total);
	memset(at, ' ', total);
	memcpy(width > 0 ? at + total - size : at, text, size);
	buf_resize(out, out->size + total);
}

static void add_decimal(struct buf *out, uint64_t magnitude, bool is_negative, int width)
{
	char text[24];
	char *end = text + sizeof(text);
	char *start = digits_before(end, magnitude, 10, false);
	if (is_negative)
		*--start = '-';
	field_text(out, start, end - start, width);
}

void field_signed(struct buf *out, int64_t number, int width)
{
	add_decimal(out, number < 0 ? -(uint64_t)number : (uint64_t)number, number < 0, width);
}

void field_unsigned(struct buf *out, uint64_t number, int width)
{
	add_decimal(out, number, false, width);
}

void field_pad(struct buf *out, size_t start, int width)
{
	size_t size = out->size - start;
	if (size >= (size_t)abs(width))
		return;
	size_t padding = abs(width) - size;
	buf_repeat(out, ' ', padding);
	if (width > 0) {
		memmove(out->data + start + padding, out->data + start, size);
		memset(out->data + start, ' ', padding);
	}
}
