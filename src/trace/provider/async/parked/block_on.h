/* The calls of block_on that threads are asleep in. */
#pragma once

#include "trace/provider/async/parked.h"
#include "trace/provider/user/process_set.h"

/* As parked_find(). */
MUST_USE struct error *parked_find_block_ons(const struct parked_search *search, struct process_sets *sets);
