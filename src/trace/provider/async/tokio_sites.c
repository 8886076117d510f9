/*
 * A poll lies between two swaps of the task's state, in transition_to_running() and transition_to_idle(), or ends in
 * Harness::complete. The kernel emulates the branch after a swap, and no abort can come between that and the poll.
 * The way out of the poll function goes through a jump table, and would have to be stepped.
 *
 * Code that is not optimised makes its swaps in functions that serve all atomics. It gets the entry and the result of
 * the poll function. All kinds get the same, since they may share the swaps.
 */
#include "trace/provider/async/tokio_sites.h"

#include "base/text.h"
#include "binary/object/dwarf.h"
#include "trace/provider/async/code/atomics.h"
#include "trace/provider/async/instances.h"

enum { DEEPEST_CALL = 3, LONGEST_LOOP = 160 /* Bytes. */ };

enum transition { TO_RUNNING = 1, TO_IDLE = 2, BOTH_TRANSITIONS = 3 };

struct swap_search {
	struct task_model *model;
	struct table seen; /* The transitions that each function leads to. */
	bool has_failed;
	bool hides_abandonment;
};

static void add_site(struct task_model *model, uint32_t kind, enum task_event event, enum task_place place,
		     uint64_t address)
{
	VEC_PUSH(&model->sites, { .event = event, .kind = kind, .place = place, .address = address });
}

static enum transition transition_named(const char *name)
{
	if (strstr(name, "transition_to_running"))
		return TO_RUNNING;
	return strstr(name, "transition_to_idle") ? TO_IDLE : 0;
}

bool tokio_is_part_of_poll(const char *symbol)
{
	return strstr(symbol, "5tokio7runtime4task7harness") &&
	       (strstr(symbol, "4poll") || strstr(symbol, "10poll_inner"));
}

/* The program's own atomics may have been inlined too. Sites there would do no harm, but cost time. */
static bool may_be_transition(const struct task_model *model, uint64_t address)
{
	AUTO_VEC struct dwarf_frames frames = { 0 };
	if (model->dwarf)
		error_free(dwarf_index_find(model->dwarf, address, &frames)); /* Then there are fewer frames. */
	bool is_in_future = false;
	VEC_FOR (frame, &frames)
		is_in_future |= text_starts_with(frame->name ?: "", "poll_future");
	return !is_in_future;
}

/* If the task has been cancelled during the poll, transition_to_idle() leaves its loop without a swap. */
static void add_abandonment(struct swap_search *search, const struct body *body, uint64_t swap)
{
	VEC_FOR (instruction, &body->instructions) {
		const bool is_near = instruction->address - swap + LONGEST_LOOP < 2 * LONGEST_LOOP;
		const struct instruction *way =
			is_near ? atomics_bit_branch(body, instruction, TOKIO_CANCELLED).if_set : NULL;
		if (way && !way->refusal) {
			add_site(search->model, ANY_KIND, TASK_ABANDONED, PLACE_INSTRUCTION, way->address);
			return;
		}
	}
	search->hides_abandonment = true;
}

/* `own` is the transition that the function is, if any, and `called` are those that it leaves to others. */
static unsigned add_swaps(struct swap_search *search, const struct body *body, enum transition own, unsigned called)
{
	AUTO_VEC struct atomic_changes changes = { 0 };
	unsigned found = 0;
	atomics_find(body, 0, &changes);
	VEC_FOR (change, &changes) {
		const enum transition transition = own
							   ?: change->is_first && !(called & TO_RUNNING) ? TO_RUNNING
													 : TO_IDLE;
		if (!change->new_value.size || called & transition)
			continue;
		search->has_failed |= !change->place;
		if (!change->place || !(own || may_be_transition(search->model, change->place->address)))
			continue;
		if (transition == TO_IDLE)
			add_abandonment(search, body, change->place->address);
		found |= transition;
		VEC_PUSH(&search->model->sites, { .event = transition == TO_RUNNING ? TASK_CLAIMED : TASK_RELEASED,
						  .kind = ANY_KIND,
						  .place = PLACE_INSTRUCTION,
						  .address = change->place->address,
						  .task = change->address,
						  .state = change->new_value,
						  .condition = change->succeeded });
	}
	return found;
}

