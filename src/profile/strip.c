/*
 * A slice is a millisecond times a power of two, and starts at a multiple of its length. So two slices always merge
 * into exactly one of the next size, and the strip is the same in whatever order the samples come.
 */
#include "profile/strip.h"

#include <math.h>

#include "base/clock.h"

void strip_deinit(struct time_strip *strip)
{
	vec_deinit(&strip->cells);
	pair_index_deinit(&strip->index);
}

static void add_to_cell(struct time_strip *strip, uint32_t node, uint64_t time_ns, double weight)
{
	uint32_t slice = (time_ns - strip->start_ns) / strip->slice_ns;
	uint32_t *place = &pair_index_insert(&strip->index, pair_key(slice, node), NULL)->value;
	if (!*place) {
		VEC_PUSH(&strip->cells, { .slice = slice, .node = node });
		*place = strip->cells.count;
	}
	strip->cells.items[*place - 1].weight += weight;
	strip->slice_count = MAX(strip->slice_count, slice + 1);
}

static void widen(struct time_strip *strip, uint64_t first, uint64_t last, uint64_t slice_ns)
{
	struct time_strip old = *strip;
	if (old.slice_count) {
		first = MIN(first, old.start_ns);
		last = MAX(last, old.start_ns + (old.slice_count - 1) * old.slice_ns);
	}
	slice_ns = MAX(MAX(slice_ns, old.slice_ns), NS_PER_MS);
	while (last / slice_ns - first / slice_ns >= TIME_STRIP_SLICES)
		slice_ns *= 2;

	*strip = (struct time_strip){ .start_ns = first - first % slice_ns, .slice_ns = slice_ns };
	VEC_FOR (cell, &old.cells)
		add_to_cell(strip, cell->node, old.start_ns + cell->slice * old.slice_ns, cell->weight);
	strip_deinit(&old);
}

/* Makes room for the times from `first` to `last`, which are known only to within `slice_ns`. */
static void cover(struct time_strip *strip, uint64_t first, uint64_t last, uint64_t slice_ns)
{
	if (!strip->slice_count || slice_ns > strip->slice_ns || first < strip->start_ns ||
	    (last - strip->start_ns) / strip->slice_ns >= TIME_STRIP_SLICES)
		widen(strip, first, last, slice_ns);
}

struct profile_run strip_take_part(const struct time_strip *strip, struct profile_run *run)
{
	struct profile_run part = *run;
	uint64_t room_ns = strip->slice_ns - run->time_ns % strip->slice_ns;
	if (room_ns < run->duration_ns) {
		part.duration_ns = room_ns;
		part.weight = run->weight * ((double)room_ns / (double)run->duration_ns);
		/* Whole nanoseconds stay whole, and so short to write and exact to add. */
		if (run->weight == (double)run->duration_ns)
			part.weight = round(part.weight);
	}
	run->time_ns += part.duration_ns;
	run->duration_ns -= part.duration_ns;
	run->weight -= part.weight;
	return part;
}

void strip_add(struct time_strip *strip, const struct profile_run *run)
{
	cover(strip, run->time_ns, run->time_ns + MAX(run->duration_ns, 1) - 1, 0);
	struct profile_run rest = *run;
	do {
		struct profile_run part = strip_take_part(strip, &rest);
		add_to_cell(strip, part.node, part.time_ns, part.weight);
	} while (rest.duration_ns);
}

void strip_copy_cell(struct time_strip *strip, uint32_t node, const struct time_strip *from,
		     const struct time_cell *cell)
{
	uint64_t time_ns = from->start_ns + cell->slice * from->slice_ns;
	cover(strip, time_ns, time_ns, from->slice_ns);
	add_to_cell(strip, node, time_ns, cell->weight);
}
