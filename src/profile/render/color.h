/* The colours of frames and of the page. A colour is 0xRRGGBB. */
#pragma once

#include "profile/profile.h"
#include "profile/render/render.h"

struct painter {
	const struct palette *palette;
	const struct render_options *options;
	struct table fixed; /* From a function's name to the colour that the palette file gives it. */
	uint64_t seed;
	uint32_t background[2]; /* At the top and at the bottom. */
	uint32_t match;		/* Of frames that a search finds. */
};

/* Needs painter_deinit() even if it fails. */
MUST_USE struct error *painter_init(struct painter *painter, const struct render_options *options);
void painter_deinit(struct painter *painter);

uint32_t painter_color(const struct painter *painter, const struct frame *frame);
/* Grey for no change, and the redder or bluer the more of its weight a frame gained or lost. */
uint32_t painter_change_color(const struct painter *painter, double before, double after);

bool color_is_dark(uint32_t color);
