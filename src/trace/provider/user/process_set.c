#include "trace/provider/user/process_set.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "d/option/options.h"
#include "system/process/proc.h"
#include "trace/provider/user/watch.h"

void process_sets_init(struct process_sets *sets, struct provider_host *host)
{
	*sets = (struct process_sets){
		.host = host,
		.modules = { .symbolizer = host->symbolizer, .files = host->files },
		.spaces = spaces_new(NULL),
		.closer = closer_new(),
	};
	spaces_share_files(sets->spaces, host->files);
	spaces_keep_files_open(sets->spaces);
}

static void member_free(struct process_sets *sets, struct set_member *member)
{
	VEC_FOR (link, &member->links)
		closer_add(sets->closer, *link);
	vec_deinit(&member->links);
	vec_deinit(&member->lent_links);
	vec_deinit(&member->attached);
	vec_deinit(&member->modules);
	free(member);
}

void process_sets_deinit(struct process_sets *sets)
{
	VEC_FOR (set, &sets->list) {
		VEC_FOR (member, &(*set)->members)
			member_free(sets, *member);
		vec_deinit(&(*set)->members);
		vec_deinit(&(*set)->modules);
		vec_deinit(&(*set)->newcomers_modules);
		vec_deinit(&(*set)->later_modules);
		free(*set);
	}
	vec_deinit(&sets->list);
	watch_free(sets->watch);
	closer_finish(sets->closer, sets->host->notices);
	spaces_free(sets->spaces);
	modules_deinit(&sets->modules);
}

static struct set_member **find_member(const struct process_set *set, pid_t pid)
{
	VEC_FOR (member, &set->members) {
		if ((*member)->pid == pid)
			return member;
	}
	return NULL;
}

struct set_member *process_set_member(const struct process_set *set, pid_t pid)
{
	struct set_member **found = find_member(set, pid);
	return found ? *found : NULL;
}

static struct set_member *get_member(struct process_set *set, pid_t pid)
{
	struct set_member *member = process_set_member(set, pid);
	if (member)
		return member;
	member = NEW(struct set_member);
	*member = (struct set_member){ .pid = pid, .is_newcomer = set->has_been_read, .has_changed = true };
	return *VEC_PUSH(&set->members, member);
}

struct process_set *process_sets_get(struct process_sets *sets, pid_t pid)
{
	VEC_FOR (set, &sets->list) {
		if ((*set)->pid == pid)
			return *set;
	}
	struct process_set *set = NEW(struct process_set);
	*set = (struct process_set){ .all = sets, .pid = pid };
	get_member(set, pid);
	return *VEC_PUSH(&sets->list, set);
}

static bool follows_children(const struct process_set *set)
{
	return set->pid != EVERY_PROCESS && set->all->host->options->followchildren;
}

bool process_set_is_launched(const struct process_set *set)
{
	VEC_FOR (pid, &set->all->host->launched) {
		if (*pid == set->pid)
			return true;
	}
	return false;
}

bool process_set_is_one_process(const struct process_set *set)
{
	return set->pid != EVERY_PROCESS && !follows_children(set);
}

void process_set_keep_links(const struct process_set *set, struct set_member *member, struct hook *hook,
			    const struct int_list *links)
{
	VEC_FOR (link, links) {
		if (member->pid == set->pid) {
			hook_keep(hook, *link);
			VEC_PUSH(&member->lent_links, { .hook = hook, .fd = *link });
		} else {
			VEC_PUSH(&member->links, *link);
		}
	}
}

void process_set_drop_links(const struct process_set *set, struct set_member *member, bool waits)
{
	struct closer *closer = waits ? closer_new() : set->all->closer;
	VEC_FOR (link, &member->links)
		closer_add(closer, *link);
	VEC_FOR (lent, &member->lent_links) {
		if (hook_take_back(lent->hook, lent->fd))
			closer_add(closer, lent->fd);
	}
	if (waits)
		closer_finish(closer, set->all->host->notices);
	member->links.count = member->lent_links.count = member->attached.count = 0;
	for (size_t i = 0; i < TRAP_GROUPS; i++)
		member->traps[i].trapped_count = 0;
	member->has_changed = true;
}

static struct module *module_of(struct process_sets *sets, const struct image *image)
{
	struct module *module = NULL;
	if (image && image->elf)
		error_free(modules_get(&sets->modules, image->elf, &module));
	return module;
}

static bool has_notes(const struct image *image)
{
	return image && image->elf && elf_find_section(image->elf, ".note.stapsdt");
}

