/*
 * All that one file says about unwinding its code, by file offset. Opening it only lists the functions. A walk in user
 * space then decodes the few that it meets, and a table for the kernel decodes them all, one at a time.
 */
#pragma once

#include "abi/rule.h"
#include "binary/object/elf.h"
#include "binary/unwind/cfi.h"

struct unwind_info;

/* A rule holds from its offset up to that of the next row. */
struct unwind_row {
	uint32_t offset;
	struct unwind_rule rule;
};

struct row_list VEC_OF(struct unwind_row);

/* Never NULL: a file that says nothing has no functions. `file` must outlive the result. */
struct unwind_info *unwind_info_open(struct elf_file *file);
/* Accepts NULL. */
void unwind_info_close(struct unwind_info *info);
/* Whether any part read so far was cut short or made no sense. */
bool unwind_info_is_corrupt(const struct unwind_info *info);

size_t unwind_function_count(const struct unwind_info *info);
/*
 * Replaces `rows` with those of a function. The last is RULE_UNKNOWN, at its end. Functions are in order of offset, and
 * none reaches into the next.
 */
void unwind_function_rows(struct unwind_info *info, size_t index, struct row_list *rows);

/* For a return address, pass the offset before it. */
struct unwind_rule unwind_rule_at(struct unwind_info *info, uint64_t offset);
/* Moves `out` to the row of call frame information that holds `offset`, if there is one. */
MUST_USE bool unwind_cfi_at(struct unwind_info *info, uint64_t offset, struct cfi_function *out);
/* Where the last function before `offset` ends, or 0. */
uint64_t unwind_gap_start(struct unwind_info *info, uint64_t offset);
