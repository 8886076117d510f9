/*
 * A call of block_on counts as a task. Its future is on the stack, and no vtable holds its poll, so any of it may be
 * inlined anywhere. So it is found among DWARF's inlined calls.
 */
#include "abi/async_block_on.h"
#include "base/text.h"
#include "binary/future/name.h"
#include "trace/provider/async/block_on_host.h"
#include "trace/provider/async/block_on_names.h"
#include "trace/provider/async/block_on_types.h"
#include "trace/provider/async/instances.h"
#include "trace/provider/user/calls.h"

/* The functions of each RawWakerVTable. Those that are generic also serve wakers that are not block_on's. */
static const struct waker {
	const char *clone;
	const char *wakes[2];
	const char *const types[2];
} wakers[] = {
	{ .clone = "tokio.runtime.park.clone",
	  .wakes = { "tokio.runtime.park.wake", "tokio.runtime.park.wake_by_ref" } },
	{ .clone = "tokio.util.wake.clone_arc_raw",
	  .wakes = { "tokio.util.wake.wake_arc_raw", "tokio.util.wake.wake_by_ref_arc_raw" } },
	{ .clone = "waker_fn.Helper.clone_waker", .wakes = { "waker_fn.Helper.wake", "waker_fn.Helper.wake_by_ref" } },
	{ .clone = "alloc.task.raw_waker.clone_waker",
	  .wakes = { "alloc.task.raw_waker.wake", "alloc.task.raw_waker.wake_by_ref" },
	  .types = { "BlockOnWaker", "parking::Inner" } },
	{ .clone = "futures_task.waker.clone_arc_raw",
	  .wakes = { "futures_task.waker.wake_arc_raw", "futures_task.waker.wake_by_ref_arc_raw" },
	  .types = { "ThreadNotify" } },
};

/* A function, or a call inlined into it, that may be a block_on or poll for one. */
struct candidate {
	uint64_t host;
	const char *type;
};

struct search {
	struct dwarf_visitor visitor;
	struct task_model *model;
	struct arena arena;
	struct table kinds; /* By the type that a block_on is given. ANY_KIND until a poll of it is found. */
	struct table given; /* The types that anything called block_on takes. */
	VEC(struct candidate) candidates;
	struct addresses addresses; /* Of hosts. */
	VEC(struct host) hosts;
};

static void note_scope(struct dwarf_visitor *visitor, const struct dwarf_frame *frame,
		       UNUSED const struct dwarf_frame *host)
{
	struct search *search = CONTAINER_OF(visitor, struct search, visitor);
	if (!frame_is_called_block_on(frame) && !frame_is_generic_closure(frame))
		return;
	const char *type = block_on_future(&search->arena, frame->name);
	if (type && frame_is_called_block_on(frame))
		table_insert(&search->given, type, strlen(type), NULL);
	if (type)
		VEC_PUSH(&search->candidates, (struct candidate){ .host = visitor->function_address, .type = type });
}

static void read_hosts(struct search *search)
{
	struct module *module = search->model->module;
	search->visitor = (struct dwarf_visitor){ .word = "<", .visit = note_scope };
	symbolizer_visit_dwarf(module->symbolizer, module->elf, 0, &search->visitor);
	VEC_FOR (candidate, &search->candidates) {
		if (table_find(&search->given, candidate->type, strlen(candidate->type)) &&
		    !VEC_CONTAINS(&search->addresses, candidate->host))
			host_read(search->model, *VEC_PUSH(&search->addresses, candidate->host),
				  VEC_PUSH(&search->hosts, (struct host){ 0 }));
	}
}

typedef void scope_handler(struct search *search, const struct host *host, Dwarf_Die *scope, const char *type);

