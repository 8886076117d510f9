/*
 * Chains of awaits: the host's side of bpf/provider/awaits.c, whose
 *
 *	u64 awaits_walk(u64 row, u64 future, u64 bias);
 *
 * reads a suspended future of the current process, and returns the id of its chain. `bias` is what the process adds to
 * the module's addresses. Equal chains have equal ids, and none is 0.
 */
#pragma once

#include <elfutils/libdw.h>

#include "abi/link.h"
#include "binary/future/table.h"
#include "binary/object/dwarf.h"

struct chains;

struct chains *chains_new(void);
/* Accepts NULL. */
void chains_free(struct chains *chains);

/* Returns the row of a future's type, which is never 0. `dwarf` is the module's, with lines, and must outlive `chains`.
 */
uint32_t chains_add_future(struct chains *chains, struct dwarf_index *dwarf, Dwarf_Die *type);
/* future_name() of a type, in which an async method's {impl#N} has become its type. It lasts as long as `chains`. */
const char *chains_future_name(struct chains *chains, struct dwarf_index *dwarf, Dwarf_Die *type);
/* For the link symbols of awaits.c. Any other name leaves `out` alone. The program sees all that was added before. */
MUST_USE struct error *chains_resolve(struct chains *chains, const char *name, struct link_value *out);

/* awaits_walk(), from user space. */
uint64_t chains_walk_process(struct chains *chains, pid_t pid, uint32_t row, uint64_t future, uint64_t bias);

struct await_frame {
	enum await_kind kind;
	const char *name;
	const char *file; /* Of the await at which a function stands, or NULL. */
	uint32_t line;	  /* Also 0 for a function that has not started, or has ended. */
	uint32_t depth;	  /* The first frame has 0. An [also in] has that of the branch that it starts. */
};

struct await_frames VEC_OF(struct await_frame);

/* Adds a chain's frames, from the spawned future on. Their strings last as long as `chains`. */
void chains_frames(struct chains *chains, uint64_t id, struct await_frames *out);
