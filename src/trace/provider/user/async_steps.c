/*
 * A body is a state machine. A poll loads the state byte and branches on it, and stores the next state as it leaves.
 * Once the body has been inlined into its awaiter, the optimiser takes two liberties. A first poll jumps past the
 * dispatch, since the state is known to be 0. And the last store goes, if the future is about to be overwritten or freed.
 *
 * So every path through the host is followed, from outside the body to inside and out again:
 *
 *	in	at the dispatch, or else at the first call or branch that DWARF gives to the body
 *	out	at a store to the state, or else at the first call, branch or return that DWARF gives to other code
 *
 * The dispatch is the load of a byte that, if it is 1, leads straight to the body's panic for a poll too many. Other
 * instructions than calls and branches are moved about too freely for their lines to say where control is.
 */
#include "trace/provider/user/async_steps.h"

#include "base/text.h"
#include "binary/object/dwarf.h"
#include "binary/object/path.h"
#include "trace/provider/user/callee.h"
#include "trace/provider/user/shift.h"

enum { LONGEST_DISPATCH = 48, MOST_CASES = 4096 };

enum whereabouts {
	OUTSIDE,
	DISPATCHED,
	STARTED,
	LEAVING, /* The state has been stored, and the body's last instructions may be still to come. */
	STRAYED, /* It was left by a branch alone. */
};

enum owner { OWNER_UNREAD, OWNER_BODY, OWNER_OTHER };

/* What is known of an instruction. */
struct mark {
	enum owner owner;
	bool has_line;
	bool is_label;
	bool is_table_known;
	bool is_dispatch;
	bool is_in_dispatch;
	bool stores_state;
	uint8_t visits;		 /* A bit for each of enum whereabouts. */
	struct memory_use state; /* Of a dispatch. */
	uint32_t site;		 /* From 1. */
};

struct walker {
	const struct instruction *at;
	enum whereabouts where;
	struct term state; /* Its address, if the path has passed the dispatch. */
	struct path path;
};

struct finder {
	const struct step_search *search;
	const struct body *host;
	struct arena arena;
	struct mark *marks;
	VEC(struct term) states;
	VEC(uint64_t) tables;
	VEC(struct walker) waiting;
	struct step_sites *sites; /* NULL on the first walk, which finds the dispatches and the stores. */
	bool has_work;		  /* The body has a call or a branch besides its dispatch. */
	const char *doubt;
};

static void finder_deinit(struct finder *finder)
{
	arena_deinit(&finder->arena);
	vec_deinit(&finder->waiting);
}

static void doubt(struct finder *finder, const char *reason)
{
	finder->doubt = finder->doubt ?: reason;
}

static struct mark *mark_of(const struct finder *finder, const struct instruction *instruction)
{
	return &finder->marks[instruction - finder->host->instructions.items];
}

static bool is_body(const struct finder *finder, const struct dwarf_frame *frame)
{
	VEC_FOR (symbol, finder->search->symbols) {
		if (frame->linkage_name && text_equal(frame->linkage_name, *symbol))
			return true;
	}
	return false;
}

/* Returns whether it is the body's very own, and not that of something inlined there. */
static bool read_owner(struct finder *finder, const struct instruction *instruction)
{
	AUTO_VEC struct dwarf_frames frames = { 0 };
	error_free(dwarf_index_find(finder->search->dwarf, instruction->address, &frames)); /* It has no frames then. */
	size_t count = 0;
	VEC_FOR (frame, &frames)
		count += is_body(finder, frame);
	if (count > 1)
		doubt(finder, "it has been inlined into itself");
	struct mark *mark = mark_of(finder, instruction);
	mark->owner = count ? OWNER_BODY : OWNER_OTHER;
	mark->has_line = frames.count && VEC_LAST(&frames)->line;
	return count && is_body(finder, VEC_LAST(&frames));
}

static const struct mark *owned(struct finder *finder, const struct instruction *instruction)
{
	if (!mark_of(finder, instruction)->owner)
		read_owner(finder, instruction);
	return mark_of(finder, instruction);
}

