#include <bpf/libbpf.h>

#include "binary/symbol/kallsyms.h"
#include "bpfgen/disassemble.h"
#include "stack/file_cache.h"
#include "stack/stacks.h"
#include "system/kernel/closer.h"
#include "system/kernel/privilege.h"
#include "trace/session/state.h"

static void show_provider_notice(struct notices *notices, enum notice_kind kind, const char *message)
{
	struct session *session = CONTAINER_OF(notices, struct session, lost_probes.notices);
	if (kind == NOTICE_WARNING && !session->lost_probes.report_count++)
		session->lost_probes.first_report = arena_strdup(&session->arena, message);
	notice(session->notices, kind, "%s", message);
}

struct error *session_open(const struct session_config *config, struct session **out)
{
	if (!config->will_not_trace)
		TRY(privilege_check_tracing());
	libbpf_set_print(NULL);

	struct session *session = *out = NEW(struct session);
	session->options = config->options;
	session->notices = config->notices;
	session->forgives_timers = config->forgives_timers;
	session->hides_stacks = config->hides_stacks;
	session->greeting = config->greeting;
	session->lost_probes.notices.show = show_provider_notice;
	session->store = stack_store_new(&(struct symbolizer_options){
		.inlines = config->inlines, .lines = config->lines, .notices = config->notices });
	run_init(&session->run, &(struct run_options){ .duration_ns = config->duration_ns,
						       .ends_at_first_signal = config->ends_at_first_signal,
						       .can_be_stuck = true });
	kernel_btf_init(&session->btf);
	session->provider_host = (struct provider_host){
		.arena = &session->arena,
		.notices = &session->lost_probes.notices,
		.remarks = session->notices,
		.options = config->options,
		.btf = &session->btf,
		.kallsyms = kallsyms_new(NULL),
		.symbolizer = stack_store_symbolizer(session->store),
		.files = file_cache_new(),
		.listing = config->will_not_trace,
	};
	catalog_init(&session->catalog, &session->provider_host);
	host_init(session, config);
	return NULL;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	hooks_detach(session);
	VEC_FOR (loaded, &session->hooks)
		close(loaded->program);
	run_deinit(&session->run);
	catalog_deinit(&session->catalog);
	closer_finish(session->closer, session->notices);

	stacks_free(session->stacks);
	maps_deinit(&session->maps);
	bpf_runtime_close(session->runtime);
	compiled_script_deinit(&session->compiled);
	if (session->lang)
		lang_free(session->lang);
	kallsyms_free(session->provider_host.kallsyms);
	stack_store_free(session->store);
	file_cache_free(session->provider_host.files);
	kernel_btf_deinit(&session->btf);
	vec_deinit(&session->lang_host.builtins);
	table_deinit(&session->probes);
	table_deinit(&session->followed);
	table_deinit(&session->remarks);
	arena_deinit(&session->arena);
	free(session);
}

static void note_target(struct session *session)
{
	const struct run_target *entry = VEC_LAST(&session->run.targets);
	ARENA_PUSH(&session->arena, &session->provider_host.targets, target_pid(entry->target));
	if (entry->is_launched)
		ARENA_PUSH(&session->arena, &session->provider_host.launched, target_pid(entry->target));
	session->lang_host.target = session_target(session);
}

struct error *session_launch(struct session *session, char *const *argv, const char *folder, bool as_sudo_user)
{
	const struct launch_options options = {
		.argv = argv,
		.hold = HOLD_BEFORE_EXEC,
		.folder = folder,
		.as_invoking_user = as_sudo_user,
		.environment = &session->options->environment,
	};
	TRY(run_launch(&session->run, &options));
	note_target(session);
	return NULL;
}

struct error *session_attach(struct session *session, pid_t pid)
{
	TRY(run_attach(&session->run, pid));
	note_target(session);
	return NULL;
}

pid_t session_target(const struct session *session)
{
	return session->run.targets.count ? target_pid(session->run.targets.items[0].target) : 0;
}

struct lang *session_lang(struct session *session)
{
	if (!session->lang) {
		session->lang_host.options = session->options->lang;
		session->lang = lang_new(&session->lang_host);
	}
	return session->lang;
}

/* A pragma can say where, so this waits until the programs have been read. */
static struct error *hold_commands(struct session *session)
{
	enum launch_hold hold = session->options->evaltime == EVAL_PREEXEC ? HOLD_AT_EXEC : HOLD_AT_LIBRARIES;
	VEC_FOR (entry, &session->run.targets)
		TRY(target_advance(entry->target, hold));
	return NULL;
}

/* Before its exec, a command's code is dowse's. */
static struct error *check_no_probe_is_early(const struct session *session)
{
	if (session->options->evaltime != EVAL_PREEXEC)
		return NULL;
	VEC_FOR (enabling, &session->enablings) {
		VEC_FOR (pid, &session->provider_host.launched) {
			if (enabling->probe->pid == *pid)
				return error_new(
					"with evaltime=preexec the command is not loaded yet, so it has no %s probes",
					enabling->probe->provider);
		}
	}
	return NULL;
}

struct error *session_check(struct session *session)
{
	TRY(hold_commands(session));
	TRY(host_check(session));
	TRY(check_no_probe_is_early(session));
	session->compiled.script.program = session->program;
	return NULL;
}

struct error *session_prepare(struct session *session)
{
	TRY(compile_script(session->lang, session->program, session->options, &session->compiled));
	TRY(bpf_runtime_open(&session->runtime));
	symbolizer_set_mangled(session->provider_host.symbolizer, session->options->mangled);
	session->stacks = stacks_new(&(struct stacks_options){
		.runtime = session->runtime,
		.btf = &session->btf,
		.names.notices = session->notices,
		.store = TAKE(session->store),
		.files = session->provider_host.files,
		.max_frames = session->compiled.deepest_ustack,
		.absorbs_floods = true,
		.reports_depth = !session->compiled.limits_stacks,
	});
	return NULL;
}

void session_disassemble(const struct session *session, struct buf *out)
{
	VEC_FOR (clause, &session->program->clauses) {
		buf_printf(out, "\nClause %u, %s:\n", (*clause)->id + 1, (*clause)->descriptions.items[0].text);
		disassemble(&session->compiled.clauses.items[(*clause)->id].code.body, out);
	}
}

const struct enabling_list *session_enablings(const struct session *session)
{
	return &session->enablings;
}

const struct script *session_script(const struct session *session)
{
	return &session->compiled.script;
}

struct probe_catalog *session_catalog(struct session *session)
{
	return &session->catalog;
}

struct stacks *session_stacks(struct session *session)
{
	return session->stacks;
}
