#include "profile/render/amount.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

struct measure measure_of(const struct profile *profile, const struct render_options *options)
{
	if (options->count_name)
		return (struct measure){ UNIT_OTHER, options->count_name };
	return (struct measure){ profile->unit, profile->unit_name };
}

static void add_grouped(struct buf *out, double number)
{
	char digits[DBL_MAX_10_EXP + 8];
	snprintf(digits, sizeof(digits), "%.*f", number == floor(number) ? 0 : 2, number);
	size_t whole = strspn(digits, "0123456789");
	for (size_t i = 0; i < whole; i++) {
		if (i && (whole - i) % 3 == 0)
			buf_putc(out, ',');
		buf_putc(out, digits[i]);
	}
	buf_puts(out, digits + whole);
}

/* `units` ends with NULL, and each is `step` times the one before. */
static void add_scaled(struct buf *out, double number, double step, const char *const *units)
{
	if (number < step) {
		add_grouped(out, number);
		buf_printf(out, " %s", *units);
		return;
	}
	for (; number >= step && units[1]; units++)
		number /= step;
	buf_printf(out, "%.2f %s", number, *units);
}

void amount_add_bare(struct buf *out, struct measure measure, double weight)
{
	if (measure.unit == UNIT_NANOSECONDS)
		add_scaled(out, weight, 1000, (const char *[]){ "ns", "µs", "ms", "s", NULL });
	else if (measure.unit == UNIT_BYTES)
		add_scaled(out, weight, 1024, (const char *[]){ "B", "KiB", "MiB", "GiB", "TiB", NULL });
	else
		add_grouped(out, weight);
}

void amount_add(struct buf *out, struct measure measure, double weight)
{
	amount_add_bare(out, measure, weight);
	if (measure.unit == UNIT_NANOSECONDS || measure.unit == UNIT_BYTES)
		return;
	bool singular = weight == 1 && measure.unit != UNIT_OTHER;
	buf_putc(out, ' ');
	text_add_printable(out, measure.name, strlen(measure.name) - singular);
}

void amount_add_change(struct buf *out, double before, double after)
{
	if (before == after)
		buf_puts(out, "same");
	else if (before == 0)
		buf_puts(out, "new");
	else if (after == 0)
		buf_puts(out, "gone");
	else
		buf_printf(out, "%+.2f%%", percent_of(after - before, before));
}

static void add_wait_split(struct buf *out, struct measure measure, const struct wait_split *split)
{
	static const char *const words[STATES] = {
		[STATE_NONE] = "waiting",    [STATE_QUEUED] = "queued",	    [STATE_RUNNING] = "running",
		[STATE_BLOCKED] = "blocked", [STATE_RUNNABLE] = "runnable", [STATE_IN_PROBES] = "in probes",
	};
	if (!split->has_tasks && !split->weights[STATE_BLOCKED] && !split->weights[STATE_RUNNABLE])
		return;
	enum frame_state first = split->has_tasks ? STATE_NONE : STATE_BLOCKED;
	enum frame_state last = split->has_tasks ? STATE_IN_PROBES : STATE_RUNNABLE;
	for (enum frame_state state = first; state <= last; state++) {
		buf_puts(out, state == first ? " (" : ", ");
		amount_add_bare(out, measure, split->weights[state]);
		buf_printf(out, " %s", words[state]);
	}
	buf_putc(out, ')');
}

void amount_add_summary(struct buf *out, struct measure measure, const struct profile *profile)
{
	struct profile_totals totals = profile_totals(profile);
	struct wait_split split = { 0 };
	if (profile->has_waits && !profile->is_diff)
		split = profile_wait_split(profile);
	amount_add(out, measure, totals.weight);
	if (profile->is_diff) {
		buf_puts(out, ", was ");
		amount_add(out, measure, totals.before);
		buf_puts(out, " (");
		amount_add_change(out, totals.before, totals.weight);
		buf_putc(out, ')');
	} else if (totals.count && profile->unit != UNIT_SAMPLES && (double)totals.count != totals.weight &&
		   !split.has_tasks) {
		buf_puts(out, " in ");
		amount_add(out, (struct measure){ UNIT_SAMPLES, "samples" }, (double)totals.count);
	}
	add_wait_split(out, measure, &split);
}
