/* The arguments of the pid provider's `step` probe. tools/parts/latency_async.d passes them on. */
#pragma once

/* A step may be told twice, or by code that a call shares with others. So it counts only where it changes something. */
enum async_step {
	STEP_DISPATCH, /* The body is entered, in the given state. */
	STEP_START,    /* The body is running. If it was not known to be, this is its first poll. */
	STEP_LEAVE,    /* If the body was running, it is left in the given state. */
	STEP_PASS,     /* STEP_START and then STEP_LEAVE. */
};

/* What rustc keeps in a future's `__state`. */
enum future_state { FUTURE_UNRESUMED, FUTURE_RETURNED, FUTURE_PANICKED, FUTURE_SUSPENDED /* And above. */ };

/* The state's address is 0 where it is not at hand. The frame tells apart the runs of one function in a recursion. */
enum { STEP_KIND, STEP_STATE, STEP_ADDRESS, STEP_FRAME, STEP_ARGUMENTS };
