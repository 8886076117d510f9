/* Unwind rules from the table that Go's own runtime walks stacks with, which stripping leaves in place. */
#pragma once

#include "abi/rule.h"
#include "binary/object/elf.h"

struct go_frames {
	const struct elf_file *file;
	uint64_t text;
	uint8_t instruction_unit;
	uint8_t flags_at; /* In a function's record. */
	size_t function_count;
	struct reader functions;
	struct reader deltas;
	struct reader names;
};

struct go_function {
	uint64_t start;
	uint64_t end;
	uint8_t flags;
	bool is_injected;
	bool is_called_by_c; /* On arm64 it saves both registers at the top of its frame. */
	/* These are for a function that switches stacks. */
	bool has_frame;	  /* Its callees can find that by the frame pointer. */
	bool is_root;	  /* They work for no goroutine. */
	bool is_cgo_gate; /* It calls C, having noted where it came from. */
	struct reader deltas;
	int32_t frame_size; /* Holds from row_start up to row_end. */
	uint64_t row_start;
	uint64_t row_end;
};

/* False unless the file was built by Go 1.18 or later. */
MUST_USE bool go_frames_open(const struct elf_file *file, struct go_frames *out);
MUST_USE bool go_read_function(const struct go_frames *frames, size_t index, struct go_function *out);
/* Moves to the function's next row, at first to its first. */
MUST_USE bool go_next_row(const struct go_frames *frames, struct go_function *function);
struct unwind_rule go_rule(const struct go_function *function);
/* For where the gate to C makes its call. */
struct unwind_rule go_cgo_rule(const struct go_function *function);
