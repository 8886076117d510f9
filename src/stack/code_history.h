/* What generated code was where, and when: the lines of a perf map, each with the span of time in which it appeared. */
#pragma once

#include "base/buf.h"
#include "base/table.h"

struct generated_name {
	const char *name; /* NULL if there is none yet. */
	uint64_t offset;
	bool is_unsure; /* The address had another name at about that time. */
};

/* By CLOCK_MONOTONIC. Something was not there at `absent`, and was at `present`. */
struct appearance {
	uint64_t absent;
	uint64_t present;
};

struct mapped_range {
	uint64_t start;
	uint64_t end;
};

struct mapped_ranges VEC_OF(struct mapped_range);

/* A zeroed one is empty. */
struct code_history {
	struct table chunks;
	struct buf line; /* The last one, until its newline comes. */
	size_t memory;	 /* In bytes, roughly. */
	size_t swept_memory;
	uint64_t swept_at;
	uint64_t first_present; /* Of the lines that were read first. */
	bool is_full;		/* It takes no more lines. */
};

void code_history_deinit(struct code_history *history);

/* Text that was appended to the map. It may end within a line. */
void code_history_add(struct code_history *history, const char *text, size_t size, struct appearance appearance);
/* For when the map starts again from its first line. */
void code_history_drop_partial_line(struct code_history *history);
/* All that the process had mapped at `time`, in order. Earlier lines for other places will be forgotten. */
void code_history_note_mapped(struct code_history *history, const struct mapped_ranges *mapped, uint64_t time);
/* The name is valid until the next addition. */
struct generated_name code_history_find(const struct code_history *history, uint64_t address, uint64_t time);
/* For a question with no time: the newest name, which is unsure if it may have replaced another since the first lines.
 */
struct generated_name code_history_find_newest(const struct code_history *history, uint64_t address);