static void for_each_scope(struct search *search, bool (*is_wanted)(const struct dwarf_frame *), scope_handler *handle)
{
	VEC_FOR (host, &search->hosts) {
		AUTO_VEC VEC(Dwarf_Die *) seen = { 0 };
		VEC_FOR (frame, &host->frames) {
			if (!is_wanted(frame) || VEC_CONTAINS(&seen, frame->entry))
				continue;
			VEC_PUSH(&seen, frame->entry);
			const char *type = block_on_future(&search->arena, frame->name);
			if (type)
				handle(search, host, frame->entry, type);
		}
	}
}

static void add_future(struct search *search, UNUSED const struct host *host, UNUSED Dwarf_Die *scope, const char *type)
{
	table_insert(&search->kinds, type, strlen(type), NULL)->number = ANY_KIND;
}

static uint32_t add_kind(struct task_model *model, const char *spelling)
{
	AUTO_FREE char *name = future_name(spelling);
	VEC_PUSH(&model->kinds, { .name = arena_strdup(model->module->arena, name),
				  .spelling = spelling,
				  .class = TASK_BLOCK_ON,
				  .layout.id_offset = NO_TASK_OFFSET });
	return model->kinds.count - 1;
}

/* tokio's schedulers poll one future as different types. Its tasks all have the first kind. */
static uint32_t kind_of_type(struct task_model *model, uint32_t first, Dwarf_Die *type)
{
	const char *spelling = model->kinds.items[first].spelling;
	const struct rust_member future = find_users_future(type, spelling);
	uint32_t index = first;
	for (; index < model->kinds.count; index++) {
		const struct task_kind *kind = &model->kinds.items[index];
		if (kind->spelling == spelling &&
		    (!kind->has_type ||
		     (kind->future.addr == future.type.addr && kind->layout.future_offset == (int32_t)future.offset)))
			break;
	}
	if (index == model->kinds.count)
		add_kind(model, spelling);
	struct task_kind *kind = &model->kinds.items[index];
	kind->has_type = true;
	kind->future = future.type;
	kind->layout.future_offset = (int32_t)future.offset;
	return index;
}

static struct task_site *add_site(struct task_model *model, enum block_on_event event, uint32_t kind, uint64_t address)
{
	return VEC_PUSH(&model->sites,
			{ .event = event, .kind = kind, .place = PLACE_INSTRUCTION, .address = address });
}

static void add_crossings(const struct host *host, const struct crossings *crossings, uint32_t kind,
			  enum block_on_event start, enum block_on_event end)
{
	const struct instruction *instructions = host->body.instructions.items;
	VEC_FOR (entry, &crossings->entries)
		add_site(host->model, start, kind, instructions[*entry].address);
	VEC_FOR (exit, &crossings->exits)
		add_site(host->model, end, kind, instructions[*exit].address);
	if (crossings->ends_in_tail_call)
		add_site(host->model, end, kind, host->body.parts[0].start)->place = PLACE_RESULT;
}

static void add_calls(const struct host *host, const struct crossings *life, uint32_t kind)
{
	add_crossings(host, life, kind, BLOCK_ON_CALLED, BLOCK_ON_RETURNED);
	VEC_FOR (instruction, &host->body.instructions) {
		if (host_unwinds_at(host, instruction))
			add_site(host->model, BLOCK_ON_UNWOUND, ANY_KIND, instruction->address);
	}
}

/* An inlined poll starts with a switch, which a uprobe must step. */
static bool add_cheaper_polls(const struct host *host, Dwarf_Die *poller, size_t entry, uint32_t kind)
{
	AUTO(crossings_deinit) struct crossings budgets = { 0 };
	struct future_place place;
	if (!host_find_future(host, poller, entry, &place) || place.future.base != SP_REGISTER ||
	    place.future.is_memory || !body_has(&host->body, place.address) ||
	    !host_find_budgets(host, poller, entry, &budgets))
		return false;
	uint32_t polled = kind_of_type(host->model, kind, &place.type);
	add_crossings(host, &budgets, kind, BLOCK_ON_POLL_START, BLOCK_ON_POLL_END);
	VEC_FOR (start, &budgets.entries)
		add_site(host->model, BLOCK_ON_FUTURE, polled, host->body.instructions.items[*start].address)->task =
			place.future;
	return true;
}

