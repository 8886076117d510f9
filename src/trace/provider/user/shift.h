/*
 * Moving a probe to an instruction that the kernel emulates. Any other is single-stepped, which costs three times as
 * much, or ten times in a virtual machine.
 */
#pragma once

#include "binary/object/straight.h"
#include "d/option/options.h"
#include "trace/provider/provider.h"
#include "trace/provider/user/body.h"

enum { LONGEST_SHIFT = 24 }; /* In instructions. */

struct shift_limits {
	enum probe_shift reach;
	struct probe_needs needs;
	bool is_go_function;
	bool avoids_calls;
	bool has_entry_probe;
};

/* A uprobe that stands for another place, whenever its condition holds. */
struct stand_in {
	const struct instruction *at;
	const struct instruction *place;
	struct condition condition;
	struct shift shift;
};

struct stand_ins VEC_OF(struct stand_in);

/* For the function's first instruction. It may be that one, or one that is refused. */
struct stand_in shift_entry(const struct body *body, struct shift_limits limits);
/* For all its `ret` instructions. Each return passes exactly one whose condition holds. */
void shift_returns(const struct body *body, struct shift_limits limits, struct stand_ins *out);
/* For a return address. `landing` changes only if there is a cheaper instruction to probe. */
void shift_landing(struct module *module, uint64_t address, struct shift_limits limits, struct instruction *landing);

/* For shift_returns.c. */
bool shift_is_possible(const struct module *module, struct shift_limits limits);
MUST_USE bool shift_pass(struct straight *run, struct module *module, const struct instruction *instruction);
/* Whether no clause could tell that the run has been passed, once its registers are restated. */
bool shift_is_unseen(const struct straight *run, struct shift_limits limits);
/* Whether it leads into the window, or takes an address in it. */
bool shift_aims_at(const struct instruction *instruction, struct code_range window);
