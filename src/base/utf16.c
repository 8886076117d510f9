/* libunistring, since iconv loads a module for UTF-16, which a static executable cannot. */
#include "base/utf16.h"

#include <string.h>
#include <unistr.h>

enum { BYTE_ORDER_MARK = 0xfeff };

bool utf16_is_marked(const char *bytes, size_t size)
{
	return size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

struct error *utf16_decode(struct buf *text)
{
	if (text->size % 2)
		return error_new("the UTF-16 text is cut short");
	uint16_t *units = (void *)text->data;
	size_t count = text->size / 2;
	/* The library takes this machine's byte order. The mark is turned last. */
	for (size_t i = count; units[0] != BYTE_ORDER_MARK && i--;)
		units[i] = __builtin_bswap16(units[i]);
	size_t size = 0;
	AUTO_FREE uint8_t *utf8 = u16_to_u8(units + 1, count - 1, NULL, &size);
	if (!utf8)
		return error_new("the UTF-16 text has half of a surrogate pair");
	buf_resize(text, 0);
	buf_add(text, (const char *)utf8, size);
	return NULL;
}