static void add_polls(struct search *search, const struct host *host, Dwarf_Die *poller, const char *type)
{
	struct task_model *model = search->model;
	struct table_entry *kind = table_find(&search->kinds, type, strlen(type));
	if (!kind)
		return;
	AUTO(crossings_deinit) struct crossings polls;
	host_find_polls(host, poller, &polls);
	if (!polls.entries.count)
		return;
	if (kind->number == ANY_KIND)
		kind->number = add_kind(model, arena_strdup(model->module->arena, type));
	if (add_cheaper_polls(host, poller, polls.entries.items[0], kind->number))
		return;
	add_crossings(host, &polls, kind->number, BLOCK_ON_POLL_START, BLOCK_ON_POLL_END);
	VEC_FOR (entry, &polls.entries) {
		struct future_place place;
		if (!host_find_future(host, poller, *entry, &place))
			continue;
		uint32_t polled = kind_of_type(model, kind->number, &place.type);
		add_site(model, BLOCK_ON_FUTURE, polled, place.address)->task = place.future;
	}
}

static uint32_t kind_of(const struct search *search, const char *type)
{
	const struct table_entry *entry = table_find(&search->kinds, type, strlen(type));
	return entry ? entry->number : ANY_KIND;
}

static void add_bare_polls(struct search *search, const struct host *host, Dwarf_Die *loop, const char *type)
{
	uint32_t kind = kind_of(search, type);
	AUTO_VEC struct instruction_indexes starts = { 0 };
	if (kind != ANY_KIND)
		host_find_bare_polls(host, loop, &starts);
	VEC_FOR (start, &starts)
		add_site(search->model, BLOCK_ON_LAST_POLL, kind, host->body.instructions.items[*start].address);
}

static void add_life(struct search *search, const struct host *host, Dwarf_Die *block_on, const char *type)
{
	uint32_t kind = kind_of(search, type);
	if (kind == ANY_KIND)
		return;
	AUTO(crossings_deinit) struct crossings life;
	AUTO_VEC struct instruction_indexes sure_exits = { 0 };
	host_find_life(host, block_on, &life, &sure_exits);
	VEC_FOR (exit, &sure_exits)
		add_site(search->model, BLOCK_ON_LEFT, kind, host->body.instructions.items[*exit].address);
	add_calls(host, &life, kind);
	/* A future that no poll shows is then marked as not followed, and nobody is told to build with types. */
	Dwarf_Die given;
	if (!search->model->kinds.items[kind].has_type && find_given_type(block_on, &given))
		kind_of_type(search->model, kind, &given);
}

/* A clone starts by counting a reference, which no uprobe can step, and which leaves the argument alone. */
static void add_waker_site(struct task_model *model, enum block_on_event event, uint64_t function)
{
	struct decoder decoder = { .machine = model->module->elf->machine, .address = function };
	struct instruction first;
	if (elf_bytes_at(model->module->elf, function, &decoder.code) && decode_next(&decoder, &first) &&
	    first.is_atomic && first.refusal)
		add_site(model, event, ANY_KIND, decoder.address)->task =
			operand_of_register(X86_RDI, sizeof(uint64_t));
	else
		add_site(model, event, ANY_KIND, function)->place = PLACE_ENTRY;
}

static void add_waker_function(struct task_model *model, const struct waker *waker, const char *path,
			       enum block_on_event event)
{
	AUTO_VEC struct function_matches functions = { 0 };
	instances_find(model, path, &functions);
	VEC_FOR (function, &functions) {
		const char *type = instance_arguments(model, *function) ?: "";
		if (!waker->types[0] || text_ends_with(type, waker->types[0]) ||
		    (waker->types[1] && text_ends_with(type, waker->types[1])))
			add_waker_site(model, event, (*function)->address);
	}
}

