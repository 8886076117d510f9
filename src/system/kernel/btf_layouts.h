/*
 * Where the members of structs are, from BTF that stays in place. libbpf copies the kernel's megabytes twice and goes
 * through all types for each name, which takes longer than the verifier does.
 */
#pragma once

#include <bpf/btf.h>

#include "base/reader.h"
#include "base/table.h"
#include "base/vec.h"

/* A struct or a union that has a name. */
struct btf_composite {
	uint32_t id;
	uint32_t name_hash;
};

struct btf_layouts {
	struct reader types;
	struct reader strings;
	VEC(uint32_t) offsets; /* In `types`, by id. */
	VEC(struct btf_composite) composites;
	struct table found; /* Those already asked for, by name. */
};

struct btf_place {
	uint64_t offset;
	uint64_t size; /* Of a struct, a union or a number. */
};

/* `bytes` must outlive `out`, which starts zeroed. Fails if they are not BTF, or have an unknown kind of type. */
MUST_USE bool btf_layouts_read(struct reader bytes, struct btf_layouts *out);
void btf_layouts_deinit(struct btf_layouts *layouts);
/* `path` is "struct" or "struct.member.member". Anonymous structs and unions need no name. */
MUST_USE bool btf_layouts_find(struct btf_layouts *layouts, const char *path, struct btf_place *out);
