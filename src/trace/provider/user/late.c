#include "trace/provider/user/late.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>

#include "base/text.h"
#include "d/option/options.h"
#include "system/kernel/obstacle.h"
#include "system/kernel/uprobe.h"
#include "trace/provider/user/sites.h"
#include "trace/provider/user/traps.h"

#define KIND(kind) (1U << (kind))
#define GUARD_KINDS (KIND(HOLD_MMAP) | KIND(HOLD_MREMAP) | KIND(HOLD_THREAD_EXEC))

static bool has_mapped(const struct process_set *set, const char *name)
{
	uint64_t bias;
	VEC_FOR (module, &set->modules) {
		if (module_matches(*module, name) && process_sets_find_bias(set->all, set->pid, *module, &bias))
			return true;
	}
	return false;
}

void late_note_description(struct late_code *late, const struct process_set *set, const struct probe_pattern *pattern)
{
	struct provider_host *host = set->all->host;
	const bool is_held = set->pid == EVERY_PROCESS ? host->launched.count > 0 : process_set_is_launched(set);
	if (!process_set_is_launched(set) && !set->all->watch)
		ARENA_PUSH(host->arena, &late->unheld,
			   { .set = set,
			     .pattern = { .provider = arena_strdup(host->arena, pattern->provider),
					  .module = arena_strdup(host->arena, pattern->module),
					  .function = arena_strdup(host->arena, pattern->function) } });
	if (!is_held)
		return;
	const char *module_glob = pattern->module;
	late->can_match = true;
	late->awaits_library = late->awaits_library || set->pid == EVERY_PROCESS || !*module_glob ||
			       strpbrk(module_glob, "*?[!") || !has_mapped(set, module_glob);
}

static struct trap_list *traps_of(struct late_code *late, struct module *module, enum trap_group group)
{
	struct arena *arena = late->sets->host->arena;
	struct table_entry *entry = table_insert(&late->traps[group], &module, sizeof(module), NULL);
	if (!entry->pointer) {
		entry->pointer = ARENA_NEW(arena, struct trap_list);
		traps_find(module, group, arena, entry->pointer);
	}
	return entry->pointer;
}

/* Every process would refuse it, so it is not tried or reported again. */
static void refuse_trap(struct late_code *late, struct module *module, enum trap_group group,
			const struct uprobe_site *site)
{
	const union hold_cookie cookie = { .word = site->cookie };
	VEC_FOR (trap, traps_of(late, module, group))
		trap->is_refused |= trap->offset == site->offset;
	const char *loss = "firings may be missing in processes and programs that start later";
	if (cookie.kind == HOLD_LOAD)
		loss = "firings may be missing in libraries that are loaded later";
	else if (hold_is_move(cookie.kind))
		loss = "probes are not safe in programs that move their code";
	notice(late->sets->host->notices, NOTICE_WARNING,
	       "%s: the kernel refused the probe that waits for them, at offset 0x%" PRIx64 " of %s: %s", loss,
	       site->offset, module->name, strerror(site->refusal));
}

static struct error *set_traps(struct late_code *late, struct set_member *member, struct module *module,
			       enum trap_group group, struct int_list *links)
{
	AUTO_VEC VEC(struct uprobe_site) sites = { 0 };
	VEC_FOR (trap, traps_of(late, module, group)) {
		const union hold_cookie cookie = { .pid = member->pid, .kind = trap->kind, .serial = member->serial };
		if ((late->kinds | GUARD_KINDS) & KIND(trap->kind) && !trap->is_refused)
			VEC_PUSH(&sites, { .offset = trap->offset, .cookie = cookie.word });
	}
	const struct uprobe_request request = {
		.program = late->program,
		.is_multi = late->hook->type->attach_type == ATTACH_UPROBE_MULTI,
		.file = module->elf->fd,
		.pid = member->pid,
		.sites = sites.items,
		.count = sites.count,
	};
	struct error *error = uprobes_attach(&request, links);
	VEC_FOR (site, &sites) {
		if (site->refusal)
			refuse_trap(late, module, group, site);
	}
	if (error && error->code == ESRCH)
		error_free(TAKE(error));
	if (group == TRAPS_FOR_MOVES)
		return error_wrap(error, "probes are not safe if process %d moves its code", member->pid);
	return error_wrap(error, "probes in what process %d loads or starts may be late", member->pid);
}

static bool needs_traps(const struct late_code *late, const struct process_set *set, struct set_member *member,
			enum trap_group group)
{
	const bool has_late_traps = late->kinds && process_set_is_launched(set);
	if (group == TRAPS_FOR_LATE_CODE)
		return has_late_traps;
	if (member->pid == EVERY_PROCESS || !member->attached.count ||
	    (group == TRAPS_FOR_THREAD_EXECS && has_late_traps && late->kinds & KIND(HOLD_EXEC)))
		return false;
	while (!member->traps[group].is_needed && member->traps[group].judged_count < member->modules.count)
		member->traps[group].is_needed =
			traps_are_needed(member->modules.items[member->traps[group].judged_count++], group);
	return member->traps[group].is_needed;
}

