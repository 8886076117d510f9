/*
 * The steps of a task's life. Each is for a site's hit: it keeps the books at once, and its probes fire in order when
 * the site's code has returned. A task is known by an address in the current process, and `kind` is a kind's number.
 */
#pragma once

#include "runtime.h"

#include "abi/async.h"

/* A task that had the address ends as cancelled. `origin` is an enum task_origin. */
u64 async_spawned(u64 address, u64 kind, u64 origin);
/* The same for one whose spawn was not seen, unless the address has a task. */
u64 async_adopt(u64 address, u64 kind);

/* These do nothing unless the address has a task. */
u64 async_poll_starts(u64 address);
u64 async_poll_ends(u64 address, u64 chain);
/* During a poll it fires nothing, and queues the task from the poll's end. */
u64 async_woken(u64 address);

/* awaits_walk(), or 0 if `row` is 0 or nobody wants chains. */
u64 async_chain(u64 row, u64 future);

/* For user.c. The first returns how many probes are to fire, and the second the offset of each firing, or 0. */
u64 async_hit(u64 site_index, u64 value, u64 state);
u64 async_claim_firing(u64 index);
