#include "sampler/live.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "stack/recorder.h"
#include "system/kernel/descriptors.h"
#include "system/process/proc.h"
#include "system/process/run.h"

#define PROGRESS_INTERVAL_NS (200 * NS_PER_MS)
#define LONGEST_CHUNK_NS (900 * NS_PER_MS)

struct sampling {
	struct run_work work;
	struct run run;
	struct live_run live;
	const struct live_source *source;
	void *state;
	struct rlimit descriptor_limit; /* As it was, for the command of the next sampler. */
	uint64_t next_progress_ns;
	struct stack_store *store;
	struct recorder *recorder;
	struct cut_counts cuts;
	uint64_t next_flush_ns;
};

static void count_cut(struct sampling *sampling, enum stack_cut cut, uint64_t count)
{
	sampling->cuts.events[cut] += count;
	sampling->live.result->cut += cut == CUT_NONE ? 0 : count;
}

void live_add(struct live_run *run, const struct stack_sample *sample)
{
	struct sampling *sampling = CONTAINER_OF(run, struct sampling, live);
	count_cut(sampling, sample_cut(sample), sample->event.count);
	if (sample->waker)
		count_cut(sampling, sample_cut(&sample->waker->stack), 1);
	run->sample_count += sample->event.count;
	recorder_add(sampling->recorder, sample);
}

void live_expect_kernel(struct live_run *run)
{
	stack_store_expect_kernel(live_store(run));
}

void live_use_kernel_lookup(struct live_run *run, struct kernel_lookup *lookup)
{
	recorder_use_kernel_lookup(CONTAINER_OF(run, struct sampling, live)->recorder, lookup);
}

struct stack_store *live_store(struct live_run *run)
{
	return CONTAINER_OF(run, struct sampling, live)->store;
}

/* A named process may be the descendant of another. */
void pids_add_children(struct pid_list *pids, pid_t parent)
{
	AUTO_VEC struct int_list children = { 0 };
	list_children(parent, &children);
	VEC_FOR (child, &children) {
		if (*child != getpid() && !VEC_CONTAINS(pids, *child) && has_live_thread(*child))
			VEC_PUSH(pids, *child);
	}
}

/* Children are added at the end, and get their turn. */
static void add_descendants(struct pid_list *pids)
{
	for (size_t i = 0; i < pids->count; i++)
		pids_add_children(pids, pids->items[i]);
}

static struct error *open_targets(struct sampling *sampling)
{
	const struct sampler_options *options = sampling->live.options;
	if (options->command) {
		TRY(run_launch(&sampling->run,
			       &(struct launch_options){ .argv = options->command,
							 .hold = HOLD_BEFORE_EXEC,
							 .as_invoking_user = options->as_invoking_user }));
	}
	/* Events take a descriptor for each thread and CPU. The command has been forked with its own limit. */
	raise_descriptor_limit();
	VEC_FOR (pid, &options->pids)
		TRY(run_attach(&sampling->run, *pid));
	VEC_FOR (entry, &sampling->run.targets)
		VEC_PUSH(&sampling->live.pids, target_pid(entry->target));
	sampling->live.named_count = sampling->live.pids.count;
	if (!options->command && !options->all && !options->no_children)
		add_descendants(&sampling->live.pids);
	return NULL;
}

/* Short turns leave little to do when a short program ends. Long ones cost less. */
static uint64_t patience_ns(struct run_work *work)
{
	const struct sampling *sampling = CONTAINER_OF(work, struct sampling, work);
	return MAX(LIVE_TURN_MS * NS_PER_MS,
		   MIN(sampling->source->longest_turn_ms * NS_PER_MS, sampling->run.elapsed_ns / 16));
}

