/*
 * A body is a state machine. A poll loads the state byte and branches on it, and stores the next state as it leaves.
 * Once the body has been inlined into its awaiter, the optimiser takes two liberties. A first poll jumps past the
 * dispatch, since the state is known to be 0. And the last store goes, if the future is about to be overwritten or
 *freed.
 *
 * So every path through the host is followed, from outside the body to inside and out again:
 *
 *	in	at the dispatch, or else at the first call or branch that DWARF gives to the body
 *	out	at a store to the state, or else at the first call, branch or return that DWARF gives to other code
 *
 * Other instructions than calls and branches are moved about too freely for their lines to say where control is. The
 * first walk finds the dispatches, the second the stores, and the third places the sites.
 */
#include "trace/provider/user/async_steps.h"

#include "base/text.h"
#include "binary/object/dwarf.h"
#include "trace/provider/user/async_finder.h"
#include "trace/provider/user/callee.h"

enum { MOST_CASES = 4096 };

static void finder_deinit(struct finder *finder)
{
	arena_deinit(&finder->arena);
	vec_deinit(&finder->waiting);
}

static bool is_body(const struct finder *finder, const struct dwarf_frame *frame)
{
	VEC_FOR (symbol, finder->search->symbols) {
		if (frame->linkage_name && text_equal(frame->linkage_name, *symbol))
			return true;
	}
	return false;
}

const struct mark *mark_with_owner(struct finder *finder, const struct instruction *instruction)
{
	struct mark *mark = mark_of(finder, instruction);
	if (mark->owner)
		return mark;
	AUTO_VEC struct dwarf_frames frames = { 0 };
	error_free(dwarf_index_find(finder->search->dwarf, instruction->address, &frames)); /* It has no frames then. */
	size_t count = 0;
	VEC_FOR (frame, &frames)
		count += is_body(finder, frame);
	if (count > 1)
		doubt(finder, "it has been inlined into itself");
	mark->owner = count ? OWNER_BODY : OWNER_OTHER;
	mark->line = frames.count ? VEC_LAST(&frames)->line : 0;
	mark->is_direct = count && is_body(finder, VEC_LAST(&frames));
	return mark;
}

static struct operand constant(int64_t value)
{
	struct operand result = operand_of_register(NO_REGISTER, 8);
	result.displacement = value;
	return result;
}

/* To an instruction that the kernel emulates, if one follows with nothing of note between. */
static const struct instruction *slide(struct finder *finder, const struct walker *walker, const struct step_site *site)
{
	uint32_t used = 0;
	for (size_t i = 0; i < STEP_ARGUMENTS; i++)
		used |= registers_of(&site->arguments[i]);
	struct path path = walker->path;
	for (const struct instruction *at = walker->at; at - walker->at < LONGEST_SHIFT; at++) {
		if (at->is_emulated)
			return at->is_call && mark_with_owner(finder, at)->owner == OWNER_BODY ? walker->at : at;
		if (at->is_call || !next_of(finder, at) || path_add(&path, at->address) & used)
			break;
		const struct mark *next = mark_of(finder, at + 1);
		if (next->way_count > 1 || next->is_dispatch || next->stores_state)
			break;
	}
	return walker->at;
}

static void add_site(struct finder *finder, const struct walker *walker, enum async_step kind, struct operand state,
		     struct operand address)
{
	if (!finder->sites)
		return;
	struct step_site site = {
		.at = *walker->at,
		.arguments = { [STEP_KIND] = constant(kind), [STEP_STATE] = state, [STEP_ADDRESS] = address },
	};
	if (!path_find_frame(&walker->path, &site.arguments[STEP_FRAME]))
		doubt(finder, "its frame cannot be found");
	struct mark *mark = mark_of(finder, walker->at);
	if (mark->site) {
		int64_t *known = &finder->sites->items[mark->site - 1].arguments[STEP_KIND].displacement;
		if (*known != kind && (*known < STEP_LEAVE || kind < STEP_LEAVE))
			doubt(finder, "one instruction both enters and leaves it");
		*known = MAX(*known, (int64_t)kind);
		return;
	}
	if (mark->stores_state)
		site.at = *slide(finder, walker, &site);
	VEC_PUSH(finder->sites, site);
	mark->site = finder->sites->count;
}

