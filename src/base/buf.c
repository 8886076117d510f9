#include "base/buf.h"

#include <stdio.h>
#include <string.h>

void buf_deinit(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t extra)
{
	size_t needed = buf->size + extra + 1;
	if (!buf->data || needed > buf->capacity) {
		buf->capacity = MAX(MAX(needed, 2 * buf->capacity), 64);
		buf->data = xreallocarray(buf->data, buf->capacity, 1);
		buf->data[buf->size] = '\0';
	}
	return buf->data + buf->size;
}

void buf_resize(struct buf *buf, size_t size)
{
	buf->size = size;
	if (buf->data)
		buf->data[size] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
	if (!size)
		return;
	memcpy(buf_reserve(buf, size), data, size);
	buf_resize(buf, buf->size + size);
}

void buf_puts(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char byte)
{
	buf_add(buf, &byte, 1);
}

void buf_repeat(struct buf *buf, char byte, size_t count)
{
	memset(buf_reserve(buf, count), byte, count);
	buf_resize(buf, buf->size + count);
}

void buf_add_decimal(struct buf *buf, uint64_t number)
{
	char digits[20];
	size_t start = sizeof(digits);
	do {
		digits[--start] = (char)('0' + number % 10);
		number /= 10;
	} while (number);
	buf_add(buf, digits + start, sizeof(digits) - start);
}

void buf_vprintf(struct buf *buf, const char *format, va_list arguments)
{
	va_list again;
	va_copy(again, arguments);
	char *end = buf_reserve(buf, 0);
	size_t room = buf->capacity - buf->size;
	int length = vsnprintf(end, room, format, arguments);
	if (length > 0 && (size_t)length >= room)
		vsnprintf(buf_reserve(buf, length), (size_t)length + 1, format, again);
	va_end(again);
	buf_resize(buf, buf->size + MAX(length, 0));
}

void buf_add_uleb128(struct buf *buf, uint64_t number)
{
	uint8_t bytes[10];
	size_t size = 0;
	for (; number >= 0x80; number >>= 7)
		bytes[size++] = number | 0x80;
	bytes[size++] = number;
	buf_add(buf, bytes, size);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(buf, format, arguments);
	va_end(arguments);
}

char *buf_take(struct buf *buf)
{
	char *text = buf->data ? buf->data : xstrdup("");
	*buf = (struct buf){ 0 };
	return text;
}
