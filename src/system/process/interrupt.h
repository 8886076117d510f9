/* SIGINT, SIGQUIT, SIGTERM and SIGHUP as a descriptor to poll, so that a run can end in good order. Portable. */
#pragma once

#include "base/error.h"

struct interrupts;

struct interrupt {
	uint64_t time;
	int signal;
	int has_reached_group; /* It comes from the keyboard. */
};

/* One at a time. A hangup that is being ignored, as under nohup, stays ignored. */
MUST_USE struct error *interrupts_catch(struct interrupts **out);
/* Readable while there is one to take. */
int interrupts_fd(const struct interrupts *interrupts);
/* Never blocks. */
MUST_USE bool interrupts_take(struct interrupts *interrupts, struct interrupt *out);
/*
 * For a run that can be stuck, on a full pipe for one: a signal that comes a second or more after another has its
 * default effect. Each call forgets the signals that have come so far.
 */
void interrupts_set_force(bool is_allowed);
/* Restores what the signals did before. Accepts NULL. */
void interrupts_release(struct interrupts *interrupts);
