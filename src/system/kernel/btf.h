/* The running kernel's types. Nothing is read until something is asked. */
#pragma once

#include <bpf/btf.h>

#include "abi/link.h"
#include "base/buf.h"
#include "system/kernel/btf_layouts.h"
#include "system/process/background.h"

struct kernel_btf {
	/* Answers KERNEL_OFFSET() and its kin in bpf/runtime.h. */
	struct link_resolver resolver;
	struct reader bytes; /* One of the next two. */
	void *mapping;
	struct buf copy;
	struct btf_layouts layouts;
	struct btf *btf;
	struct background prefetch;
};

void kernel_btf_init(struct kernel_btf *kernel);
void kernel_btf_deinit(struct kernel_btf *kernel);
/* Starts reading on another thread, for a caller who knows that offsets will be asked for. */
void kernel_btf_prefetch(struct kernel_btf *kernel);

/* All the types. Offsets alone cost much less. */
MUST_USE struct error *kernel_btf_get(struct kernel_btf *kernel, const struct btf **out);
/* `path` is "struct.member.member". A missing struct or member is an error with the code ENOENT. */
MUST_USE struct error *kernel_btf_offset(struct kernel_btf *kernel, const char *path, uint64_t *out);
