/*
 * All the probes that are enabled together share one BPF program, and a uprobe's cookie says which site was hit. The
 * sites of one module in one set are a batch. A batch is attached to each process of its set that has the module, so
 * a new child costs a link, and no new program.
 */
#include "trace/provider/user/sites.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/text.h"
#include "system/kernel/uprobe.h"
#include "trace/provider/async/async.h"
#include "trace/provider/user/semaphore.h"

enum { LOOP_MAP_ENTRIES = 4096, REFUSALS_SHOWN = 5 };

struct batch {
	struct hook *hook;
	struct process_set *set;
	struct module *module;
	uint32_t number;
	bool is_by_path;
	bool is_learned; /* It grows while tracing. */
	VEC(struct site) sites;
	bool has_warned_of_semaphore;
};

struct refusal {
	const struct probe *probe;
	const char *reason;
};

struct hook_data {
	VEC(struct batch *) batches;
	VEC(struct refusal) refusals; /* Those that have not been reported yet. */
	uint32_t kinds;		      /* A bit for each enum user_site_kind. */
	uint32_t hit_kinds;	      /* And for each enum hit_kind. */
	uint32_t restated;	      /* A bit for each argument that some site restates. */
	size_t attached_count;
	int program;
};

void sites_refuse(struct hook *hook, const struct probe *probe, const char *reason)
{
	struct hook_data *data = hook->data;
	if (!data->refusals.count || VEC_LAST(&data->refusals)->probe != probe)
		ARENA_PUSH(hook->context->host->arena, &data->refusals, { probe, reason });
}

static struct batch *get_batch(struct hook *hook, struct process_set *set, struct module *module, bool is_learned)
{
	struct hook_data *data = hook->data;
	VEC_FOR (batch, &data->batches) {
		if ((*batch)->set == set && (*batch)->module == module && (*batch)->is_learned == is_learned)
			return *batch;
	}
	struct arena *arena = hook->context->host->arena;
	struct batch *batch = ARENA_NEW(arena, struct batch);
	*batch = (struct batch){ .hook = hook,
				 .set = set,
				 .module = module,
				 .number = ++((struct user_state *)hook->context->state)->batch_count,
				 .is_learned = is_learned };
	return *ARENA_PUSH(arena, &data->batches, batch);
}

/* The kernel wants all uprobes at one address to agree on the semaphore, and a function can begin with a USDT probe. */
static uint64_t semaphore_at(struct module *module, uint64_t address)
{
	const struct usdt_note *note = usdt_note_at(module_notes(module), address);
	return note ? note->semaphore : 0;
}

uint32_t sites_add_row(struct hook *hook, const struct probe *probe, const struct user_site *data)
{
	struct hook_data *all = hook->data;
	all->kinds |= 1 << data->kind;
	if (data->kind != SITE_USDT)
		all->restated |= data->shift.restated;
	all->hit_kinds |= 1 << data->hit_kind;
	struct user_site row = *data;
	row.is_in_goroutine = data->kind != SITE_USDT && data->kind != SITE_TASK && pid_follows_go_convention(probe);
	const uint32_t index = hook->sites.count;
	hook_add_site(hook, index, probe, &row);
	return index;
}

static struct site *add_to_batch(struct batch *batch, uint32_t row, uint64_t address)
{
	const struct hook_site *shared = &batch->hook->sites.items[row];
	const struct user_site *data = shared->data;
	hit_costs_note_site(&((struct user_state *)batch->hook->context->state)->costs, shared->probe, data->hit_kind);
	return ARENA_PUSH(batch->hook->context->host->arena, &batch->sites,
			  { .probe = shared->probe,
			    .index = row,
			    .kind = data->kind,
			    .address = address,
			    .semaphore = semaphore_at(batch->module, address) });
}

struct site *sites_add(struct hook *hook, const struct probe *probe, uint64_t address, const struct user_site *data)
{
	const struct user_probe *user = probe->data;
	struct batch *batch = get_batch(hook, user->set, user->module, false);
	batch->is_by_path |= user->is_by_path;
	struct user_site numbered = *data;
	numbered.batch = batch->number;
	if (data->kind == SITE_USDT)
		numbered.hit_kind = hit_kind_at(user->module, address);
	return add_to_batch(batch, sites_add_row(hook, probe, &numbered), address);
}

struct site *sites_add_at(struct hook *hook, const struct probe *probe, const struct instruction *instruction,
			  const struct user_site *data)
{
	struct user_site placed = *data;
	placed.hit_kind = hit_kind_of(instruction);
	if (!instruction->refusal)
		return sites_add(hook, probe, instruction->address, &placed);
	sites_refuse(hook, probe, instruction->refusal);
	return NULL;
}