static void add_module(struct process_set *set, struct set_member *member, struct module *module)
{
	if (!module || module_list_has(&member->modules, module))
		return;
	VEC_PUSH(&member->modules, module);
	member->has_changed = true;
	if (!module_list_has(&set->modules, module))
		VEC_PUSH(&set->modules, module);
	struct module_list *arrivals = member->is_newcomer ? &set->newcomers_modules : &set->later_modules;
	if (set->has_been_read && !module_list_has(arrivals, module))
		VEC_PUSH(arrivals, module);
}

static void add_image(struct process_set *set, struct set_member *member, const struct image *image)
{
	if (set->pid != EVERY_PROCESS || has_notes(image))
		add_module(set, member, module_of(set->all, image));
}

static const struct mapping_list *current_mappings(struct process_sets *sets, pid_t pid)
{
	static const struct mapping_list none = { 0 };
	const struct space *space = spaces_find(sets->spaces, pid, SPACES_NOW);
	return space ? space_mappings(space) : &none;
}

static struct error *read_process(struct process_set *set, pid_t pid)
{
	TRY(spaces_read(set->all->spaces, pid));
	struct set_member *member = get_member(set, set->pid == EVERY_PROCESS ? EVERY_PROCESS : pid);
	VEC_FOR (mapping, current_mappings(set->all, pid))
		add_image(set, member, mapping->image);
	return NULL;
}

/* Each is watched before it is read, and before its children are listed, so that no change falls in between. */
static void read_family(struct process_set *set, pid_t pid)
{
	watch_add(set->all->watch, pid);
	error_free(read_process(set, pid));
	AUTO_VEC struct int_list children = { 0 };
	if (follows_children(set))
		list_children(pid, &children);
	VEC_FOR (child, &children) {
		if (*child != getpid())
			read_family(set, *child);
	}
}

/* Processes that have gone, or that are another user's, are passed over. */
static void read_members(struct process_set *set)
{
	AUTO_VEC struct int_list pids = { 0 };
	if (set->pid == EVERY_PROCESS)
		list_processes(&pids);
	else if (find_member(set, set->pid))
		VEC_PUSH(&pids, set->pid);
	VEC_FOR (pid, &pids) {
		if (*pid != getpid())
			read_family(set, *pid);
	}
}

struct error *process_set_read(struct process_set *set)
{
	if (set->has_been_read)
		return NULL;
	if (set->pid == getpid())
		return error_new("process %d is dowse itself, which cannot be probed", set->pid);
	if (set->pid != EVERY_PROCESS && kill(set->pid, 0) < 0 && errno == ESRCH)
		return error_new("there is no process %d", set->pid);
	if (set->pid != EVERY_PROCESS) {
		TRY(read_process(set, set->pid));
		if (!is_live_thread(set->pid, set->pid) && has_live_thread(set->pid))
			notice(set->all->host->notices, NOTICE_WARNING,
			       "probes in process %d will not fire: the kernel needs its first thread, which has "
			       "exited",
			       set->pid);
	}
	if (!process_set_is_one_process(set))
		read_members(set);
	set->has_been_read = true;
	return NULL;
}

static bool is_watched(const struct process_set *set)
{
	return set->has_been_read && (!process_set_is_one_process(set) || set->all->host->options->lang.zdefs);
}

struct error *process_sets_watch(struct process_sets *sets, int *fd)
{
	bool is_needed = false, is_for_every_process = false;
	VEC_FOR (set, &sets->list) {
		is_needed |= is_watched(*set);
		is_for_every_process |= is_watched(*set) && (*set)->pid == EVERY_PROCESS;
	}
	if (is_needed)
		TRY(watch_new(is_for_every_process, sets->host->notices, &sets->watch));
	*fd = is_needed ? watch_fd(sets->watch) : -1;

	/* Modules that have come since the descriptions were matched wait for the first refresh. */
	VEC_FOR (set, &sets->list) {
		(*set)->first_new = (*set)->matched_count = (*set)->modules.count;
		if (is_watched(*set))
			read_members(*set);
	}
	return NULL;
}

static void take_mapping(struct process_set *set, struct set_member *member, const struct perf_record *record)
{
	struct reader body = record->body;
	struct space *space = spaces_find(set->all->spaces, record->pid, record->time);
	uint64_t address;
	struct mapping mapping;
	if (space && reader_skip(&body, 2 * sizeof(uint32_t)) && read_u64(&body, &address) &&
	    space_mapping(space, address, record->time, &mapping))
		add_image(set, member, mapping.image);
}

