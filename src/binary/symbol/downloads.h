/* Debug files from debuginfod, fetched one at a time by a thread, so that recording need not wait for the network. */
#pragma once

#include "base/notice.h"
#include "binary/object/elf.h"

enum download_policy {
	DOWNLOAD_AND_WAIT,
	DOWNLOAD_IN_BACKGROUND,
	DOWNLOAD_NOTHING, /* Only the cache is used. */
};

struct downloads;

/* NULL unless DEBUGINFOD_URLS is set. The notices are shown only from within the calls below. */
struct downloads *downloads_new(struct notices *notices);
/* Accepts NULL. It gives up what is under way. */
void downloads_free(struct downloads *downloads);

/* A new reference, or NULL. If the file may yet arrive, `*is_pending` is set. */
struct elf_file *downloads_get(struct downloads *downloads, const char *name, struct reader build_id,
			       enum download_policy policy, bool *is_pending);
/* Whether every request has ended. */
bool downloads_are_done(struct downloads *downloads);
void downloads_wait(struct downloads *downloads);
/* How many files have arrived so far. */
size_t downloads_arrived(struct downloads *downloads);
