/* A host is a function that holds the code of a block_on: its own, or inlined. */
#pragma once

#include "binary/object/dwarf.h"
#include "trace/provider/async/block_on_flow.h"
#include "trace/provider/async/executor.h"

struct host {
	struct task_model *model;
	struct body body;
	struct dwarf_frames frames;	   /* Those of each instruction in turn. */
	struct instruction_indexes starts; /* Where each one's are, and then their end. */
};

/* The host itself, and each call inlined into the one before. */
struct frame_path {
	const struct dwarf_frame *frames;
	size_t count;
};

void host_read(struct task_model *model, uint64_t address, struct host *out);
void host_deinit(struct host *host);
struct frame_path host_frames(const struct host *host, size_t instruction);

/* Of a whole call of block_on. Those of its exits that no poll can pass are also added to `sure_exits`. */
void host_find_life(const struct host *host, const Dwarf_Die *block_on, struct crossings *out,
		    struct instruction_indexes *sure_exits);
/* Of the polls that a function makes itself. */
void host_find_polls(const struct host *host, const Dwarf_Die *poller, struct crossings *out);
/* Wider ones, for inlined polls that start at `entry`. False unless all their entries are emulated. */
MUST_USE bool host_find_budgets(const struct host *host, const Dwarf_Die *poller, size_t entry, struct crossings *out);
/* Adds the starts of last polls that those leave out. `loop` is the function that parks. */
void host_find_bare_polls(const struct host *host, const Dwarf_Die *loop, struct instruction_indexes *out);

/* These need no DWARF. Two are for tokio's loop: if it is all of the host, and if it is a part. */
void host_find_whole(const struct host *host, struct crossings *out);
MUST_USE bool host_find_between_parks(const struct host *host, struct crossings *out);
MUST_USE bool host_find_after_waker(const struct host *host, struct crossings *out);
void host_find_calls_of(const struct host *host, uint64_t function, struct crossings *out);
/* Whether a panic leaves the host there. */
bool host_unwinds_at(const struct host *host, const struct instruction *instruction);

/* Where a poll's future can be seen. */
struct future_place {
	uint64_t address;
	struct operand future;
	Dwarf_Die type;
};

/* For one of the entries of host_find_polls(). It takes full debug information. */
MUST_USE bool host_find_future(const struct host *host, const Dwarf_Die *poller, size_t entry,
			       struct future_place *out);
