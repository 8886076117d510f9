/* The life of a trace: BEGIN, the wait for events, END. */
#include <errno.h>
#include <sys/epoll.h>

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "stack/stacks.h"
#include "system/kernel/privilege.h"
#include "trace/provider/dtrace.h"
#include "trace/session/pump.h"

/* What the stack service asks for. */
#define LONGEST_SLEEP_NS (100 * NS_PER_MS)

struct provider_fd {
	int fd;
	struct provider_context *context;
};

struct tracing {
	struct run_work work;
	struct session *session;
	struct pump pump;
	int ring_edges; /* Most records wake nobody, and must not keep the ring readable. */
	VEC(struct provider_fd) provider_fds;
	size_t announced_count; /* Of the targets' exits. */
};

static void unwatch_providers(struct session *session)
{
	VEC_FOR (context, &session->catalog.contexts) {
		if (context->provider->unwatch)
			context->provider->unwatch(context);
	}
}

static void tracing_deinit(struct tracing *tracing)
{
	unwatch_providers(tracing->session);
	pump_deinit(&tracing->pump);
	close_at_scope_end(&tracing->ring_edges);
	vec_deinit(&tracing->provider_fds);
}

static struct error *watch_ring(struct tracing *tracing)
{
	struct epoll_event edges = { .events = EPOLLIN | EPOLLET };
	tracing->ring_edges = epoll_create1(EPOLL_CLOEXEC);
	if (tracing->ring_edges < 0 ||
	    epoll_ctl(tracing->ring_edges, EPOLL_CTL_ADD, maps_fd(&tracing->session->maps, "ring"), &edges) < 0)
		return error_errno(errno, "failed to watch for events");
	run_watch(&tracing->session->run, tracing->ring_edges);
	return NULL;
}

static struct error *start_hooks(struct session *session)
{
	TRY(hooks_start(session));
	run_watch(&session->run, stacks_fd(session->stacks));
	return NULL;
}

static struct error *watch_provider(struct tracing *tracing, struct provider_context *context)
{
	struct provider_watch watch = { 0 };
	struct error *error = context->provider->watch(context, &watch);
	if (!error)
		error = hooks_add(tracing->session, &watch.hooks);
	VEC_FOR (fd, &watch.fds) {
		run_watch(&tracing->session->run, *fd);
		VEC_PUSH(&tracing->provider_fds, { .fd = *fd, .context = context });
	}
	vec_deinit(&watch.fds);
	vec_deinit(&watch.hooks);
	return error;
}

/* A failure to trace what has just been loaded is no reason to stop tracing the rest. */
static void refresh(struct session *session, struct provider_context *context)
{
	if (context->provider->refresh(context))
		notice_error(&session->lost_probes.notices, match_new_probes(session) ?: start_hooks(session));
	context->provider->resume(context);
}

static bool probes_code_of(const struct session *session, pid_t pid)
{
	VEC_FOR (enabling, &session->enablings) {
		if (enabling->probe->pid == pid)
			return true;
	}
	return false;
}

/* For the ways of moving code that pass none of the traps in provider/user/traps.c. */
static void explain_trap(struct session *session, pid_t pid)
{
	VEC_FOR (target, &session->run.targets) {
		if (target->is_launched && target_pid(target->target) == pid && WIFSIGNALED(target->wait_status) &&
		    WTERMSIG(target->wait_status) == SIGTRAP && probes_code_of(session, pid))
			notice(session->notices, NOTICE_WARNING,
			       "pid %d was killed by SIGTRAP: if it moves its code in a way that dowse cannot follow, "
			       "it has "
			       "copied a probe's breakpoint\nprobes cannot work in moved code, so turn the moving off",
			       pid);
	}
}

static void announce_exits(struct tracing *tracing)
{
	const struct run *run = &tracing->session->run;
	for (; tracing->announced_count < run->ended.count; tracing->announced_count++) {
		pid_t pid = run->ended.items[tracing->announced_count];
		notice(tracing->session->notices, NOTICE_INFO, "pid %d has exited", pid);
		explain_trap(tracing->session, pid);
	}
}

static bool is_brief(const struct session *session)
{
	VEC_FOR (enabling, &session->enablings) {
		if (enabling->probe->id > PROBE_ERROR)
			return false;
	}
	return !session->options->lang.zdefs && !session->options->followchildren;
}

static bool has_stopped_itself(const struct tracing *tracing)
{
	return maps_control(&tracing->session->maps)->exited || tracing->pump.policy.is_filled;
}