static bool is_branch(const struct instruction *instruction)
{
	return shift_is_blind_jump(instruction) ||
	       (instruction->flow == FLOW_JUMP && instruction->condition.kind != CONDITION_ALWAYS);
}

static const struct instruction *next_of(const struct finder *finder, const struct instruction *instruction)
{
	const bool has_next = instruction < VEC_LAST(&finder->host->instructions) &&
			      instruction[1].address == instruction->address + instruction->size;
	return has_next && !instruction_ends_flow(instruction) ? instruction + 1 : NULL;
}

/* NULL unless the path decides it. */
static const struct instruction *follow(const struct finder *finder, const struct path *path,
					const struct instruction *at)
{
	uint64_t target = at->target;
	if (shift_is_blind_jump(at))
		return path_jump_target(path, at->address, &target) ? body_instruction_at(finder->host, target) : NULL;
	if (is_branch(at) && (at->condition.kind != CONDITION_FLAGS || !path->knows_flags))
		return NULL;
	const bool jumps = is_branch(at) ? at->condition.mask >> path->flags & 1 : at->flow == FLOW_JUMP;
	return jumps ? body_instruction_at(finder->host, target) : next_of(finder, at);
}

struct trial {
	const struct instruction *branches[LONGEST_DISPATCH];
	size_t branch_count;
	const struct instruction *call; /* That it ends at, or NULL. */
};

static void try_state(struct finder *finder, const struct walker *walker, struct term state, uint8_t value,
		      struct trial *out)
{
	struct path path = walker->path;
	path.reads_tables = true;
	path.knows_flags = false;
	path_assume_byte(&path, state, value);
	out->branch_count = 0;
	const struct instruction *at = walker->at;
	for (size_t length = 0; at && !at->is_call && length < LONGEST_DISPATCH; length++) {
		if (is_branch(at))
			out->branches[out->branch_count++] = at;
		const struct instruction *next = follow(finder, &path, at);
		path_add(&path, at->address);
		at = next;
	}
	out->call = at && at->is_call ? at : NULL;
}

/* The panics of several bodies may share one call, which then has no line. */
static bool is_polled_too_often(struct finder *finder, const struct trial *trial)
{
	if (!trial->call || !trial->branch_count)
		return false;
	const char *callee = callee_name(finder->host->module, trial->call);
	if (!strstr(callee, "async_fn_resumed") && !strstr(callee, "9panicking5panic"))
		return false;
	const bool is_own = read_owner(finder, trial->call);
	return owned(finder, trial->call)->has_line ? is_own
						    : read_owner(finder, trial->branches[trial->branch_count - 1]);
}

static uint32_t registers_of(const struct operand *operand)
{
	return (operand->base == NO_REGISTER ? 0 : 1U << operand->base) |
	       (operand->index == NO_REGISTER ? 0 : 1U << operand->index);
}

/* An enum around the future may keep its tag in the same byte, and branch on it first. */
static const struct instruction *first_own_branch(struct finder *finder, const struct trial *trial)
{
	for (size_t i = 0; i < trial->branch_count; i++) {
		const struct mark *mark = owned(finder, trial->branches[i]);
		if (mark->owner == OWNER_BODY || !mark->has_line)
			return trial->branches[i];
	}
	return trial->branches[trial->branch_count - 1];
}

/* Whether only the load leads to the branch, and the state's address is still at hand there. */
static bool can_wait_for(struct finder *finder, const struct walker *walker, const struct memory_use *load,
			 const struct instruction *branch)
{
	struct path path = walker->path;
	for (const struct instruction *at = walker->at; at != branch; at++) {
		if (!next_of(finder, at) || mark_of(finder, at + 1)->is_label ||
		    path_add(&path, at->address) & registers_of(&load->place))
			return false;
	}
	return true;
}

