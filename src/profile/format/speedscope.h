/* What speedscope's reader and writer share. */
#pragma once

#include "profile/format/format.h"

/* dowse adds two members that speedscope ignores: "kind" to a frame, and "unitName" to a profile whose unit is none. */
const char *speedscope_kind_name(enum frame_kind kind);

MUST_USE struct error *speedscope_write(const struct profile *profile, const struct render_options *options,
					struct sink *out);
