/* Loading, attaching and detaching the programs of a session. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/helper_thread.h"
#include "base/text.h"
#include "bpfgen/link.h"
#include "stack/stacks.h"
#include "system/kernel/closer.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/privilege.h"
#include "system/kernel/tracepoint.h"
#include "trace/provider/dtrace.h"
#include "trace/session/sites.h"

/* The inode number that the kernel reserves for the first pid namespace. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

enum { LOADED_TOGETHER = 8 };

static struct error *run_once(int program, uint64_t argument, uint32_t *result)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
	if (bpf_prog_test_run_opts(program, &options))
		return error_errno(errno, "failed to run a BPF program");
	*result = options.retval;
	return NULL;
}

/* How many pid namespaces deep dowse is. Only BPF can tell: /proc shows the depth below its own namespace. */
static struct error *resolve_pid_level(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct session *session = CONTAINER_OF(resolver, struct session, pid_level_resolver);
	if (!text_equal(name, "pid_level"))
		return NULL;
	struct stat own;
	if (!session->knows_pid_level && (stat("/proc/self/ns/pid", &own) || own.st_ino != FIRST_PID_NAMESPACE)) {
		struct link_resolver *resolvers[] = { &session->maps.resolver, &session->btf.resolver, NULL };
		struct program_spec spec = { "learn_pid_namespace", BPF_PROG_TYPE_RAW_TRACEPOINT,
					     .resolvers = resolvers };
		AUTO_CLOSE int program = -1;
		TRY(program_load(session->runtime, &spec, &program));
		TRY(run_once(program, 0, &session->pid_level));
	}
	session->knows_pid_level = true;
	*out = link_constant(session->pid_level);
	return NULL;
}

/* What is left when every clause is within its own limits: together they can still be too much for one program. */
static struct error *explain_refusal(const struct session *session, const struct site_table *table, struct error *error)
{
	if (!error || (error->code != E2BIG && error->code != EFAULT && error->code != ERANGE) || !table->clauses.count)
		return privilege_explain(error);
	uint32_t largest = table->clauses.items[0];
	const struct compiled_clause *clauses = session->compiled.clauses.items;
	VEC_FOR (id, &table->clauses) {
		if (clauses[*id].code.body.code.count > clauses[largest].code.body.code.count)
			largest = *id;
	}
	struct error *explained =
		lang_error(session->lang, session->program->clauses.items[largest]->span, "D_CLAUSE_SIZE",
			   "the clauses of this probe are together more than the kernel can verify, "
			   "and this is the largest");
	explained = error_hint(explained, "%s", error->message);
	error_free(error);
	return explained;
}

/* A hook on its way into the kernel. */
struct loading {
	struct hook *hook;
	struct site_table table;
	struct assembly assembly;
	struct program_spec spec;
	struct linked_program image;
	pthread_t thread;
	bool has_thread;
	struct error *refusal;
	int program;
};

static struct error *link_hook(struct session *session, struct loading *loading)
{
	struct hook *hook = loading->hook;
	struct site_table *table = &loading->table;
	TRY(site_table_init(table, session, hook));
	assemble(&session->compiled, &table->clauses, &table->error_clauses, hook->type->fires_in_loop,
		 &loading->assembly);

	loading->spec = (struct program_spec){
		.entry = hook->type->entry,
		.type = hook->type->program_type,
		.attach_type = hook->type->attach_type,
		.attach_btf_id = hook->attach_btf_id,
		.sleepable = hook->type->sleepable,
		.functions = loading->assembly.functions.items,
		.function_count = loading->assembly.functions.count,
	};
	struct link_resolver *resolvers[] = {
		&session->maps.resolver,	  &table->resolver,
		&session->pid_level_resolver,	  &session->btf.resolver,
		stacks_resolver(session->stacks), NULL,
	};
	struct program_spec spec = loading->spec;
	spec.resolvers = resolvers;
	return privilege_explain(program_link(session->runtime, &spec, &loading->image));
}

static void *load_linked(void *argument)
{
	struct loading *loading = argument;
	loading->refusal = linked_program_load(&loading->spec, &loading->image, &loading->program);
	return NULL;
}

static struct error *keep_loaded(struct session *session, struct loading *loading)
{
	if (loading->has_thread)
		pthread_join(loading->thread, NULL);
	loading->has_thread = false;
	TRY(explain_refusal(session, &loading->table, TAKE(loading->refusal)));
	ARENA_PUSH(&session->arena, &session->hooks, { .hook = loading->hook, .program = take_fd(&loading->program) });
	return follow_processes(session, loading->hook);
}

static void loading_deinit(struct loading *loading)
{
	if (loading->has_thread)
		pthread_join(loading->thread, NULL);
	error_free(loading->refusal);
	close_at_scope_end(&loading->program);
	linked_program_deinit(&loading->image);
	assembly_deinit(&loading->assembly);
	site_table_deinit(&loading->table);
}