static void add_wakers(struct task_model *model)
{
	for (const struct waker *waker = wakers; waker < wakers + ARRAY_LEN(wakers); waker++) {
		add_waker_function(model, waker, waker->clone, BLOCK_ON_WAKER_CLONED);
		for (size_t i = 0; i < ARRAY_LEN(waker->wakes); i++)
			add_waker_function(model, waker, waker->wakes[i], BLOCK_ON_WOKEN);
	}
}

static int compare_sites(const void *left, const void *right)
{
	const struct task_site *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return COMPARE(a->event, b->event) ?: COMPARE(a->place, b->place) ?: COMPARE(a->kind, b->kind);
}

/* It also drops those that were added twice. */
static void sort_sites(struct task_model *model, size_t first)
{
	struct task_site *sites = model->sites.items;
	qsort(sites + first, model->sites.count - first, sizeof(*sites), compare_sites);
	size_t kept = first;
	for (size_t i = first; i < model->sites.count; i++) {
		if (kept == first || compare_sites(&sites[kept - 1], &sites[i]) != 0)
			sites[kept++] = sites[i];
	}
	model->sites.count = kept;
}

static void report_lost(const struct search *search)
{
	AUTO_BUF struct buf names = { 0 };
	TABLE_FOR (entry, &search->kinds) {
		AUTO_FREE char *name = entry->number == ANY_KIND ? future_name(entry->key) : NULL;
		if (name)
			buf_printf(&names, "%s%s", names.size ? ", " : "", name);
	}
	if (names.size)
		notice(search->model->notices, NOTICE_WARNING,
		       "in %s, block_on is not shown as a task for %s: the compiler has left no sign of where its "
		       "polls start",
		       search->model->module->name, buf_text(&names));
}

static void search_deinit(struct search *search)
{
	VEC_FOR (host, &search->hosts)
		host_deinit(host);
	vec_deinit(&search->hosts);
	vec_deinit(&search->addresses);
	vec_deinit(&search->candidates);
	table_deinit(&search->given);
	table_deinit(&search->kinds);
	arena_deinit(&search->arena);
}

/* False if it has nothing called block_on, as when only std has any. */
static bool follow_by_dwarf(struct task_model *model)
{
	AUTO(search_deinit) struct search search = { .model = model };
	read_hosts(&search);
	for_each_scope(&search, frame_is_block_on, add_future);
	for_each_scope(&search, frame_may_poll, add_polls);
	for_each_scope(&search, frame_is_park_loop, add_bare_polls);
	for_each_scope(&search, frame_is_block_on, add_life);
	report_lost(&search);
	return search.given.entries.count;
}

static void add_whole_call(struct task_model *model, const struct function_symbol *function, uint32_t kind)
{
	AUTO(host_deinit) struct host host;
	AUTO(crossings_deinit) struct crossings life;
	host_read(model, function->address, &host);
	host_find_whole(&host, &life);
	add_calls(&host, &life, kind);
}

/* All that the loop does but park counts as polling. tokio's own calls poll futures of its own or of std's. */
static void follow_park_loop(struct task_model *model, const struct function_symbol *loop)
{
	const char *type = instance_arguments(model, loop);
	AUTO_FREE char *name = type ? future_name(type) : NULL;
	if (!name || text_starts_with(name, "tokio::") || text_starts_with(name, "std::"))
		return;
	AUTO(host_deinit) struct host host;
	AUTO(crossings_deinit) struct crossings polls;
	host_read(model, loop->address, &host);
	if (!host_find_between_parks(&host, &polls))
		return;
	uint32_t kind = add_kind(model, type);
	add_crossings(&host, &polls, kind, BLOCK_ON_POLL_START, BLOCK_ON_POLL_END);
	add_whole_call(model, loop, kind);
}