struct batch *sites_learned_batch(struct hook *hook, const struct probe *probe, struct module *module)
{
	struct batch *batch = get_batch(hook, ((const struct user_probe *)probe->data)->set, module, true);
	if (!batch->sites.count)
		VEC_PUSH(&((struct user_state *)hook->context->state)->batches, batch);
	return batch;
}

size_t sites_learn(struct batch *batch, uint32_t row, uint64_t address)
{
	VEC_FOR (site, &batch->sites) {
		if (site->index == row && site->address == address)
			return site - batch->sites.items;
	}
	add_to_batch(batch, row, address);
	return batch->sites.count - 1;
}

void sites_lose_argument(struct hook *hook, struct site *site, size_t argument, const char *reason)
{
	if (!site->unreadable)
		site->unreadable = ARENA_ARRAY(hook->context->host->arena, const char *, FIRING_ARGS);
	site->unreadable[argument] = reason;
}

static const char *describe(struct arena *arena, const struct probe *probe)
{
	return arena_printf(arena, PROBE_FORMAT, PROBE_FIELDS(probe));
}

/* The error lists the refusals that are new, and is NULL if there are none. */
static struct error *take_refusals(struct hook *hook)
{
	struct hook_data *data = hook->data;
	struct provider_host *host = hook->context->host;
	size_t count = data->refusals.count;
	data->refusals.count = 0;
	const struct refusal *refusals = data->refusals.items;
	if (count <= 1)
		return count ? error_new("cannot enable %s: %s", describe(host->arena, refusals->probe),
					 refusals->reason)
			     : NULL;

	struct error *error = error_new("cannot enable %zu probes:", count);
	for (size_t i = 0; i < MIN(count, REFUSALS_SHOWN); i++)
		error = error_hint(error, "  %s: %s", describe(host->arena, refusals[i].probe), refusals[i].reason);
	return count > REFUSALS_SHOWN ? error_hint(error, "  and %zu more", count - REFUSALS_SHOWN) : error;
}

static uint64_t semaphore_offset(struct batch *batch, const struct site *site, pid_t pid)
{
	uint64_t offset;
	if (!site->semaphore || !elf_address_to_offset(batch->module->elf, site->semaphore, &offset))
		return 0;
	if (semaphore_is_safe(batch->set->all, pid, batch->module, site->semaphore))
		return offset;
	if (site->kind == SITE_USDT && !batch->has_warned_of_semaphore) {
		notice(batch->hook->context->host->notices, NOTICE_WARNING,
		       "guarded probes in %s will not fire: its semaphores are in a page that is mapped twice, where "
		       "the "
		       "kernel would change the wrong word\n"
		       "attach with -p once it is loaded, or link it with -z separate-loadable-segments",
		       batch->module->name);
		batch->has_warned_of_semaphore = true;
	}
	return 0;
}

/* The kernel's own test goes by address space, which the child of a vfork() shares with its parent. */
static uint32_t pid_to_check(const struct batch *batch, pid_t pid, bool is_multi)
{
	if (pid == EVERY_PROCESS)
		return PID_ANY_BUT_TRACER;
	return is_multi && process_set_is_one_process(batch->set) ? PID_CHECKED_BY_KERNEL : pid;
}

/* The latest mapping of the offset counts. */
static bool is_moved(const struct mapping_list *moved, uint64_t offset)
{
	for (size_t i = moved->count; i--;) {
		const struct mapping *mapping = &moved->items[i];
		if (offset - mapping->offset < mapping->end - mapping->start)
			return mapping->origin != NOT_A_COPY;
	}
	return false;
}

static struct error *attach_batch(struct batch *batch, size_t first, struct set_member *member)
{
	struct hook *hook = batch->hook;
	struct uprobe_request request = {
		.program = ((struct hook_data *)hook->data)->program,
		.is_multi = hook->type->attach_type == ATTACH_UPROBE_MULTI,
		.file = batch->module->elf->fd,
		.pid = member->pid,
		.notices = hook->context->host->notices,
	};
	const uint32_t checked_pid = pid_to_check(batch, member->pid, request.is_multi);
	AUTO_FREE struct uprobe_site *uprobes = request.sites = xcalloc(batch->sites.count, sizeof(*uprobes));
	AUTO_FREE struct site **owners = xcalloc(batch->sites.count, sizeof(*owners));
	AUTO_VEC struct mapping_list moved = { 0 };
	if (member->pid != EVERY_PROCESS)
		process_sets_find_moved(batch->set->all, member->pid, batch->module, &moved);
	for (struct site *site = batch->sites.items + first; site < batch->sites.items + batch->sites.count; site++) {
		struct uprobe_site *uprobe = &uprobes[request.count];
		if (site->is_refused || !elf_address_to_offset(batch->module->elf, site->address, &uprobe->offset))
			continue;
		if (is_moved(&moved, uprobe->offset)) {
			sites_refuse(hook, site->probe,
				     "the process has moved this code out of its file, as is done for huge pages, and "
				     "uprobes work only in files");
			continue;
		}
		union user_cookie cookie = { .site = site->index, .pid = site->is_silent ? PID_NONE : checked_pid };
		uprobe->cookie = cookie.word;
		uprobe->semaphore_offset = semaphore_offset(batch, site, member->pid);
		owners[request.count++] = site;
	}

