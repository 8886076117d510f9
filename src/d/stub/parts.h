/* The two things that stub_make() can write. */
#pragma once

#include "d/stub/stub.h"

MUST_USE struct error *stub_add_header(const struct lang *lang, const struct program *program, struct buf *out);
MUST_USE struct error *stub_add_object(const struct stub_request *request, struct buf *out);