static struct error *take_turn(struct run_work *work)
{
	struct sampling *sampling = CONTAINER_OF(work, struct sampling, work);
	uint64_t elapsed = sampling->run.elapsed_ns;
	if (elapsed >= sampling->next_progress_ns) {
		sampling->next_progress_ns = elapsed + PROGRESS_INTERVAL_NS;
		notice(sampling->live.options->notices, NOTICE_PROGRESS, "%.1f s, %" PRIu64 " samples%s",
		       (double)elapsed / NS_PER_SECOND, sampling->live.sample_count,
		       sampling->run.was_signalled ? " (Ctrl-C again to stop now)" : " (Ctrl-C to stop)");
	}
	TRY(sampling->source->collect(sampling->state));
	/* Early chunks are short, so that DWARF is read while a short program runs. Long ones compress better. */
	if (elapsed >= sampling->next_flush_ns) {
		sampling->next_flush_ns = elapsed + MIN(elapsed / 8, LONGEST_CHUNK_NS);
		recorder_flush(sampling->recorder);
	}
	return NULL;
}

/* CPU time that was missed is drawn as such, but nothing tells the length of a wait that was. */
static void finish_recording(struct sampling *sampling)
{
	const struct sampling_result *result = sampling->live.result;
	struct recording_end end = { .elapsed_ns = result->elapsed_ns, .cpu_ns = result->cpu_ns, .lost = result->lost };
	uint64_t stackless = sampling->cuts.events[CUT_LOST];
	if (sampling->live.options->mode != SAMPLE_ON_CPU && (result->lost || stackless))
		snprintf(end.losses, sizeof(end.losses),
			 "%" PRIu64 " waits or samples were lost, and %" PRIu64 " more lost their stacks", result->lost,
			 stackless);
	recorder_finish(sampling->recorder, &end);
}

static struct error *sample(struct sampling *sampling)
{
	struct run *run = &sampling->run;
	struct live_run *live = &sampling->live;
	struct sampling_result *result = live->result;
	TRY(open_targets(sampling));
	TRY(run_catch_signals(run));
	TRY(sampling_refuse(result, sampling->source->open(live, &sampling->state)));
	sampling_announce(result, live->options);
	VEC_FOR (fd, &live->urgent_fds)
		run_watch(run, *fd);

	TRY(run_release(run));
	if (sampling->source->begin)
		sampling->source->begin(sampling->state);
	TRY(run_loop(run, &sampling->work));
	result->elapsed_ns = run->elapsed_ns;
	result->command_ended = run_command_status(run, &result->wait_status);
	notice(live->options->notices, NOTICE_PROGRESS, "%s", "");
	TRY(sampling->source->finish(sampling->state));
	/* In this order, since the JVM names its generated code as it exits. */
	run_end_commands(run);
	finish_recording(sampling);
	cut_counts_report(&sampling->cuts, live->options->notices);
	return NULL;
}

static void sampling_deinit(struct sampling *sampling)
{
	recorder_free(sampling->recorder);
	if (sampling->state)
		sampling->source->close(sampling->state);
	run_deinit(&sampling->run);
	stack_store_free(sampling->store);
	vec_deinit(&sampling->live.pids);
	vec_deinit(&sampling->live.urgent_fds);
	setrlimit(RLIMIT_NOFILE, &sampling->descriptor_limit);
}

struct error *live_record(const struct live_source *source, const struct sampler_options *options,
			  struct sampling_result *result)
{
	AUTO(sampling_deinit)
	struct sampling sampling = {
		.work = { .patience_ns = patience_ns, .turn = take_turn },
		.live = { .options = options, .result = result },
		.source = source,
		.next_progress_ns = PROGRESS_INTERVAL_NS,
	};
	sampling.store = stack_store_new(&(struct symbolizer_options){
		.inlines = options->inlines, .lines = options->lines, .notices = options->notices });
	getrlimit(RLIMIT_NOFILE, &sampling.descriptor_limit);
	run_init(&sampling.run, &(struct run_options){ .duration_ns = options->duration_ns });
	static const enum recording_mode modes[] = {
		[SAMPLE_ON_CPU] = RECORDING_ON_CPU, [SAMPLE_OFF_CPU] = RECORDING_OFF_CPU, [SAMPLE_WALL] = RECORDING_WALL
	};
	sampling.recorder = recorder_new(sampling.store, result->sinks);
	recorder_start(sampling.recorder, modes[options->mode],
		       options->mode == SAMPLE_OFF_CPU ? 0 : NS_PER_SECOND / options->frequency, NULL);
	return sample(&sampling);
}