static bool overlaps(const struct memory_use *use, struct term address)
{
	return use->address.root == address.root && address.offset - use->address.offset < use->size;
}

static const struct term *state_under(const struct finder *finder, const struct walker *walker,
				      const struct memory_use *use)
{
	if (!use->stores || walker->where == DISPATCHED)
		return use->stores && overlaps(use, walker->state) ? &walker->state : NULL;
	VEC_FOR (state, &finder->states) {
		if (overlaps(use, *state))
			return state;
	}
	return NULL;
}

/* The compiler merges the store with those of the flags beside it. */
static struct memory_use byte_of(struct memory_use store, struct term address)
{
	const uint8_t offset = (uint8_t)(address.offset - store.address.offset);
	store.place.displacement += offset;
	store.value.size = 1;
	if (store.value.base == NO_REGISTER)
		store.value.displacement = (uint8_t)((uint64_t)store.value.displacement >> 8 * offset);
	else
		store.value.shift += 8 * offset;
	return store;
}

/* A store over the state may also be of whatever takes the future's place. */
static void judge_store(struct finder *finder, const struct walker *walker, const struct memory_use *use,
			struct term state)
{
	const struct instruction *at = walker->at;
	struct mark *mark = mark_of(finder, at);
	const bool is_own = mark_with_owner(finder, at)->owner == OWNER_BODY;
	if (mark->stores_state || is_foreign(finder, at))
		return;
	if (!use->value.size) {
		if (is_own && mark->line && walker->where == DISPATCHED)
			doubt(finder, "it stores its state in a way that dowse does not know");
		return;
	}
	const struct memory_use byte = byte_of(*use, state);
	const bool is_number = use->value.base == NO_REGISTER;
	if (walker->where == DISPATCHED) {
		mark->stores_state = is_own || is_number || use->size == 1;
	} else if (finder->knows_dispatches && !mark->follows_dispatch) {
		/* This is a copy of the code for a first poll, perhaps of an instance that has data at that place. */
		mark->stores_state =
			(is_number ? byte.value.displacement : use->size == 1 && walker->where == STARTED) &&
			(walker->where == STARTED ? !mark->line || mark_with_owner(finder, at)->is_direct
						  : mark_with_owner(finder, at)->is_direct);
	}
	if (mark->stores_state)
		mark->state = byte;
	finder->has_state_store |= mark->stores_state;
}

static void leave_silently(struct finder *finder, struct walker *walker, enum whereabouts where)
{
	add_site(finder, walker, STEP_LEAVE, constant(FUTURE_RETURNED), constant(0));
	walker->where = where;
}

static bool can_go_on(const struct finder *finder, const struct walker *walker)
{
	if (!walker->at->is_call)
		return true;
	const struct instruction call = path_resolve_call(&walker->path, walker->at);
	return callee_returns(finder->host->module, &call, finder->search->returns);
}

static bool is_exit(const struct finder *finder, const struct instruction *at)
{
	return at->flow == FLOW_RETURN || at->is_tail_call ||
	       (at->flow == FLOW_JUMP && !body_has(finder->host, at->target));
}

static void pass_inside(struct finder *finder, struct walker *walker, bool overwrites)
{
	const struct instruction *at = walker->at;
	struct mark *mark = mark_of(finder, at);
	const bool is_landmark = at->is_call || instruction_is_branch(at);
	mark->follows_dispatch |= walker->where == DISPATCHED;
	if (mark->stores_state) {
		add_site(finder, walker, STEP_LEAVE, mark->state.value, mark->state.place);
		walker->where = LEAVING;
	} else if (is_exit(finder, at) || (overwrites && walker->where == DISPATCHED) ||
		   ((is_landmark || overwrites) && is_foreign(finder, at))) {
		leave_silently(finder, walker, instruction_is_branch(at) ? STRAYED : OUTSIDE);
	} else if (is_landmark && !mark->is_in_dispatch && finder->knows_dispatches) {
		finder->has_work |= can_go_on(finder, walker);
		finder->has_other_lines |= mark->is_direct && mark->line && mark->line != finder->dispatch_line;
	}
}