	AUTO_VEC struct int_list links = { 0 };
	struct landings *landings = &((struct user_state *)hook->context->state)->landings;
	landings_set_attaching(landings, batch_in_process(batch->number, checked_pid));
	struct error *error = uprobes_attach(&request, &links);
	landings_set_attaching(landings, 0);
	process_set_keep_links(batch->set, member, hook, &links);
	for (size_t i = 0; i < request.count; i++) {
		((struct hook_data *)hook->data)->attached_count += !uprobes[i].refusal;
		if (!uprobes[i].refusal)
			continue;
		owners[i]->is_refused = true;
		sites_refuse(hook, owners[i]->probe,
			     arena_printf(hook->context->host->arena, "the kernel refused: %s",
					  strerror(uprobes[i].refusal)));
	}
	if (error && error->code == ESRCH)
		error_free(TAKE(error));
	return error_wrap(error, "%s", batch->module->name);
}

static struct attached_batch *find_attached(const struct set_member *member, const struct batch *batch)
{
	VEC_FOR (attached, &member->attached) {
		if (attached->batch == batch)
			return attached;
	}
	return NULL;
}

static struct error *attach_rest(struct batch *batch, struct set_member *member)
{
	struct attached_batch *attached =
		find_attached(member, batch) ?: VEC_PUSH(&member->attached, { .batch = batch });
	const size_t first = attached->site_count;
	attached->site_count = batch->sites.count;
	/* The program that will have the file may be yet to come. */
	member->traps[TRAPS_FOR_MOVES].is_needed |= !module_list_has(&member->modules, batch->module);
	return first < batch->sites.count ? attach_batch(batch, first, member) : NULL;
}

/* A learned batch waits until the process asks for it, which most children never do. */
static struct error *attach_if_due(struct batch *batch, struct set_member *member)
{
	const bool is_due =
		!batch->is_learned && (batch->is_by_path || module_list_has(&member->modules, batch->module));
	return is_due ? attach_rest(batch, member) : NULL;
}

bool sites_attach_learned(struct batch *batch, size_t site, pid_t pid)
{
	struct set_member *member =
		process_set_member(batch->set, batch->set->pid == EVERY_PROCESS ? EVERY_PROCESS : pid);
	if (!member)
		return false;
	struct error *error = attach_rest(batch, member);
	const bool is_live = !error && !batch->sites.items[site].is_refused;
	notice_error(batch->hook->context->host->notices, error);
	return is_live;
}

void sites_attach_to_changed(struct provider_context *context)
{
	struct user_state *state = context->state;
	VEC_FOR (batch, &state->batches) {
		VEC_FOR (member, &(*batch)->set->members) {
			if ((*member)->has_changed)
				notice_error(context->host->notices, attach_if_due(*batch, *member));
		}
		notice_error(context->host->notices, take_refusals((*batch)->hook));
	}
	VEC_FOR (set, &state->sets.list) {
		VEC_FOR (member, &(*set)->members)
			(*member)->has_changed = false;
	}
}

bool sites_are_in(const struct user_state *state, const struct process_set *set, const struct module *module,
		  bool counts_paths)
{
	VEC_FOR (batch, &state->batches) {
		if ((*batch)->set == set && (*batch)->module == module && !(*batch)->is_learned &&
		    (counts_paths || !(*batch)->is_by_path))
			return true;
	}
	return false;
}

/* Adds the probes that have not been named before. */
static void add_moved_probes(struct batch *batch, const struct held *move, struct table *probes)
{
	if (batch->module->identity.inode != move->inode ||
	    (process_set_is_one_process(batch->set) && batch->set->pid != move->pid))
		return;
	VEC_FOR (site, &batch->sites) {
		uint64_t offset;
		if (site->is_refused || site->is_moved ||
		    !elf_address_to_offset(batch->module->elf, site->address, &offset) ||
		    offset - move->offset >= move->size)
			continue;
		site->is_moved = true;
		table_put(probes, describe(batch->hook->context->host->arena, site->probe), NULL);
	}
}