static void look_for_dispatch(struct finder *finder, const struct walker *walker, const struct memory_use *load)
{
	struct trial returned, unresumed;
	try_state(finder, walker, load->address, FUTURE_RETURNED, &returned);
	if (!is_polled_too_often(finder, &returned))
		return;
	try_state(finder, walker, load->address, FUTURE_UNRESUMED, &unresumed);
	if (unresumed.call == returned.call)
		return;
	const struct instruction *branch = first_own_branch(finder, &returned);
	const bool can_wait = can_wait_for(finder, walker, load, branch);
	if (!can_wait && branch != returned.branches[0])
		doubt(finder, "its dispatch is mixed with other code");
	struct mark *mark = mark_of(finder, can_wait ? branch : walker->at);
	mark->is_dispatch = true;
	mark->state = *load;
	for (size_t i = 0; i < returned.branch_count; i++)
		mark_of(finder, returned.branches[i])->is_in_dispatch = true;
	mark_of(finder, returned.call)->is_in_dispatch = true;
	ARENA_PUSH(&finder->arena, &finder->states, load->address);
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
			return at->is_call && owned(finder, at)->owner == OWNER_BODY ? walker->at : at;
		if (at->is_call || !next_of(finder, at) || path_add(&path, at->address) & used)
			break;
		const struct mark *next = mark_of(finder, at + 1);
		if (next->is_label || next->is_dispatch || next->stores_state)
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
		.at = walker->at,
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
		site.at = slide(finder, walker, &site);
	VEC_PUSH(finder->sites, site);
	mark->site = finder->sites->count;
}

static bool overlaps(const struct memory_use *use, struct term address)
{
	return use->address.root == address.root && address.offset - use->address.offset < use->size;
}

static bool overwrites_state(const struct finder *finder, const struct walker *walker, const struct memory_use *use)
{
	if (!use->stores || walker->where == DISPATCHED)
		return use->stores && overlaps(use, walker->state);
	VEC_FOR (state, &finder->states) {
		if (term_equal(use->address, *state) || (walker->where != STARTED && overlaps(use, *state)))
			return true;
	}
	return false;
}

static void leave_silently(struct finder *finder, struct walker *walker, enum whereabouts where)
{
	add_site(finder, walker, STEP_LEAVE, constant(FUTURE_RETURNED), constant(0));
	walker->where = where;
}

static bool is_exit(const struct finder *finder, const struct instruction *at)
{
	return at->flow == FLOW_RETURN || at->is_tail_call ||
	       (at->flow == FLOW_JUMP && !body_has(finder->host, at->target));
}

static void pass_inside(struct finder *finder, struct walker *walker, const struct memory_use *use)
{
	const struct instruction *at = walker->at;
	struct mark *mark = mark_of(finder, at);
	const bool overwrites = overwrites_state(finder, walker, use);
	if (!overwrites && !mark->stores_state && !at->is_call && !is_branch(at) && !is_exit(finder, at))
		return;
	const bool is_foreign = owned(finder, at)->owner == OWNER_OTHER && mark->has_line;
	/* A body that was started without its dispatch may be another instance, with its own data at that place. */
	const bool is_state = walker->where == DISPATCHED || !mark->has_line || read_owner(finder, at);
	mark->stores_state |= overwrites && use->value.size && !is_foreign && is_state;
	if (mark->stores_state) {
		add_site(finder, walker, STEP_LEAVE, use->value, use->place);
		walker->where = LEAVING;
	} else if (is_exit(finder, at) || is_foreign || (overwrites && walker->where == DISPATCHED)) {
		leave_silently(finder, walker, is_branch(at) ? STRAYED : OUTSIDE);
	} else if (!overwrites && !mark->is_in_dispatch) {
		finder->has_work |= !at->is_call || callee_returns(finder->host->module, at, finder->search->returns);
	}
}

/* The compiler's own copies have no place in the source, and take that of whatever comes before. */
static bool is_firm(struct finder *finder, const struct instruction *at)
{
	if (owned(finder, at)->has_line || !at->is_call)
		return owned(finder, at)->has_line;
	const char *callee = callee_name(finder->host->module, at);
	return *callee && !text_starts_with(callee, "mem");
}

