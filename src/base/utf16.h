/* Text as Windows saves it. Only a byte order mark tells that it is UTF-16. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

bool utf16_is_marked(const char *bytes, size_t size);
/* Makes UTF-8 of text that starts with a mark, which is dropped. */
MUST_USE struct error *utf16_decode(struct buf *text);
