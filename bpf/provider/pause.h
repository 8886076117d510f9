/*
 * The clock behind `pausetime`. It gains the time inside the uprobe program, which is measured, and the kernel's time
 * from the end of one run to the start of the next, which src/trace/provider/user/hit_costs.c estimates.
 *
 * It never gains more than has passed, so `timestamp - pausetime` cannot go back. That also makes several sites at one
 * address cost one hit, since next to no time passes between their runs.
 */
#pragma once

#include "runtime.h"

#include "abi/pause.h"

INLINE volatile struct hit_costs *hit_costs(void)
{
	return MAP_VALUE(struct hit_costs, user_hit_costs);
}

/* Goroutines share threads and change them, so each has a clock of its own. `goroutine` is 0 in other code. */
INLINE struct pause_clock *pause_clock_of(u64 goroutine)
{
	const u64 ids = bpf_get_current_pid_tgid(), key = goroutine ? goroutine ^ ids >> 32 << 42 : (u32)ids;
	struct pause_clock *clock = bpf_map_lookup_elem(MAP(user_pauses), &key);
	if (clock)
		return clock;
	const struct pause_clock fresh = { .paused_ns = 1 }; /* Other providers' probes see 0. */
	bpf_map_update_elem(MAP(user_pauses), &key, &fresh, BPF_ANY);
	return bpf_map_lookup_elem(MAP(user_pauses), &key);
}

INLINE void pause_begin(struct pause_clock *clock, u64 now, u64 hit_kind)
{
	volatile struct hit_cost *cost = &hit_costs()->of[pinned(hit_kind) % HIT_KIND_SLOTS];
	clock->paused_ns += at_most(now - clock->left, clock->owed_ns);
	clock->owed_ns = cost->ns;
	if (!cost->is_in_use)
		cost->is_in_use = true;
}

INLINE void pause_end(struct pause_clock *clock, u64 began)
{
	const u64 now = bpf_ktime_get_ns();
	clock->left = now;
	clock->paused_ns += now - began;
}
