/* A growable run of bytes, always followed by a NUL once it holds memory. A zeroed one is empty. */
#pragma once

#include "base/alloc.h"

struct buf {
	char *data;
	size_t size;
	size_t capacity;
};

void buf_deinit(struct buf *buf);
#define AUTO_BUF AUTO(buf_deinit)

/* Makes room for `extra` more bytes and returns where they go. buf_resize() then counts them in. */
NEVER_NULL char *buf_reserve(struct buf *buf, size_t extra);
/* Sets the size to one that is within the reserved room. */
void buf_resize(struct buf *buf, size_t size);

void buf_add(struct buf *buf, const void *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char byte);
void buf_repeat(struct buf *buf, char byte, size_t count);
/* Several times faster than "%llu", for output that is mostly numbers. */
void buf_add_decimal(struct buf *buf, uint64_t number);
/* Seven bits to a byte, the lowest first. */
void buf_add_uleb128(struct buf *buf, uint64_t number);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(struct buf *buf, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static inline const char *buf_text(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

/* Hands over the text, to be freed, and leaves the buffer empty. */
NEVER_NULL char *buf_take(struct buf *buf);
