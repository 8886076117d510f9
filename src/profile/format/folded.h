/* What the reader and the writer of folded stacks share. */
#pragma once

#include "profile/format/format.h"

#define WIDE_SEMICOLON "\uff1b"

MUST_USE struct error *folded_write(const struct profile *profile, const struct render_options *options,
				    struct sink *out);
