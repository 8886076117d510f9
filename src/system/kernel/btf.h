/* The running kernel's types. Nothing is read until something is asked. */
#pragma once

#include <bpf/btf.h>

#include "abi/link.h"
#include "base/table.h"

struct kernel_btf {
	/* Answers KERNEL_OFFSET() and its kin in bpf/runtime.h. */
	struct link_resolver resolver;
	struct btf *btf;
	struct table structs; /* Type ids already found, by name. */
};

void kernel_btf_init(struct kernel_btf *kernel);
void kernel_btf_deinit(struct kernel_btf *kernel);

MUST_USE struct error *kernel_btf_get(struct kernel_btf *kernel, const struct btf **out);
/* `path` is "struct.member.member". A missing struct or member is an error with the code ENOENT. */
MUST_USE struct error *kernel_btf_offset(struct kernel_btf *kernel, const char *path, uint64_t *out);
