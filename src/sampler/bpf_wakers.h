/* --wakers: who is to be named for a waking, given the stack that was running then. */
#pragma once

#include "base/map.h"
#include "stack/samples.h"
#include "stack/store.h"

DEFINE_MAP_TYPE(frame_roles, uint64_t, uint8_t);

/* Set `store`, and zero the rest. */
struct wakers {
	struct stack_store *store;
	struct frame_roles roles; /* By the kernel's address. */
};

void wakers_deinit(struct wakers *wakers);

/* Fails if the kernel hides the names by which an interrupt is known. */
MUST_USE struct error *wakers_check(struct wakers *wakers);
/* `running` is the thread that had the CPU, with its stack. The result's stack needs sample_copy_deinit(). */
struct waker wakers_identify(struct wakers *wakers, const struct stack_sample *running, bool is_traced);
