/* Takes records out of the stacks' ring, and keeps them until they are read. */
#pragma once

#include "stack/maps.h"

struct spool;

MUST_USE struct error *spool_new(struct stack_maps *maps, struct spool **out);
/* Accepts NULL. */
void spool_free(struct spool *spool);

/* Starts a thread that keeps the ring empty, and writes to the eventfd `wake_fd` when it has taken records. */
MUST_USE struct error *spool_absorb_floods(struct spool *spool, int wake_fd);

/* The oldest record, valid until the next call, or NULL if there is none. For one thread at a time. */
const void *spool_next(struct spool *spool, size_t *size);
