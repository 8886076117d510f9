/* Reading the stack. A read has a large fixed cost, so it is done in blocks. */
#include "stack/parts.h"

enum { SMALLEST_PAGE = 4096, CACHE_LINE = 64 };

INLINE bool copy_range(struct stack_window *window, u64 start, u64 end)
{
	u64 size = at_most(end - start, WINDOW_SIZE);
	bool is_read = !bpf_probe_read_user(window->bytes, size, (void *)start);
	window->start = start;
	window->size = is_read ? size : 0;
	return is_read;
}

/*
 * A read fails whole, and slowly, if any page is absent. So it stops at the end of a page, unless the place where the
 * last walk ended is within reach: that page was there, and this walk will probably need no more.
 */
INLINE bool fill(struct stack_window *window, u64 start, u64 end)
{
	start &= -CACHE_LINE;
	u64 likely_end = window->last_sp;
	if (likely_end >= end && likely_end - start <= WINDOW_SIZE && copy_range(window, start, likely_end))
		return true;
	return copy_range(window, start, (end + SMALLEST_PAGE - 1) & -SMALLEST_PAGE);
}

NOINLINE u64 stack_read(u64 slot, u64 start, u64 end)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return false;
	struct stack_window *window = &scratch->window;
	bool is_held = start - window->start < window->size && end - window->start <= window->size;
	if (!is_held && !fill(window, start, end))
		return false;
	window->word = *(const u64 *)(window->bytes + pinned(end - sizeof(u64) - window->start) % WINDOW_SIZE);
	return true;
}