static void set_missing_traps(struct late_code *late, const struct process_set *set, struct set_member *member,
			      enum trap_group group)
{
	size_t *count = &member->traps[group].trapped_count;
	const bool is_guard = group != TRAPS_FOR_LATE_CODE;
	if (!is_guard && !*count)
		member->serial = ++late->serial;
	AUTO_VEC struct int_list links = { 0 };
	for (; *count < member->modules.count; ++*count)
		notice_error(late->sets->host->notices, set_traps(late, member, member->modules.items[*count], group,
								  is_guard ? &links : &member->links));
	process_set_keep_links(set, member, late->hook, &links);
}

static void update_traps(struct late_code *late)
{
	VEC_FOR (set, &late->sets->list) {
		VEC_FOR (member, &(*set)->members) {
			for (enum trap_group group = 0; group < TRAP_GROUPS; group++) {
				if (needs_traps(late, *set, *member, group))
					set_missing_traps(late, *set, *member, group);
			}
		}
	}
	/* With no word of an exec, the loader's trap is all that shows a new program. */
	bool needs_loads = late->awaits_library || late->kinds & KIND(HOLD_FORK) || !(late->kinds & KIND(HOLD_EXEC));
	holder_want(late->holder, GUARD_KINDS | (late->kinds & ~(needs_loads ? 0 : KIND(HOLD_LOAD))));
}

static struct late_code *late_of(struct provider_context *context)
{
	return &((struct user_state *)context->state)->late;
}

static struct error *attach(struct provider_context *context, UNUSED struct hook *hook, int program)
{
	late_of(context)->program = program;
	update_traps(late_of(context));
	return NULL;
}

static struct error *resolve(struct provider_context *context, UNUSED struct hook *hook, const char *name,
			     struct link_value *out)
{
	holder_resolve(late_of(context)->holder, name, out);
	return NULL;
}

#define TRAP_HOOK                                                                                                      \
	.entry = "hold_thread", .program_type = BPF_PROG_TYPE_KPROBE, .sleepable = true, .attach = attach,             \
	.resolve = resolve

static uint32_t kinds_to_trap(bool follows_children)
{
	uint32_t kinds = KIND(HOLD_LOAD);
	if (follows_children)
		kinds |= KIND(HOLD_FORK) | KIND(HOLD_CLONE) | KIND(HOLD_CLONE3);
	/* Under a tracer that lacks this, an exec would deny a setuid program its privilege. */
	if (has_capability(CAP_SYS_PTRACE))
		kinds |= KIND(HOLD_EXEC) | (follows_children ? KIND(HOLD_SPAWN) : 0);
	return kinds;
}

/* Under -Z, the probes and the modules may be yet to come. */
static bool may_need_guard(const struct late_code *late, const struct process_sets *sets)
{
	const struct d_options *options = sets->host->options;
	VEC_FOR (set, &sets->list) {
		if ((*set)->pid != EVERY_PROCESS && (options->lang.zdefs || options->followchildren))
			return true;
		VEC_FOR (member, &(*set)->members) {
			if (needs_traps(late, *set, *member, TRAPS_FOR_MOVES) ||
			    needs_traps(late, *set, *member, TRAPS_FOR_THREAD_EXECS))
				return true;
		}
	}
	return false;
}

struct error *late_start(struct late_code *late, struct provider_context *context, struct process_sets *sets,
			 struct provider_watch *out)
{
	static const struct hook_type with_links = { TRAP_HOOK, .attach_type = ATTACH_UPROBE_MULTI };
	static const struct hook_type with_events = { TRAP_HOOK };
	const struct provider_host *host = context->host;
	if (host->launched.count && host->options->lang.zdefs && (late->can_match || host->options->followchildren)) {
		late->kinds = kinds_to_trap(host->options->followchildren);
		VEC_FOR (pid, &host->launched)
			TRY(process_set_read(process_sets_get(sets, *pid)));
	}
	if (!late->kinds && !may_need_guard(late, sets))
		return NULL;
	TRY(holder_new(&late->holder));
	late->sets = sets;
	late->hook = hook_get(context, &out->hooks, user_has_multi_links(context) ? &with_links : &with_events, "");
	VEC_PUSH(&out->fds, holder_fd(late->holder));
	return NULL;
}

static void note_held(struct late_code *late, const struct held *held)
{
	if (held->event == HELD_MOVED)
		sites_report_move(late->hook->context, held);
	if (held->event == HELD_UNREPAIRED)
		notice(late->sets->host->notices, NOTICE_WARNING,
		       "pid %d will get SIGTRAP at a probe in the code that it has moved: cannot write to the copy: %s",
		       held->pid, strerror(held->refusal));
	VEC_FOR (set, &late->sets->list) {
		struct set_member *member = process_set_member(*set, held->pid);
		if (member && held->event == HELD_FORKED)
			member->is_unannounced = false;
		/*
		 * The kernel places a process's uprobes by way of its first thread. An old link of several sites would
		 * fire again once the new one has put the breakpoints back.
		 */
		if (member && held->has_new_leader)
			process_set_drop_links(*set, member, user_has_multi_links(late->hook->context));
	}
}

