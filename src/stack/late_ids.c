#include "stack/late_ids.h"

#include <string.h>

/* The index of the first run that ends after `id`. */
static size_t find_run(const struct late_ids *ids, uint64_t id)
{
	size_t low = 0, high = ids->runs.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ids->runs.items[middle].end <= id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* They come nearly in order, so little is moved. */
void late_ids_add(struct late_ids *ids, uint64_t id, const struct stack *stack)
{
	size_t index = find_run(ids, id), later = ids->runs.count - index;
	if (index && ids->runs.items[index - 1].end == id && ids->runs.items[index - 1].stack == stack) {
		ids->runs.items[index - 1].end++;
		return;
	}
	VEC_PUSH(&ids->runs, { 0 });
	struct late_run *run = &ids->runs.items[index];
	memmove(run + 1, run, later * sizeof(*run));
	*run = (struct late_run){ .first = id, .end = id + 1, .stack = stack };
}

const struct stack *late_ids_find(const struct late_ids *ids, uint64_t id)
{
	size_t index = find_run(ids, id);
	return index < ids->runs.count && ids->runs.items[index].first <= id ? ids->runs.items[index].stack : NULL;
}

void late_ids_forget_before(struct late_ids *ids, uint64_t id)
{
	size_t index = find_run(ids, id);
	ids->runs.count -= index;
	if (index)
		memmove(ids->runs.items, ids->runs.items + index, ids->runs.count * sizeof(*ids->runs.items));
}
