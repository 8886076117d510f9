/* One request to the servers in DEBUGINFOD_URLS, through libdebuginfod, and the cache that it keeps. Linux only. */
#pragma once

#include "binary/object/elf.h"

bool debuginfod_is_set(void);
/* What an earlier request has left in the cache, or NULL. Nothing is loaded and nothing is sent. */
struct elf_file *debuginfod_cached(struct reader build_id);

struct debuginfod_request {
	struct reader build_id;
	/* Asked about once a second, with how long the servers have sent nothing. */
	bool (*should_give_up)(struct debuginfod_request *request, uint64_t silence_ns);
};

/* `*out` is left alone if the servers do not have the file. An error means that asking again is of no use. */
MUST_USE struct error *debuginfod_ask(struct debuginfod_request *request, struct elf_file **out);
