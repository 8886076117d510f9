/* Who holds the pthread mutexes that threads wait for, and which of those threads are deadlocked. */
#pragma once

#include "command/tool/locks/waiters.h"

/* Of the mutex whose futex is `word`, from its first 16 bytes. 0 if it does not say. */
pid_t mutex_owner(uint64_t word, const uint64_t bytes[2]);

/* Sets `inner_owner` for those that are alive and stay asleep meanwhile. */
MUST_USE struct error *owners_read(struct waiter_list *waiters);
/* Sets the rest of what a waiter says of its owner. It sorts the list, which must not change afterwards. */
MUST_USE struct error *owners_link(struct survey *survey, struct waiter_list *waiters);