static const struct function_symbol *function_named(struct module *module, const char *name)
{
	VEC_FOR (function, symbolizer_functions(module->symbolizer, module->elf)) {
		if (text_starts_with(function->name, "_RNC") && text_equal(function_name(module, function), name))
			return function;
	}
	return NULL;
}

/* Returns ANY_KIND unless the multi-thread scheduler's loop is inlined in it. */
static uint32_t follow_inlined_loop(struct task_model *model, const struct function_symbol *block_on, const char *type)
{
	AUTO(host_deinit) struct host host;
	AUTO(crossings_deinit) struct crossings polls = { 0 };
	host_read(model, block_on->address, &host);
	if (!host_find_after_waker(&host, &polls))
		return ANY_KIND;
	uint32_t kind = add_kind(model, type);
	add_crossings(&host, &polls, kind, BLOCK_ON_POLL_START, BLOCK_ON_POLL_END);
	return kind;
}

/* An async block's type and its body have one name, and whatever polls it for block_on has that in its own. */
static void follow_runtime(struct task_model *model, const struct function_symbol *block_on, const char *type)
{
	const struct function_symbol *body = function_named(model->module, type);
	size_t count = 0;
	const struct direct_call *calls = body ? module_calls_of(model->module, body->address, &count) : NULL;
	uint32_t kind = follow_inlined_loop(model, block_on, type);
	const struct function_symbol *followed = kind == ANY_KIND ? NULL : block_on;
	for (size_t i = 0; i < count; i++) {
		const struct function_symbol *caller = module_function_at(model->module, calls[i].address);
		const char *name = caller ? function_name(model->module, caller) : "";
		if (caller == followed || !strstr(name, "tokio::runtime::") || !strstr(name, ">::block_on"))
			continue;
		if (kind == ANY_KIND)
			kind = add_kind(model, type);
		AUTO(host_deinit) struct host host;
		AUTO(crossings_deinit) struct crossings polls;
		host_read(model, caller->address, &host);
		host_find_calls_of(&host, body->address, &polls);
		add_crossings(&host, &polls, kind, BLOCK_ON_POLL_START, BLOCK_ON_POLL_END);
	}
	if (kind != ANY_KIND)
		add_whole_call(model, block_on, kind);
}

/* If both ways find a call, the inner one takes it over before its first poll. */
static void follow_by_symbols(struct task_model *model)
{
	AUTO_VEC struct function_matches loops = { 0 }, block_ons = { 0 };
	size_t first_kind = model->kinds.count;
	instances_find(model, "tokio.runtime.park.CachedParkThread.block_on", &loops);
	VEC_FOR (loop, &loops)
		follow_park_loop(model, *loop);
	instances_find(model, "tokio.runtime.runtime.Runtime.block_on", &block_ons);
	VEC_FOR (block_on, &block_ons) {
		const char *type = instance_arguments(model, *block_on);
		if (type)
			follow_runtime(model, *block_on, type);
	}
	notice(model->notices, NOTICE_WARNING, "%s has no line tables for block_on, so %s", model->module->name,
	       model->kinds.count > first_kind ? "only some of its calls are shown as tasks"
					       : "its calls are not shown as tasks");
}

static struct error *find_block_on(struct task_model *model)
{
	size_t first_site = model->sites.count;
	add_wakers(model);
	if (model->sites.count == first_site)
		return NULL;
	if (!model->dwarf || !follow_by_dwarf(model)) {
		const struct function_symbol *waker =
			module_function_at(model->module, VEC_LAST(&model->sites)->address);
		if (!model->kinds.count && waker && !text_starts_with(waker->name, "_R"))
			return instances_are_nameless(model, "block_on");
		follow_by_symbols(model);
	}
	sort_sites(model, first_site);
	return NULL;
}

const struct executor executor_block_on = { .name = "block_on", .find = find_block_on };
