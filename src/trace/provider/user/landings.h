/*
 * Probes at return addresses, for the `result` of a function whose tail calls cannot be followed.
 *
 * The first time that such a function is called from some place, the thread waits at its entry, before the entry probe
 * fires, while dowse puts a uprobe where the call will come back to. Nothing on the stack is changed.
 */
#pragma once

#include "abi/tail_call.h"
#include "trace/provider/provider.h"

/* Zeroed, it has made nothing yet. */
struct landings {
	struct table expected; /* From a probe's id to its `struct expected`. */
	int answer_map;
	int tail_call_map;
	int request_ring;
	int control_map;
	struct ring_buffer *requests;
	VEC(struct landing_key) taken;
	volatile struct landing_control *control;
};

/* Gives the probe the rows of its hook that all its landings will share. */
void landings_expect(struct hook *hook, const struct probe *probe);
/* The link symbols of bpf/provider/tail_call.c. */
MUST_USE struct error *landings_resolve(struct landings *landings, const char *name, struct link_value *out);

/* From now on threads wait, if any probe needs them to or `may_grow`. */
MUST_USE struct error *landings_start(struct landings *landings, bool may_grow, struct provider_watch *out);
/* Silences a batch_in_process(), or with 0 none. */
void landings_set_attaching(struct landings *landings, uint64_t batch);
void landings_serve(struct provider_context *context);
/* Lets all go for good, and says if results were missed. */
void landings_finish(struct landings *landings, struct notices *notices);
void landings_deinit(struct landings *landings);