static struct error *begin(struct tracing *tracing, struct consumer *consumer)
{
	struct session *session = tracing->session;
	TRY(privilege_explain(maps_init(&session->maps, &session->compiled, session->options, is_brief(session))));
	TRY(pump_init(&tracing->pump, session, consumer));
	TRY(watch_ring(tracing));
	TRY(start_hooks(session));
	TRY(hooks_free_threads_when_due(session));
	VEC_FOR (context, &session->catalog.contexts) {
		if (context->provider->watch)
			TRY(watch_provider(tracing, context));
	}
	TRY(run_catch_signals(&session->run));

	volatile struct control *control = maps_control(&session->maps);
	control->wall_clock_offset = clock_ns(CLOCK_REALTIME) - monotonic_ns();
	TRY(hooks_fire(session, PROBE_BEGIN));
	if (control->exited)
		return NULL;
	/* What BEGIN prints comes before anything that the targets do. */
	uint64_t end_of_begin = monotonic_ns();
	control->gate = GATE_OPEN;
	VEC_FOR (context, &session->catalog.contexts) {
		if (context->provider->begun)
			context->provider->begun(context);
	}
	if (session->greeting)
		notice(session->notices, NOTICE_WARNING, "%s", session->greeting);
	TRY(pump_begun(&tracing->pump, end_of_begin));
	return run_release(&session->run);
}

static uint64_t patience_ns(struct run_work *work)
{
	return MIN(pump_patience(&CONTAINER_OF(work, struct tracing, work)->pump) + NS_PER_MS, LONGEST_SLEEP_NS);
}

static struct error *take_turn(struct run_work *work)
{
	struct tracing *tracing = CONTAINER_OF(work, struct tracing, work);
	struct session *session = tracing->session;
	if (run_is_ready(&session->run, tracing->ring_edges))
		epoll_wait(tracing->ring_edges, &(struct epoll_event){ 0 }, 1, 0);
	announce_exits(tracing);
	VEC_FOR (entry, &tracing->provider_fds) {
		if (run_is_ready(&session->run, entry->fd))
			refresh(session, entry->context);
	}
	TRY(hooks_free_threads_when_due(session));
	stacks_drain(session->stacks);
	if (!has_stopped_itself(tracing))
		TRY(pump_when_due(&tracing->pump));
	if (has_stopped_itself(tracing))
		run_stop(&session->run);
	return NULL;
}

static struct error *end(struct tracing *tracing)
{
	struct session *session = tracing->session;
	session->end_time = monotonic_ns();
	maps_control(&session->maps)->gate = GATE_ENDING;
	unwatch_providers(session);
	losses_add(&tracing->pump.losses, DROP_MISSED, 0, hooks_detach(session));
	stacks_drain(session->stacks);
	stack_store_finish_downloads(stacks_store(session->stacks));
	TRY(pump_all(&tracing->pump));
	/* An exit() that ran after the buffer had filled is as void as the records of that time. */
	if (tracing->pump.policy.is_filled)
		maps_control(&session->maps)->exit_status = 0;
	announce_exits(tracing);
	losses_announce(&tracing->pump.losses);
	TRY(hooks_fire(session, PROBE_END));
	TRY(pump_finish(&tracing->pump));
	dynamic_space_finish(session->maps.dynamic, session->notices);
	if (!session->hides_stacks)
		stacks_report(session->stacks);
	return NULL;
}

uint64_t session_end_time(const struct session *session)
{
	return session->end_time;
}

struct error *session_run(struct session *session, struct consumer *consumer, struct session_result *out)
{
	AUTO(tracing_deinit)
	struct tracing tracing = { .work = { .patience_ns = patience_ns, .turn = take_turn },
				   .session = session,
				   .ring_edges = -1 };
	TRY(begin(&tracing, consumer));
	if (!has_stopped_itself(&tracing))
		TRY(run_loop(&session->run, &tracing.work));
	TRY(end(&tracing));
	run_end_commands(&session->run);
	*out = (struct session_result){ .exit_status = (int)maps_control(&session->maps)->exit_status,
					.elapsed_ns = session->run.elapsed_ns,
					.drops = tracing.pump.losses.total,
					.losses = tracing.pump.losses.summary.size
							  ? arena_strdup(&session->arena,
									 tracing.pump.losses.summary.data)
							  : NULL };
	if (!run_command_status(&session->run, &out->target_status))
		out->target_status = -1;
	return NULL;
}