void sites_report_move(struct provider_context *context, const struct held *move)
{
	struct user_state *state = context->state;
	AUTO(table_deinit) struct table probes = { 0 };
	VEC_FOR (batch, &state->batches)
		add_moved_probes(*batch, move, &probes);
	const size_t count = probes.entries.count;
	if (!count)
		return;
	struct error *error = error_new("firings are missing from now on: pid %d has moved code out of its file, as is "
					"done for huge pages, and uprobes work only in files",
					move->pid);
	for (size_t i = 0; i < MIN(count, REFUSALS_SHOWN); i++)
		error = error_hint(error, "  %s can no longer fire", (const char *)probes.entries.items[i].key);
	if (count > REFUSALS_SHOWN)
		error = error_hint(error, "  and %zu more", count - REFUSALS_SHOWN);
	notice_error(context->host->notices, error_hint(error, "To trace this code, turn the program's moving off."));
}

static void refuse_unreadable_arguments(struct hook *hook, struct site *site)
{
	for (size_t i = 0; site->unreadable && i < FIRING_ARGS; i++) {
		if (!site->unreadable[i] || !(hook->sites.items[site->index].arguments_used >> i & 1))
			continue;
		site->is_refused = true;
		sites_refuse(
			hook, site->probe,
			arena_printf(hook->context->host->arena, "cannot read arg%zu, %s", i, site->unreadable[i]));
	}
}

/* The opposite of the order in which sites at one address are to fire. */
static int compare_sites(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	return COMPARE(b->kind, a->kind) ?: COMPARE(b->index, a->index);
}

static struct error *attach(struct provider_context *context, struct hook *hook, int program)
{
	struct user_state *state = context->state;
	struct hook_data *data = hook->data;
	data->program = program;
	hit_costs_measure(&state->costs, hook, program, data->hit_kinds);
	VEC_FOR (batch, &data->batches) {
		VEC_PUSH(&state->batches, *batch);
		VEC_SORT(&(*batch)->sites, compare_sites);
		VEC_FOR (site, &(*batch)->sites)
			refuse_unreadable_arguments(hook, site);
		VEC_FOR (member, &(*batch)->set->members)
			TRY(attach_if_due(*batch, *member));
	}
	struct error *refusals = take_refusals(hook);
	if (!data->attached_count && !state->has_refreshed)
		return refusals;
	notice_error(context->host->notices, refusals);
	return NULL;
}

static struct error *get_loop_map(struct user_state *state, struct link_value *out)
{
	if (!state->loop_map) {
		int map = bpf_map_create(BPF_MAP_TYPE_HASH, "user_loops", sizeof(struct call_key), sizeof(uint32_t),
					 LOOP_MAP_ENTRIES, NULL);
		if (map < 0)
			return error_errno(-map, "cannot create a BPF map");
		state->loop_map = map;
	}
	*out = link_map(state->loop_map);
	return NULL;
}

static struct error *resolve(struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out)
{
	if (text_equal(name, "user_loops"))
		return get_loop_map(context->state, out);
	if (text_equal(name, "user_site_kinds"))
		*out = link_constant(((struct hook_data *)hook->data)->kinds);
	else if (text_equal(name, "user_restated_args"))
		*out = link_constant(((struct hook_data *)hook->data)->restated);
	else if (text_equal(name, "user_tail_call_sites"))
		*out = link_constant(((struct hook_data *)hook->data)->kinds & ~PLAIN_SITES);
	else if (text_equal(name, "user_tracer_pid"))
		*out = link_constant(getpid());
	struct user_state *state = context->state;
	TRY(async_resolve(state->async, hook, name, out));
	TRY(hit_costs_resolve(&state->costs, context, name, out));
	return landings_resolve(&state->landings, name, out);
}

#define UPROBE_HOOK                                                                                                    \
	.entry = "user_probe", .program_type = BPF_PROG_TYPE_KPROBE, .sleepable = true, .fires_in_loop = true,         \
	.site_data_size = sizeof(struct user_site), .attach = attach, .resolve = resolve

struct hook *sites_hook(struct provider_context *context, struct hook_list *hooks)
{
	static const struct hook_type with_links = { UPROBE_HOOK, .attach_type = ATTACH_UPROBE_MULTI };
	static const struct hook_type with_events = { UPROBE_HOOK };
	struct hook *hook = hook_get(context, hooks, user_has_multi_links(context) ? &with_links : &with_events, "");
	if (!hook->data)
		hook->data = ARENA_NEW(context->host->arena, struct hook_data);
	return hook;
}

void sites_deinit(struct user_state *state)
{
	if (state->loop_map)
		close(state->loop_map);
	vec_deinit(&state->batches);
}
