/*
 * Closing descriptors on threads of their own.
 *
 * Closing a link or a perf event waits for the kernel's grace periods, about a tenth of a second. Waits that overlap
 * share those periods, and none of them holds up tracing.
 */
#pragma once

#include "base/alloc.h"
#include "base/notice.h"

struct closer;

NEVER_NULL struct closer *closer_new(void);
/* Takes over `fd`, and returns at once. */
void closer_add(struct closer *closer, int fd);
/* Waits until all are closed, showing progress if that takes long, and frees the closer. Accepts NULL. */
void closer_finish(struct closer *closer, struct notices *notices);