static void pass_outside(struct finder *finder, struct walker *walker, const struct memory_use *use)
{
	const struct instruction *at = walker->at;
	const bool overwrites = overwrites_state(finder, walker, use);
	if (!overwrites && !mark_of(finder, at)->stores_state && !at->is_call && !is_branch(at))
		return;
	const bool is_own = owned(finder, at)->owner == OWNER_BODY;
	if (use->stores) {
		const bool is_state = mark_of(finder, at)->stores_state ||
				      (use->value.displacement && is_own && read_owner(finder, at));
		if (is_state && is_own && walker->where == OUTSIDE) {
			mark_of(finder, at)->stores_state = true;
			add_site(finder, walker, STEP_PASS, use->value, use->place);
		}
		walker->where = is_state && is_own ? LEAVING : OUTSIDE;
	} else if (!is_firm(finder, at)) {
		return;
	} else if (!is_own) {
		walker->where = at->is_call || walker->where == LEAVING ? OUTSIDE : walker->where;
	} else if (walker->where == STRAYED) {
		doubt(finder, "its code is mixed with its awaiter's");
	} else if (walker->where == OUTSIDE || at->is_call) {
		add_site(finder, walker, STEP_START, constant(FUTURE_UNRESUMED), constant(0));
		walker->where = STARTED;
	} else if (mark_of(finder, at)->site) {
		doubt(finder, "one branch both begins and ends it");
	}
}

static void pass(struct finder *finder, struct walker *walker)
{
	const struct memory_use use = path_memory_use(&walker->path, walker->at->address);
	const struct mark *mark = mark_of(finder, walker->at);
	if (!finder->sites && use.size == 1 && !use.stores && walker->where != DISPATCHED)
		look_for_dispatch(finder, walker, &use);
	if (mark->is_dispatch) {
		struct operand state = mark->state.place;
		state.is_memory = true;
		state.size = 1;
		add_site(finder, walker, STEP_DISPATCH, state, mark->state.place);
		walker->where = DISPATCHED;
		walker->state = use.size == 1 ? use.address : mark->state.address;
	} else if (walker->where == DISPATCHED || walker->where == STARTED) {
		pass_inside(finder, walker, &use);
	} else {
		pass_outside(finder, walker, &use);
	}
}

static void branch_to(struct finder *finder, const struct walker *walker, const struct instruction *target)
{
	if (!target)
		return;
	mark_of(finder, target)->is_label = true;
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
		branch_to(finder, walker, arm);
	}
}

/* Returns the instruction that comes next in line, or NULL. */
static const struct instruction *advance(struct finder *finder, struct walker *walker)
{
	const struct instruction *at = walker->at;
	struct module *module = finder->host->module;
	if (shift_is_blind_jump(at))
		branch_to_cases(finder, walker);
	else if (at->flow == FLOW_JUMP)
		branch_to(finder, walker, body_instruction_at(finder->host, at->target));
	if (at->is_call && !callee_returns(module, at, finder->search->returns))
		return NULL;
	/* That one keeps the size of the frame in a register. */
	if (!at->is_call || !strstr(callee_name(module, at), "rust_probestack"))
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

static void find_labels(struct finder *finder)
{
	VEC_FOR (instruction, &finder->host->instructions) {
		const struct instruction *target =
			instruction->flow == FLOW_JUMP ? body_instruction_at(finder->host, instruction->target) : NULL;
		if (target)
			mark_of(finder, target)->is_label = true;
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
	find_labels(&finder);
	walk(&finder);
	if (!finder.states.count)
		return "its dispatch has been optimised away";
	/* The first walk met some code before it knew the dispatches. */
	finder.doubt = NULL;
	VEC_FOR (instruction, &search->host->instructions)
		mark_of(&finder, instruction)->owner = OWNER_UNREAD;
	walk(&finder);
	/* A first poll that skips the dispatch may then leave no trace at all. */
	if (!finder.has_work && !read_owner(&finder, search->host->instructions.items))
		return "nothing but arithmetic is left of it";
	finder.sites = out;
	walk(&finder);
	return finder.doubt;
}
