/* What the options mean where they say nothing. */
#pragma once

#include "profile/render/render.h"

/* A copy in which no size and no label is left zero, and `min_width` is a percentage. */
struct render_options render_options_resolve(const struct render_options *options);
