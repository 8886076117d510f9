/* --probe: a graph of any probe's stacks is a D program of one clause. */
#include "base/text.h"
#include "command/cli/flame_steps.h"
#include "command/cli/trace.h"
#include "d/lang/lang.h"
#include "stack/store.h"

/*
 * Below a system call or a probe in the program, the kernel's stack would only show the tracing itself. The providers
 * of a program end in its pid.
 */
static bool fires_in_kernel_code(const struct probe_description *description)
{
	return !text_equal(description->provider, "syscall") && !strpbrk(description->provider, "*0123456789");
}

static void add_process_filter(struct buf *program, const struct sampler_options *options)
{
	if (options->all) {
		buf_puts(program, "pid != $pid");
	} else if (options->command) {
		buf_puts(program, options->no_children ? "pid == $target" : "progenyof($target)");
	} else {
		for (size_t i = 0; i < options->pids.count; i++)
			buf_printf(program, options->no_children ? "%spid == %d" : "%sprogenyof(%d)", i ? " || " : "",
				   options->pids.items[i]);
	}
}

static struct error *explain_probe(struct error *cause)
{
	struct error *error = error_usage("--probe takes a probe description, and perhaps a /predicate/");
	if (cause)
		error = error_hint(error, "%s", cause->message);
	error_free(cause);
	return error_hint(error, "For a whole D program, use: dowse -n PROGRAM -o FILE.svg");
}

static struct error *write_clause(struct buf *program, struct lang *lang, const struct sampler_options *options,
				  bool thread_ids)
{
	struct probe_description_list descriptions = { 0 };
	const char *predicate;
	struct error *error = lang_read_descriptions(lang, options->probe, &descriptions, &predicate);
	if (error)
		return explain_probe(error);
	const char *close = strrchr(predicate, '/');
	if (*predicate && (*predicate != '/' || close == predicate || close[1 + strspn(close + 1, " \t\n")]))
		return explain_probe(NULL);

	bool in_kernel = false;
	VEC_FOR (description, &descriptions) {
		buf_printf(program, "%s%s", program->size ? ", " : "", description->text);
		in_kernel |= fires_in_kernel_code(description);
	}
	/* The filter comes first, so that the predicate never looks into another process. */
	buf_puts(program, "\n/(");
	add_process_filter(program, options);
	if (*predicate)
		buf_printf(program, ") && (%.*s", (int)(close - predicate - 1), predicate + 1);
	buf_printf(program, ")/\n{ @[%s, ustack(%u)%s] = count(); }\n", thread_ids ? D_THREAD_WITH_IDS : D_THREAD_NAME,
		   options->max_depth, in_kernel ? ", stack()" : "");
	return NULL;
}

static struct error *write_program(struct buf *program, const struct sampler_options *options, bool thread_ids)
{
	/* The target has not started, and any number will do for $target. */
	struct lang_host host = { .target = 1 };
	struct lang *lang = lang_new(&host);
	struct error *error = write_clause(program, lang, options, thread_ids);
	lang_free(lang);
	return error;
}

static uint64_t count_cut(const struct profile *profile)
{
	AUTO_FREE bool *is_cut = xcalloc(profile->nodes.count, sizeof(*is_cut));
	double count = 0;
	for (uint32_t i = 1; i < profile->nodes.count; i++) {
		const struct profile_node *node = &profile->nodes.items[i];
		is_cut[i] = is_cut[node->parent] || text_equal(profile_node_frame(profile, i)->name, TRUNCATED_FRAME);
		count += is_cut[i] ? node->weight : 0;
	}
	return (uint64_t)count;
}

struct error *flame_run_job(struct console *console, const struct trace_job *job, struct sampling_result *result)
{
	AUTO_TRACER struct tracer tracer = { 0 };
	TRY(tracer_open(&tracer, job, console));
	struct session_result traced;
	TRY(tracer_run(&tracer, &(struct trace_output){ STDERR_FILENO, "stderr", result->sinks }, &traced));
	result->elapsed_ns = traced.elapsed_ns;
	result->lost = traced.drops;
	result->command_ended = traced.target_status != -1;
	result->wait_status = traced.target_status;
	return NULL;
}

struct error *flame_record_probe(struct console *console, const struct sampler_options *options,
				 struct sampling_result *result)
{
	AUTO_BUF struct buf program = { 0 };
	TRY(write_program(&program, options, result->profile->keep & KEEP_THREAD_IDS));
	notice(options->notices, NOTICE_INFO, "counting the stacks of %s with BPF", options->probe);
	notice(options->notices, NOTICE_DETAIL, "the D program is:\n%s", program.data);

	AUTO(d_options_deinit) struct d_options d_options;
	d_options_init(&d_options);
	d_options.quiet = true;
	struct arena *arena = &d_options.arena;
	struct trace_job job = { .options = &d_options,
				 .as_sudo_user = options->as_invoking_user,
				 .inlines = options->inlines,
				 .lines = options->lines,
				 .duration_ns = options->duration_ns };
	ARENA_PUSH(arena, &job.arguments, console->name);
	ARENA_PUSH(arena, &job.programs, (struct d_program){ .text = program.data, .last_field = PROBE_NAME });
	if (options->command)
		ARENA_PUSH(arena, &job.targets, (struct trace_target){ .argv = options->command });
	VEC_FOR (pid, &options->pids)
		ARENA_PUSH(arena, &job.targets, (struct trace_target){ .pid = *pid });
	TRY(flame_run_job(console, &job, result));
	result->cut = count_cut(result->profile);
	profile_set_unit(result->profile, UNIT_OTHER, "events");
	return NULL;
}