/* The verifier takes most of the time to start, and can work on several programs at once. */
static struct error *load_together(struct session *session, struct hook *const *hooks, size_t count)
{
	struct loading loadings[LOADED_TOGETHER];
	struct error *error = NULL;
	size_t started = 0;
	while (!error && started < count) {
		struct loading *loading = &loadings[started];
		*loading = (struct loading){ .hook = hooks[started++], .program = -1 };
		error = link_hook(session, loading);
		loading->has_thread =
			!error && started < count && !helper_thread_start(load_linked, loading, &loading->thread);
		if (!error && !loading->has_thread)
			load_linked(loading);
	}
	for (size_t i = 0; i < started; i++) {
		error = error ?: keep_loaded(session, &loadings[i]);
		loading_deinit(&loadings[i]);
	}
	return error;
}

static struct error *load_all(struct session *session, const struct hook_list *hooks)
{
	for (size_t i = 0; i < hooks->count; i += LOADED_TOGETHER)
		TRY(load_together(session, hooks->items + i, MIN(hooks->count - i, LOADED_TOGETHER)));
	return NULL;
}

static struct error *attach_clock_switch(UNUSED struct provider_context *context, struct hook *hook, int program)
{
	int link;
	TRY(tracepoint_attach("sched_switch", program, &link));
	hook_keep(hook, link);
	return NULL;
}

/* Keeps the clocks behind vtimestamp. */
static const struct hook_type clock_switch_hook = {
	.entry = "cpu_clock_switch",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.attach = attach_clock_switch,
};

static struct error *attach_thread_freed(UNUSED struct provider_context *context, struct hook *hook, int program)
{
	int link;
	TRY(tracepoint_attach("sched_process_free", program, &link));
	hook_keep(hook, link);
	return NULL;
}

/* Frees thread-local variables. */
static const struct hook_type thread_freed_hook = {
	.entry = "thread_freed",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.attach = attach_thread_freed,
};

static struct error *load_hooks(struct session *session)
{
	AUTO_VEC struct hook_list hooks = { 0 };
	if (!session->hooks.count && session->compiled.threads_own_entries && !session->maps.is_brief)
		TRY(dynamic_space_link_sweeper(session->maps.dynamic, session->runtime, &session->maps.resolver));
	needs_announce(session);
	for (; session->probes_hooked < session->probes.entries.count; session->probes_hooked++) {
		const struct enabled_probe *enabled = session->probes.entries.items[session->probes_hooked].pointer;
		const struct provider *provider = enabled->probe->owner;
		TRY(provider->enable(catalog_context(&session->catalog, provider), enabled->probe, &hooks));
	}

	bool had_clocks = maps_fd(&session->maps, "cpu_clocks") >= 0;
	TRY(load_all(session, &hooks));
	if (had_clocks || maps_fd(&session->maps, "cpu_clocks") < 0)
		return NULL;
	struct hook *clocks = hook_get(session->catalog.contexts.items, &hooks, &clock_switch_hook, "");
	return load_together(session, &clocks, 1);
}

static struct error *attach_hooks(struct session *session, size_t first, bool timers)
{
	for (size_t i = first; i < session->hooks.count; i++) {
		struct hook *hook = session->hooks.items[i].hook;
		if (hook->type->attach && hook->type->is_timer == timers)
			TRY(privilege_explain(
				hook->type->attach(hook->context, hook, session->hooks.items[i].program)));
	}
	return NULL;
}

struct error *hooks_start(struct session *session)
{
	size_t first = session->hooks.count;
	session->pid_level_resolver.resolve = resolve_pid_level;
	/* Without uprobe_multi each probe is a descriptor. Targets have been launched by now, and keep their own limit.
	 */
	raise_descriptor_limit();
	TRY(load_hooks(session));
	TRY(attach_hooks(session, first, false));
	return attach_hooks(session, first, true);
}

struct error *hooks_add(struct session *session, const struct hook_list *hooks)
{
	size_t first = session->hooks.count;
	TRY(load_all(session, hooks));
	return attach_hooks(session, first, false);
}

/* No value depends on it, since a new thread clears what a dead one has left in its place. */
struct error *hooks_free_threads_when_due(struct session *session)
{
	if (session->frees_threads || !session->compiled.has_thread_locals || session->maps.is_brief ||
	    !dynamic_space_needs_freeing(session->maps.dynamic))
		return NULL;
	session->frees_threads = true;
	AUTO_VEC struct hook_list hooks = { 0 };
	hook_get(session->catalog.contexts.items, &hooks, &thread_freed_hook, "");
	return hooks_add(session, &hooks);
}

struct error *hooks_fire(struct session *session, uint32_t id)
{
	uint32_t result;
	VEC_FOR (loaded, &session->hooks) {
		if (loaded->hook->type == &dtrace_hook)
			return run_once(loaded->program, id, &result);
	}
	return NULL;
}

uint64_t hooks_detach(struct session *session)
{
	uint64_t skipped = 0;
	VEC_FOR (loaded, &session->hooks) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);
		if (loaded->hook->type->detach) {
			uint64_t missed = loaded->hook->type->detach(loaded->hook);
			skipped += loaded->hook->type->is_timer && session->forgives_timers ? 0 : missed;
		} else if (loaded->hook->links.count && bpf_obj_get_info_by_fd(loaded->program, &info, &size) == 0) {
			skipped += info.recursion_misses;
		}
		VEC_FOR (link, &loaded->hook->links) {
			if (!session->closer)
				session->closer = closer_new();
			closer_add(session->closer, *link);
		}
		loaded->hook->links.count = 0;
	}
	return skipped;
}