/* The compiler's own copies have no place in the source, and take that of whatever comes before. */
static bool is_firm(struct finder *finder, const struct instruction *at)
{
	if (mark_with_owner(finder, at)->line || !at->is_call)
		return mark_with_owner(finder, at)->line;
	const char *callee = callee_name(finder->host->module, at);
	return *callee && !text_starts_with(callee, "mem");
}

static void pass_outside(struct finder *finder, struct walker *walker, bool overwrites)
{
	const struct instruction *at = walker->at;
	const struct mark *mark = mark_of(finder, at);
	if (!overwrites && !mark->stores_state && !at->is_call && !instruction_is_branch(at))
		return;
	const bool is_own = mark_with_owner(finder, at)->owner == OWNER_BODY;
	if (mark->stores_state && is_own) {
		if (walker->where == OUTSIDE)
			add_site(finder, walker, STEP_PASS, mark->state.value, mark->state.place);
		walker->where = LEAVING;
	} else if (mark->stores_state || overwrites) {
		walker->where = OUTSIDE;
	} else if (!is_firm(finder, at)) {
		return;
	} else if (!is_own) {
		walker->where = at->is_call || walker->where == LEAVING ? OUTSIDE : walker->where;
	} else if (walker->where == STRAYED) {
		if (finder->sites)
			doubt(finder, "its code is mixed with its awaiter's");
	} else if (walker->where == OUTSIDE || at->is_call) {
		add_site(finder, walker, STEP_START, constant(FUTURE_UNRESUMED), constant(0));
		walker->where = STARTED;
	} else if (mark_of(finder, at)->site) {
		doubt(finder, "one branch both begins and ends it");
	}
}

/* Behind a dispatch that was not recognised, every poll would pass for a first one. */
static bool is_unknown_dispatch(struct finder *finder, const struct walker *walker)
{
	const struct instruction *at = walker->at;
	if (mark_of(finder, at)->is_in_dispatch || !(at->is_call || instruction_is_branch(at)) ||
	    mark_with_owner(finder, at)->line != finder->dispatch_line || !mark_with_owner(finder, at)->is_direct)
		return false;
	if (!at->is_call)
		return walker->where == OUTSIDE && (instruction_is_blind_jump(at) || finder->has_other_lines);
	const struct instruction call = path_resolve_call(&walker->path, at);
	const char *callee = callee_name(finder->host->module, &call);
	return strstr(callee, "async_fn_resumed") && !strstr(callee, "resumed_panic");
}

static void pass(struct finder *finder, struct walker *walker)
{
	const struct memory_use use = path_memory_use(&walker->path, walker->at->address);
	const struct mark *mark = mark_of(finder, walker->at);
	if (!finder->knows_dispatches && use.size == 1 && !use.stores && walker->where != DISPATCHED)
		async_look_for_dispatch(finder, walker, &use);
	if (finder->sites && is_unknown_dispatch(finder, walker))
		doubt(finder, "it has a dispatch that dowse does not understand");
	const struct term *state = state_under(finder, walker, &use);
	if (state && walker->where != LEAVING)
		judge_store(finder, walker, &use, *state);
	if (mark->is_dispatch) {
		struct operand value = mark->state.place;
		value.is_memory = true;
		value.size = 1;
		add_site(finder, walker, STEP_DISPATCH, value, mark->state.place);
		walker->where = DISPATCHED;
		walker->state = use.size == 1 ? use.address : mark->state.address;
	} else if (walker->where == DISPATCHED || walker->where == STARTED) {
		pass_inside(finder, walker, state);
	} else {
		pass_outside(finder, walker, state);
	}
}

static void branch_to(struct finder *finder, const struct walker *walker, const struct instruction *target)
{
	if (!target)
		return;
	if (!(mark_of(finder, target)->visits >> walker->where & 1))
		VEC_PUSH(&finder->waiting, *walker)->at = target;
}

