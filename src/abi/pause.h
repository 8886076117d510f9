/* The clocks behind `pausetime`: what bpf/provider/pause.h keeps, and what dowse measures for it. */
#pragma once

#include <stdint.h>

/* How the kernel gets past a probed instruction. That decides what a hit costs outside the BPF program. */
enum hit_kind {
	HIT_EMULATED,
	HIT_STEPPED,
	HIT_NOP, /* Which of the nops a kernel emulates depends on its version. */
	HIT_WIDE_NOP,
	HIT_LONG_NOP, /* It has become a call, and does not trap. */
	HIT_KINDS,
};

/* In the map `user_pauses`, for each thread or goroutine. */
struct pause_clock {
	uint64_t paused_ns;
	uint64_t left;	  /* When a BPF program last ended in it. */
	uint64_t owed_ns; /* The cost of that hit, which is spent before the next program starts. */
};

enum { HIT_KIND_SLOTS = 8 }; /* A power of two, so that an index can be masked. */

struct hit_costs {
	struct hit_cost {
		uint32_t ns;
		uint32_t is_in_use; /* Since dowse last measured it. */
	} of[HIT_KIND_SLOTS];
	uint64_t own_gap_ns; /* Between dowse's latest two hits of its own. */
};
