/* Between a thread that needs a probe at its return address (bpf/provider/tail_call.c), and dowse. */
#pragma once

#include <stdint.h>

/* A landing is where a call comes back to. This is the key of the map `user_landings`, and the request in the ring. */
struct landing_key {
	uint64_t return_address;
	uint64_t program; /* Tells apart the programs that have had one pid. */
	uint32_t pid;
	uint32_t probe_id;
};

enum landing_state {
	LANDING_PROBED,
	LANDING_ON_NOP, /* Probed too, but the kernel may put a call there in place of a breakpoint. */
	LANDING_REFUSED,
	LANDING_UNANSWERED,
};

/* The probe moves past instructions that the kernel cannot step, by less than this. */
enum { LANDING_REACH = 64 };

struct landing {
	enum landing_state state;
	uint32_t distance; /* From the return address to the probe. */
};

/*
 * The sites of a batch go live one by one, which in a running process can take a second. An entry that fired before the
 * sites which follow its tail calls were there would never get its result, so a batch is silent until it is whole.
 */
static inline uint64_t batch_in_process(uint32_t batch, uint32_t cookie_pid)
{
	return (uint64_t)batch << 32 | cookie_pid;
}

struct landing_control {
	uint64_t attaching;   /* A batch_in_process(), or 0. */
	uint32_t has_started; /* Until then no probe fires, so no result is missed. */
	uint32_t is_attended; /* Otherwise nobody waits. */
	uint32_t is_serving;  /* Meanwhile nobody gives up. */
	uint64_t refused_count;
	uint64_t unanswered_count;
};

/* In the map `user_tail_calls`, by struct call_key: a function has jumped away, and its caller still waits. */
struct tail_call {
	uint64_t return_address;
	uint64_t function;
	int64_t offset;	     /* Of the jump. */
	uint32_t count;	     /* More than 1 if the jumps have led back into the function. */
	uint32_t is_jumping; /* The function that is entered next is not being called. */
};
