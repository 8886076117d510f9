/*
 * Spreads a job over two threads, a block at a time. Each block goes through three stages, of which the second thread
 * does the first, the caller the last, and whichever has time the one between. So both stay busy, however the work is
 * divided. The first and the last take blocks in order, so the result does not depend on timing.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
	PIPELINE_SLOTS = 16,
	PIPELINE_ALIGNMENT = 128, /* Keeps what one thread changes out of the cache lines that the other uses. */
};

/* The caller keeps its blocks in `state`, and a stage is told which: a slot is a number below PIPELINE_SLOTS. */
struct pipeline_stages {
	/* Returns how many bytes the block will take, or 0 if it is the last. */
	size_t (*produce)(void *state, size_t slot);
	/* Runs for two blocks at once. */
	void (*prepare)(void *state, size_t slot);
	/* An error ends the job. */
	struct error *(*consume)(void *state, size_t slot);
};

MUST_USE struct error *pipeline_run(const struct pipeline_stages *stages, void *state);
/* Makes a block's buffer ready for the next. It keeps its memory, unless a very long line has made that large. */
void pipeline_empty_buffer(struct buf *buf);