static unsigned search_function(struct swap_search *search, const struct function_symbol *function, int depth)
{
	const struct table_entry *known = table_find(&search->seen, &function->address, sizeof(function->address));
	if (known || depth > DEEPEST_CALL)
		return known ? known->number : 0;
	table_insert(&search->seen, &function->address, sizeof(function->address), NULL);
	AUTO(body_deinit) struct body body;
	body_read(search->model->module, function->address, function->size, &body);
	const enum transition own = transition_named(function->name);
	unsigned found = 0;
	VEC_FOR (instruction, &body.instructions) {
		const struct function_symbol *callee = own ? NULL : instances_callee(search->model, &body, instruction);
		if (!callee)
			continue;
		if (transition_named(callee->name) || tokio_is_part_of_poll(callee->name))
			found |= search_function(search, callee, depth + 1);
		/* Which transition that is cannot be told. */
		search->has_failed |= strstr(callee->name, "fetch_update_action") != NULL;
	}
	if (found != BOTH_TRANSITIONS)
		found |= add_swaps(search, &body, own, found);
	search->has_failed |= body.doubt || (own && !found);
	return table_insert(&search->seen, &function->address, sizeof(function->address), NULL)->number = found;
}

static bool adds_atomically(const struct body *body, const struct instruction *instruction)
{
	const struct moves moves = moves_at(body->module->elf, instruction);
	return moves.count == 1 && moves.items[0].kind == MOVE_ADD;
}

/*
 * Once Harness::complete has woken whoever awaits the task, it drops references, itself or in a function that all
 * kinds share. Its own way out would have to be stepped.
 */
static void add_departure(struct swap_search *search, const struct function_symbol *function)
{
	struct task_model *model = search->model;
	bool is_new;
	table_insert(&search->seen, &function->address, sizeof(function->address), &is_new);
	if (!is_new)
		return;
	AUTO(body_deinit) struct body body;
	body_read(model->module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		const struct function_symbol *callee = instances_callee(model, &body, instruction);
		if (callee && strstr(callee->name, "transition_to_terminal")) {
			add_departure(search, callee);
			return;
		}
	}
	const size_t before = model->sites.count;
	bool has_added = false;
	VEC_FOR (instruction, &body.instructions) {
		if (has_added && instruction->flow == FLOW_JUMP)
			add_site(model, ANY_KIND, TASK_LEFT, PLACE_INSTRUCTION, instruction->address);
		has_added = instruction->flow == FLOW_ONWARD && (has_added || adds_atomically(&body, instruction));
	}
	if (model->sites.count == before)
		add_site(model, ANY_KIND, TASK_LEFT, PLACE_RESULT, function->address);
}

static bool add_all_swaps(struct task_model *model, const struct tokio_codes *codes, bool *tells_abandonment)
{
	struct swap_search search = { .model = model };
	for (const struct tokio_code *code = codes->items; !search.has_failed && code < codes->items + codes->count;
	     code++) {
		const unsigned found = search_function(&search, module_function_at(model->module, code->poll), 0);
		/* A closure never returns Pending. */
		const bool is_blocking = model->kinds.items[code->kind].class == TASK_BLOCKING;
		search.has_failed |= !code->complete || (found | (is_blocking ? TO_IDLE : 0)) != BOTH_TRANSITIONS;
		if (code->complete)
			add_departure(&search, module_function_at(model->module, code->complete));
	}
	table_deinit(&search.seen);
	*tells_abandonment = !search.hides_abandonment;
	return !search.has_failed;
}

/* Returns whether they tell when a poll is abandoned. */
static bool add_functions(struct task_model *model, const struct tokio_codes *codes)
{
	AUTO_VEC struct function_matches cancels = { 0 };
	instances_find(model, "tokio.runtime.task.harness.cancel_task", &cancels);
	VEC_FOR (code, codes) {
		add_site(model, code->kind, TASK_POLL_START, PLACE_ENTRY, code->poll);
		add_site(model, code->kind, TASK_POLL_END, PLACE_RESULT, code->poll);
		add_site(model, code->kind, TASK_POLL_END, PLACE_RESULT, code->shutdown);
	}
	VEC_FOR (cancel, &cancels)
		add_site(model, ANY_KIND, TASK_ABANDONED, PLACE_ENTRY, (*cancel)->address);
	return cancels.count >= codes->count;
}

void tokio_add_poll_sites(struct task_model *model, const struct tokio_codes *codes)
{
	const size_t before = model->sites.count;
	bool tells_abandonment;
	if (!add_all_swaps(model, codes, &tells_abandonment)) {
		model->sites.count = before;
		tells_abandonment = add_functions(model, codes);
	}
	VEC_FOR (code, codes)
		model->kinds.items[code->kind].layout.tells_abandonment = tells_abandonment;
}