static void take_task(struct process_set *set, struct set_member **member, const struct perf_record *record)
{
	pid_t pid = record_process(record);
	if (set->pid == EVERY_PROCESS)
		return;
	if (record->type == PERF_RECORD_EXIT) {
		/* A process outlives its first thread if that calls pthread_exit(), or if another one execs. */
		(*member)->has_lost_first_thread |= pid != 0;
		if (!(*member)->has_lost_first_thread || has_live_thread((*member)->pid))
			return;
		set->ended_unannounced_count += (*member)->is_unannounced;
		member_free(set->all, *member);
		*member = set->members.items[--set->members.count];
	} else if (pid && follows_children(set)) {
		const struct set_member *parent = *member;
		struct set_member *child = get_member(set, pid);
		child->is_unannounced = true;
		VEC_FOR (module, &parent->modules)
			add_module(set, child, *module);
	}
}

static void take_record(void *context, const struct perf_record *record)
{
	struct process_sets *sets = context;
	bool is_applied = false;
	VEC_FOR (set, &sets->list) {
		struct set_member **member =
			find_member(*set, (*set)->pid == EVERY_PROCESS ? EVERY_PROCESS : record->pid);
		if (!member || !is_watched(*set))
			continue;
		if (!is_applied)
			spaces_apply(sets->spaces, record);
		is_applied = true;
		if (record->type == PERF_RECORD_MMAP2)
			take_mapping(*set, *member, record);
		else
			take_task(*set, member, record);
	}
}

bool process_sets_refresh(struct process_sets *sets)
{
	if (!sets->watch)
		return false;
	uint64_t start = monotonic_ns();
	bool is_complete = watch_drain(sets->watch, take_record, sets);
	spaces_forget_before(sets->spaces, start);

	bool has_new = false;
	VEC_FOR (set, &sets->list) {
		if (!is_complete && is_watched(*set))
			read_members(*set);
		(*set)->first_new = (*set)->matched_count;
		(*set)->matched_count = (*set)->modules.count;
		has_new |= (*set)->first_new < (*set)->modules.count;
	}
	return has_new;
}

static const struct mapping *find_mapping(struct process_sets *sets, pid_t pid, const struct module *module)
{
	const struct mapping *newest = NULL;
	VEC_FOR (mapping, current_mappings(sets, pid)) {
		const struct elf_file *elf = mapping->image ? mapping->image->elf : NULL;
		if (elf && module_is_file(module, elf))
			newest = mapping;
	}
	return newest;
}

bool process_sets_find_bias(struct process_sets *sets, pid_t pid, const struct module *module, uint64_t *bias)
{
	const struct mapping *mapping = find_mapping(sets, pid, module);
	if (!mapping)
		return false;
	/* The mapping starts at a page, which can be before its segment does. */
	VEC_FOR (segment, &module->elf->segments) {
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    mapping->offset < segment->offset + segment->file_size) {
			*bias = mapping->start - mapping->offset + segment->offset - segment->address;
			return true;
		}
	}
	return false;
}

bool process_sets_find_code(struct process_sets *sets, pid_t pid, uint64_t address, struct module **module,
			    uint64_t *out)
{
	/* It fails if the process has gone. */
	error_free(spaces_read(sets->spaces, pid));
	struct space *space = spaces_find(sets->spaces, pid, SPACES_NOW);
	struct mapping mapping;
	return space && space_mapping(space, address, SPACES_NOW, &mapping) && mapping.origin == NOT_A_COPY &&
	       (*module = module_of(sets, mapping.image)) &&
	       elf_offset_to_address((*module)->elf, address - mapping.start + mapping.offset, out);
}

void process_sets_find_moved(struct process_sets *sets, pid_t pid, const struct module *module,
			     struct mapping_list *out)
{
	VEC_FOR (mapping, current_mappings(sets, pid)) {
		if (mapping->image && mapping->image->elf && (out->count || mapping->origin != NOT_A_COPY) &&
		    module_is_file(module, mapping->image->elf))
			VEC_PUSH(out, *mapping);
	}
}

void process_sets_find_users(struct process_sets *sets, const struct module *module, struct int_list *out)
{
	AUTO_VEC struct int_list pids = { 0 };
	list_processes(&pids);
	VEC_FOR (pid, &pids) {
		if (*pid != getpid() && find_mapping(sets, *pid, module))
			VEC_PUSH(out, *pid);
	}
}
