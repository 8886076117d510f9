/*
 * A body's dispatch is the load of a byte that, if it is 1, leads straight to the body's panic for a poll too many.
 * That holds whether the compiler has made a table of it or a row of comparisons, and it gives the state's address.
 */
#include "base/text.h"
#include "trace/provider/user/async_finder.h"
#include "trace/provider/user/callee.h"

enum { LONGEST_DISPATCH = 48, MOST_CHOICES = 2 };

/* NULL unless the path decides it. */
static const struct instruction *follow(const struct finder *finder, const struct path *path,
					const struct instruction *at)
{
	uint64_t target = at->target;
	if (instruction_is_blind_jump(at))
		return path_jump_target(path, at->address, &target) ? body_instruction_at(finder->host, target) : NULL;
	if (instruction_is_branch(at) && (at->condition.kind != CONDITION_FLAGS || !path->knows_flags))
		return NULL;
	const bool jumps = instruction_is_branch(at) ? at->condition.mask >> path->flags & 1 : at->flow == FLOW_JUMP;
	return jumps ? body_instruction_at(finder->host, target) : next_of(finder, at);
}

/* A run from a load of a byte, whose value is assumed. */
struct trial {
	struct term address;
	uint8_t value;
	uint32_t choices; /* A bit for each branch of other code that the value does not decide: whether it is taken. */

	size_t choice_count;
	const struct instruction *branches[LONGEST_DISPATCH]; /* That it does decide. */
	size_t branch_count;
	/* The first of those that is the body's. An enum around the future may keep its tag in the same byte. */
	const struct instruction *gate;
	uint32_t changed_registers; /* These three are of the way there. */
	bool is_joined;
	bool copies;
	const struct instruction *call; /* That it ends at, or NULL. */
	struct instruction resolved;
};

static const struct instruction *try_branch(struct finder *finder, const struct path *path,
					    const struct instruction *at, struct trial *trial)
{
	const struct instruction *next = follow(finder, path, at);
	if (next) {
		trial->branches[trial->branch_count++] = at;
		trial->gate = trial->gate ?: is_foreign(finder, at) ? NULL : at;
		return next;
	}
	if (trial->gate || at->flow != FLOW_JUMP || trial->choice_count == MOST_CHOICES ||
	    mark_with_owner(finder, at)->owner == OWNER_BODY)
		return NULL;
	return trial->choices >> trial->choice_count++ & 1 ? body_instruction_at(finder->host, at->target)
							   : next_of(finder, at);
}

static void try_state(struct finder *finder, const struct walker *walker, struct trial *trial)
{
	struct path path = walker->path;
	path.reads_tables = true;
	path.knows_flags = false;
	path_assume_byte(&path, trial->address, trial->value);
	const struct instruction *at = walker->at;
	for (size_t length = 0; at && !at->is_call && length < LONGEST_DISPATCH; length++) {
		const struct instruction *next =
			instruction_is_branch(at) ? try_branch(finder, &path, at, trial) : follow(finder, &path, at);
		const struct memory_use use =
			trial->gate ? (struct memory_use){ 0 } : path_memory_use(&path, at->address);
		const uint32_t changed = path_add(&path, at->address);
		if (!trial->gate) {
			trial->changed_registers |= changed;
			trial->is_joined |= next && mark_of(finder, next)->way_count > 1;
			trial->copies |= use.stores && use.size == 1;
		}
		at = next;
	}
	trial->call = at && at->is_call ? at : NULL;
	if (trial->call)
		trial->resolved = path_resolve_call(&path, at);
}

/* The panics of several bodies may share one call, which DWARF then gives to none of them. */
static bool is_polled_too_often(struct finder *finder, const struct trial *trial)
{
	if (!trial->call || !trial->branch_count)
		return false;
	const char *callee = callee_name(finder->host->module, &trial->resolved);
	const bool is_sure = strstr(callee, "async_fn_resumed");
	if (!is_sure && !strstr(callee, "9panicking5panic"))
		return false;
	if (mark_with_owner(finder, trial->call)->is_direct)
		return true;
	const struct mark *call = mark_with_owner(finder, trial->call);
	return (is_sure || !call->line || call->owner == OWNER_OTHER) &&
	       mark_with_owner(finder, trial->branches[trial->branch_count - 1])->is_direct;
}

static void add_dispatch(struct finder *finder, const struct walker *walker, const struct memory_use *load,
			 const struct trial *trial)
{
	for (size_t i = 0; i < trial->branch_count; i++)
		mark_of(finder, trial->branches[i])->is_in_dispatch = true;
	mark_of(finder, trial->call)->is_in_dispatch = true;
	finder->dispatch_line = mark_with_owner(finder, trial->branches[trial->branch_count - 1])->line;
	/* The awaiter moves a new future into place, and the body takes the state from where it was. */
	if (trial->copies && is_foreign(finder, walker->at))
		return;
	/* A conditional jump is cheaper to probe than the load. */
	const bool can_wait =
		trial->gate && !trial->is_joined && !(trial->changed_registers & registers_of(&load->place));
	if (!can_wait && (trial->choice_count || trial->gate != trial->branches[0]))
		doubt(finder, "its dispatch is mixed with other code");
	struct mark *mark = mark_of(finder, can_wait ? trial->gate : walker->at);
	mark->is_dispatch = true;
	mark->state = *load;
	ARENA_PUSH(&finder->arena, &finder->states, load->address);
}

/* The load may have been lifted above a branch of the awaiter's, with a copy of the body on either side. */
void async_look_for_dispatch(struct finder *finder, const struct walker *walker, const struct memory_use *load)
{
	size_t most_choices = 0;
	for (uint32_t choices = 0; choices < 1U << most_choices; choices++) {
		struct trial returned = { .address = load->address, .value = FUTURE_RETURNED, .choices = choices };
		struct trial unresumed = { .address = load->address, .value = FUTURE_UNRESUMED, .choices = choices };
		try_state(finder, walker, &returned);
		most_choices = MAX(most_choices, returned.choice_count);
		if (!is_polled_too_often(finder, &returned))
			continue;
		try_state(finder, walker, &unresumed);
		if (unresumed.call != returned.call)
			add_dispatch(finder, walker, load, &returned);
	}
}
