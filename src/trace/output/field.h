/* Numbers and text in padded fields. Every line of output passes through here, and printf(3) is several times slower.
 */
#pragma once

#include "base/buf.h"

/* A negative width pads on the right. */
void field_text(struct buf *out, const char *text, size_t size, int width);
void field_signed(struct buf *out, int64_t number, int width);
void field_unsigned(struct buf *out, uint64_t number, int width);

/* Pads what has been added since the buffer's size was `start`. */
void field_pad(struct buf *out, size_t start, int width);

/* Writes the digits backwards from `end`, and returns the first. */
static inline char *digits_before(char *end, uint64_t number, unsigned base, bool upper_case)
{
	const char *digits = upper_case ? "0123456789ABCDEF" : "0123456789abcdef";
	do
		*--end = digits[number % base];
	while (number /= base);
	return end;
}
