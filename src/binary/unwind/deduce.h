/* Working out the rule from the instructions, for code that has no unwind information. */
#pragma once

#include "base/table.h"
#include "binary/unwind/info.h"

struct deduced_rule {
	uint64_t offset;
	bool is_return;
	struct unwind_rule rule;
};

/* What has been worked out for one file. A zeroed one is empty. */
struct deductions {
	VEC(struct deduced_rule) rules; /* In the order in which they were settled. */
	struct table places;		/* See deduce.c. */
	bool has_starts;
	VEC(uint64_t) starts; /* The offsets of its named functions, sorted. */
};

void deductions_deinit(struct deductions *deductions);

enum verdict { VERDICT_WRONG, VERDICT_RIGHT, VERDICT_UNTESTED };

struct deduction {
	struct elf_file *file;
	struct unwind_info *info;
	uint64_t offset;
	bool is_return;
	bool expect_frame_pointer; /* The code may belong to a runtime that always keeps one. */
	/* Tries a rule on the stack at hand. */
	enum verdict (*test)(void *context, const struct unwind_rule *rule);
	void *context;
};

/* RULE_NONE if no rule that can be found passes the test. */
struct unwind_rule deduce_rule(struct deductions *deductions, const struct deduction *question);
