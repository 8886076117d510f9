/* Waiting for the firings that are under way. bpf/d/scratch.c says how they show themselves. */
#pragma once

#include "trace/session/maps.h"

#define WAIT_FOREVER UINT64_MAX

/* Whether all that were running at the call have ended, or are asleep in a page fault. */
bool leases_wait(const struct maps *maps, uint64_t timeout_ns);