/* A switch on an enum checks no bound. Its table ends at the next one, or where its entries stop making sense. */
static void branch_to_cases(struct finder *finder, const struct walker *walker)
{
	struct switch_table table;
	if (!path_jump_table(&walker->path, walker->at->address, &table)) {
		struct condition when;
		if (!body_is_left_by(finder->host, walker->at, &when))
			doubt(finder, "a jump there cannot be followed");
		return;
	}
	uint64_t target;
	for (size_t i = 0; i < MOST_CASES && switch_table_entry(walker->path.elf, table, i, &target); i++) {
		const struct instruction *arm = body_instruction_at(finder->host, target);
		if (!arm || (i && VEC_CONTAINS(&finder->tables, table.address + i * (table.is_relative ? 4 : 8))))
			break;
		mark_of(finder, arm)->way_count += !finder->knows_dispatches;
		branch_to(finder, walker, arm);
	}
}

/* Returns the instruction that comes next in line, or NULL. */
static const struct instruction *advance(struct finder *finder, struct walker *walker)
{
	const struct instruction *at = walker->at;
	if (instruction_is_blind_jump(at))
		branch_to_cases(finder, walker);
	else if (at->flow == FLOW_JUMP)
		branch_to(finder, walker, body_instruction_at(finder->host, at->target));
	if (!can_go_on(finder, walker))
		return NULL;
	/* That one keeps the size of the frame in a register. */
	if (!at->is_call || !at->target || !strstr(callee_name(finder->host->module, at), "rust_probestack"))
		path_add(&walker->path, at->address);
	return next_of(finder, at);
}

/* Each instruction is passed once in each state. Compiled code uses its registers alike however it is reached. */
static void walk(struct finder *finder)
{
	VEC_FOR (instruction, &finder->host->instructions)
		mark_of(finder, instruction)->visits = 0;
	struct walker *first = VEC_PUSH(&finder->waiting, { .at = finder->host->instructions.items });
	path_init(&first->path, finder->host->module->elf, &finder->arena);
	while (finder->waiting.count) {
		struct walker walker = finder->waiting.items[--finder->waiting.count];
		while (walker.at && !(mark_of(finder, walker.at)->visits >> walker.where & 1)) {
			mark_of(finder, walker.at)->visits |= 1 << walker.where;
			pass(finder, &walker);
			walker.at = advance(finder, &walker);
		}
	}
}

static void survey(struct finder *finder)
{
	VEC_FOR (instruction, &finder->host->instructions) {
		const struct instruction *target = body_target_of(finder->host, instruction);
		if (target)
			mark_of(finder, target)->way_count++;
		if (next_of(finder, instruction))
			mark_of(finder, instruction + 1)->way_count++;
		if (instruction->reference && !instruction->reads_reference)
			ARENA_PUSH(&finder->arena, &finder->tables, instruction->reference);
		else if (instruction->flow == FLOW_INDIRECT_JUMP && instruction->condition.operand.base == NO_REGISTER)
			ARENA_PUSH(&finder->arena, &finder->tables, instruction->condition.operand.displacement);
	}
}

const char *async_steps_find(const struct step_search *search, struct step_sites *out)
{
	if (search->host->module->elf->machine != EM_X86_64)
		return "dowse follows the code of async functions only on x86-64";
	if (search->host->doubt)
		return search->host->doubt;
	AUTO(finder_deinit) struct finder finder = { .search = search, .host = search->host };
	finder.marks = ARENA_ARRAY(&finder.arena, struct mark, search->host->instructions.count);
	survey(&finder);
	walk(&finder);
	if (!finder.states.count)
		return "the optimiser has left no dispatch on a state in memory";
	if (!finder.has_state_store)
		return "the optimiser has left no store to its state";
	finder.knows_dispatches = true;
	walk(&finder);
	/* A first poll that skips the dispatch may then leave no trace at all. */
	if (!finder.has_work && !mark_with_owner(&finder, search->host->instructions.items)->is_direct)
		return "nothing but arithmetic is left of it";
	finder.sites = out;
	walk(&finder);
	return finder.doubt;
}