bool late_refresh(struct late_code *late, struct process_sets *sets)
{
	/* In this order, so that the records tell of all that the held threads have done. */
	AUTO_VEC struct held_list threads = { 0 };
	if (late->holder)
		holder_take(late->holder, &threads);
	bool has_changed = process_sets_refresh(sets);
	VEC_FOR (held, &threads) {
		note_held(late, held);
		has_changed |= held->event == HELD_EXECED && late->kinds && !late->awaits_library;
	}
	late->awaits_library &= !has_changed;
	return has_changed;
}

void late_release(struct late_code *late)
{
	if (!late->holder)
		return;
	update_traps(late);
	holder_release(late->holder);
}

static uint64_t count_unannounced(const struct process_sets *sets)
{
	uint64_t count = 0;
	VEC_FOR (set, &sets->list) {
		if (!process_set_is_launched(*set))
			continue;
		count += (*set)->ended_unannounced_count;
		VEC_FOR (member, &(*set)->members)
			count += (*member)->is_unannounced;
	}
	return count;
}

static bool would_match(const struct probe_pattern *pattern, struct module *module)
{
	if (!module_matches(module, pattern->module))
		return false;
	if (text_equal(pattern->provider, "pid")) {
		AUTO_VEC struct function_matches functions = { 0 };
		module_match_functions(module, pattern->function, &functions);
		return functions.count;
	}
	VEC_FOR (note, module_notes(module)) {
		if (pattern_field_matches(pattern->provider, note->provider))
			return true;
	}
	return false;
}

/* What came just before the end has not been matched, and never will be. */
static const struct module *find_probed(const struct user_state *state, const struct process_set *set,
					const struct module_list *modules, bool counts_paths)
{
	const struct module_list unmatched = { .items = set->modules.items + set->first_new,
					       .count = set->modules.count - set->first_new };
	VEC_FOR (module, modules) {
		if (sites_are_in(state, set, *module, counts_paths))
			return *module;
		VEC_FOR (described, &state->late.unheld) {
			if (described->set == set && module_list_has(&unmatched, *module) &&
			    would_match(&described->pattern, *module))
				return *module;
		}
	}
	return NULL;
}

/* The set of every process has the modules of the launched programs too, and those were held. */
static void list_unheld(const struct late_code *late, const struct process_set *set, struct module_list *out)
{
	VEC_FOR (module, &set->later_modules) {
		bool was_held = false;
		VEC_FOR (other, &set->all->list)
			was_held |= set->pid == EVERY_PROCESS && late->kinds && process_set_is_launched(*other) &&
				    module_list_has(&(*other)->modules, *module);
		if (!was_held)
			VEC_PUSH(out, *module);
	}
}

void late_report_unheld(struct user_state *state)
{
	struct process_sets *sets = &state->sets;
	if (!sets->watch)
		return;
	process_sets_refresh(sets);
	VEC_FOR (set, &sets->list) {
		if (process_set_is_launched(*set))
			continue;
		if (find_probed(state, *set, &(*set)->newcomers_modules, true))
			notice(sets->host->notices, NOTICE_WARNING,
			       "new children of pid %d ran before their probes were live; to see their first moments, "
			       "start the program with dowse",
			       (*set)->pid);
		AUTO_VEC struct module_list unheld = { 0 };
		list_unheld(&state->late, *set, &unheld);
		const struct module *module = find_probed(state, *set, &unheld, false);
		if (module)
			notice(sets->host->notices, NOTICE_WARNING,
			       "%s was loaded before its probes were live; to see its first moments, name it by its "
			       "path, or start the program with dowse",
			       module->name);
	}
}

void late_finish(struct late_code *late)
{
	if (!late->holder)
		return;
	AUTO_VEC struct held_list threads = { 0 };
	holder_take(late->holder, &threads);
	VEC_FOR (held, &threads)
		note_held(late, held);
	struct notices *notices = late->sets->host->notices;
	uint64_t missed = holder_missed_count(late->holder), unfollowed = holder_unfollowed_count(late->holder);
	uint64_t children = late->kinds ? count_unannounced(late->sets) : 0;
	if (holder_unfollowed_exec_count(late->holder))
		notice(notices, NOTICE_WARNING,
		       "firings may be missing: probes end when a thread other than the first execs, and dowse could "
		       "not "
		       "ptrace it to renew them");
	holder_free(TAKE(late->holder));
	for (size_t i = 0; i < TRAP_GROUPS; i++)
		table_deinit(&late->traps[i]);
	if (unfollowed)
		notice(notices, NOTICE_WARNING,
		       "firings may be missing: the program may have moved its code, and dowse could not ptrace it to "
		       "see");
	if (missed)
		notice(notices, NOTICE_WARNING,
		       "firings may be missing: the program loaded code or forked %" PRIu64
		       " time%s while dowse was stopped or stuck",
		       missed, plural(missed));
	if (children)
		notice(notices, NOTICE_WARNING,
		       "firings may be missing: %" PRIu64 " child process%s ran before %s probes were live", children,
		       children == 1 ? "" : "es", children == 1 ? "its" : "their");
}
