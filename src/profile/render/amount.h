/* Weights in words. viewer/amounts.js spells them the same way. */
#pragma once

#include "profile/profile.h"
#include "profile/render/render.h"

struct measure {
	enum weight_unit unit;
	const char *name; /* Plural. */
};

/* The profile's unit, unless the options give another. */
struct measure measure_of(const struct profile *profile, const struct render_options *options);

/* "1,234", "1.23 s", "4.50 MiB": for a column whose heading names what is counted. */
void amount_add_bare(struct buf *out, struct measure measure, double weight);
/* The same, and always with the unit: "1,234 samples". */
void amount_add(struct buf *out, struct measure measure, double weight);
/* "+12.50%", "new" or "gone". */
void amount_add_change(struct buf *out, double before, double after);
/* "9,000 cycles in 2 samples" */
void amount_add_summary(struct buf *out, struct measure measure, const struct profile *profile);

static inline double percent_of(double part, double whole)
{
	return whole > 0 ? 100 * (part / whole) : 0;
}
