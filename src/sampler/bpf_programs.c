#include "sampler/bpf_programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "system/kernel/cpus.h"
#include "system/kernel/tracepoint.h"

/* The tracepoints are in this order so that no thread is seen to enter a state that it then leaves unseen. */
static const struct {
	const char *entry;
	const char *tracepoint;
	bool is_for_perf_event;
	bool walks;
} descriptions[PROGRAM_COUNT] = {
	[PROGRAM_RUNNING] = { .entry = "sample_running", .is_for_perf_event = true, .walks = true },
	[PROGRAM_LEAVING] = { .entry = "sample_leaving", .is_for_perf_event = true, .walks = true },
	[PROGRAM_WAKING] = { .entry = "sample_waking", .tracepoint = "sched_waking", .walks = true },
	[PROGRAM_WOKEN] = { .entry = "sample_woken", .tracepoint = "sched_wakeup" },
	[PROGRAM_SWITCHING] = { .entry = "sample_switching", .tracepoint = "sched_switch" },
	[PROGRAM_CREATING] = { .entry = "sample_creating", .tracepoint = "task_newtask" },
	[PROGRAM_EXECUTING] = { .entry = "sample_executing", .tracepoint = "sched_process_exec" },
	[PROGRAM_CHARGING] = { .entry = "sample_charging" },
};

static bool is_needed(const struct sampler_options *options, enum sampler_program which)
{
	switch (which) {
	case PROGRAM_RUNNING:
		return options->mode != SAMPLE_OFF_CPU;
	case PROGRAM_LEAVING:
	case PROGRAM_WOKEN:
		return options->mode != SAMPLE_ON_CPU;
	case PROGRAM_WAKING:
		return options->wakers;
	case PROGRAM_EXECUTING:
		return options->command && !options->all;
	default:
		return true;
	}
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	const struct sampler_programs *programs = CONTAINER_OF(resolver, struct sampler_programs, resolver);
	const struct sampler_options *options = programs->options;
	if (text_equal(name, "sampler_shared"))
		*out = link_map_value(programs->shared_fd, 0);
	else if (text_equal(name, "sampler_depth"))
		*out = link_constant(options->max_depth);
	else if (text_equal(name, "sampler_filters"))
		*out = link_constant(!options->all);
	else if (text_equal(name, "sampler_follows_children"))
		*out = link_constant(!options->no_children);
	else if (text_equal(name, "sampler_times_waits"))
		*out = link_constant(options->mode != SAMPLE_ON_CPU);
	else if (text_equal(name, "sampler_period"))
		*out = link_constant(NS_PER_SECOND / options->frequency);
	else if (text_equal(name, "sampler_last_cpu"))
		*out = link_constant(programs->cpu_count - 1);
	return NULL;
}

void programs_init(struct sampler_programs *programs, const struct sampler_options *options)
{
	*programs = (struct sampler_programs){
		.options = options,
		.resolver.resolve = resolve,
		.resolvers = { &programs->resolver, &programs->btf.resolver },
		.shared_fd = -1,
		.charging = -1,
	};
	for (enum sampler_program which = 0; which < PROGRAM_COUNT; which++)
		programs->loadings[which].fd = -1;
	kernel_btf_init(&programs->btf);
}

static size_t shared_size(const struct sampler_programs *programs)
{
	return sizeof(struct sampler_shared) + programs->cpu_count * sizeof(struct cpu_account);
}

void programs_deinit(struct sampler_programs *programs)
{
	programs_end_loading(programs);
	programs_detach(programs);
	if (programs->shared)
		munmap(programs->shared, shared_size(programs));
	close_at_scope_end(&programs->shared_fd);
	close_at_scope_end(&programs->charging);
	bpf_runtime_close(programs->runtime);
}

struct error *programs_open(struct sampler_programs *programs)
{
	TRY(bpf_runtime_open(&programs->runtime));
	TRY(possible_cpus(&programs->cpu_count));
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	programs->shared_fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "sampler_shared", 4, shared_size(programs), 1, &options);
	if (programs->shared_fd < 0)
		return error_errno(errno, "cannot create the sampler's BPF map");
	void *shared = mmap(NULL, shared_size(programs), PROT_READ | PROT_WRITE, MAP_SHARED, programs->shared_fd, 0);
	if (shared == MAP_FAILED)
		return error_errno(errno, "cannot map the sampler's state");
	programs->shared = shared;
	return NULL;
}

void programs_use_stacks(struct sampler_programs *programs, struct stacks *stacks)
{
	programs->resolvers[2] = stacks_resolver(stacks);
}

static void load(struct background *background)
{
	struct program_loading *loading = CONTAINER_OF(background, struct program_loading, background);
	loading->error = linked_program_load(&loading->spec, &loading->image, &loading->fd);
	linked_program_deinit(&loading->image);
}

struct error *programs_start_loading(struct sampler_programs *programs)
{
	for (enum sampler_program which = 0; which < PROGRAM_COUNT; which++) {
		if (!is_needed(programs->options, which))
			continue;
		struct program_loading *loading = &programs->loadings[which];
		loading->spec = (struct program_spec){
			.entry = descriptions[which].entry,
			.type = descriptions[which].is_for_perf_event ? BPF_PROG_TYPE_PERF_EVENT
								      : BPF_PROG_TYPE_RAW_TRACEPOINT,
			.resolvers = programs->resolvers,
		};
		TRY(program_link(programs->runtime, &loading->spec, &loading->image));
		/* Verifying a walk takes longer than all the rest of the start. */
		if (descriptions[which].walks)
			background_start(&loading->background, load);
		else
			load(&loading->background);
	}
	return NULL;
}

struct error *programs_take(struct sampler_programs *programs, enum sampler_program which, int *out)
{
	struct program_loading *loading = &programs->loadings[which];
	background_wait(&loading->background);
	*out = take_fd(&loading->fd);
	return TAKE(loading->error);
}

struct error *programs_load_iterator(struct sampler_programs *programs, const char *entry, int *out)
{
	const struct btf *types = NULL;
	TRY(kernel_btf_get(&programs->btf, &types));
	struct program_spec spec = {
		.entry = entry,
		.type = BPF_PROG_TYPE_TRACING,
		.attach_type = BPF_TRACE_ITER,
		.attach_btf_id = btf__find_by_name_kind(types, "bpf_iter_task", BTF_KIND_FUNC),
		.resolvers = programs->resolvers,
	};
	return program_load(programs->runtime, &spec, out);
}

struct error *programs_iterate(int program, pid_t pid, struct buf *out)
{
	union bpf_iter_link_info filter = { .task.pid = pid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &filter, .iter_info_len = sizeof(filter));
	AUTO_CLOSE int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
	AUTO_CLOSE int fd = link < 0 ? -1 : bpf_iter_create(link);
	if (fd < 0)
		return error_errno(errno, "cannot go through the threads");
	/* The kernel gives up its turn with EAGAIN after a million tasks that wrote nothing. */
	struct error *error;
	while ((error = fd_read_all(fd, "the list of threads", SIZE_MAX / 2, out)) && error->code == EAGAIN)
		error_free(error);
	return error;
}

static struct error *attach(struct sampler_programs *programs, enum sampler_program which)
{
	AUTO_CLOSE int program = -1;
	TRY(programs_take(programs, which, &program));
	int link;
	TRY(tracepoint_attach(descriptions[which].tracepoint, program, &link));
	VEC_PUSH(&programs->links, link);
	return NULL;
}

/*
 * A child that is forked after its parent has become a target becomes one by itself. An earlier one is found by the
 * next pass, so a pass that finds none shows that all are in.
 */
static struct error *adopt(struct sampler_programs *programs, const struct live_run *run, struct pid_list *adopted)
{
	AUTO_CLOSE int program = -1;
	TRY(programs_load_iterator(programs, "sample_adopting", &program));
	AUTO_BUF struct buf pids = { 0 };
	for (size_t i = 0; i < run->named_count; i++) {
		programs->shared->named_pid = run->pids.items[i];
		TRY(programs_iterate(program, run->pids.items[i], &pids));
	}
	programs->shared->named_pid = 0;
	for (size_t known = 0; !programs->options->no_children && known < pids.size;) {
		known = pids.size;
		TRY(programs_iterate(program, 0, &pids));
	}
	struct reader reader = reader_of(pids.data, pids.size);
	for (uint32_t pid; read_u32(&reader, &pid);)
		VEC_PUSH(adopted, pid);
	return NULL;
}

struct error *programs_attach(struct sampler_programs *programs, const struct live_run *run, struct pid_list *adopted)
{
	const struct sampler_options *options = programs->options;
	TRY(programs_take(programs, PROGRAM_CHARGING, &programs->charging));
	if (is_needed(options, PROGRAM_EXECUTING))
		programs->shared->held_pid = run->pids.items[0];
	for (enum sampler_program which = 0; which < PROGRAM_COUNT; which++) {
		if (descriptions[which].tracepoint && is_needed(options, which))
			TRY(attach(programs, which));
	}
	return options->all || options->command ? NULL : adopt(programs, run, adopted);
}

void programs_end_loading(struct sampler_programs *programs)
{
	/* After a failure, some have not been taken. */
	for (enum sampler_program which = 0; which < PROGRAM_COUNT; which++) {
		AUTO_CLOSE int unused = -1;
		error_free(programs_take(programs, which, &unused));
		linked_program_deinit(&programs->loadings[which].image);
	}
	/* Its megabytes are of no more use. */
	kernel_btf_deinit(&programs->btf);
	kernel_btf_init(&programs->btf);
}

void programs_detach(struct sampler_programs *programs)
{
	VEC_FOR (link, &programs->links)
		close(*link);
	vec_deinit(&programs->links);
}

void programs_update_charge(const struct sampler_programs *programs)
{
	for (size_t cpu = 0; cpu < programs->cpu_count; cpu++) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
		/* It fails for a CPU that is offline, where nothing is running. */
		(void)bpf_prog_test_run_opts(programs->charging, &run);
	}
}

struct charge programs_charge(const struct sampler_programs *programs)
{
	struct charge sum = { 0 };
	for (size_t cpu = 0; cpu < programs->cpu_count; cpu++) {
		const volatile struct cpu_account *account = &programs->shared->cpus[cpu];
		sum.samples += account->charged_samples;
		sum.ns += account->charged_ns;
		sum.cpu_count += account->charged_ns != 0;
	}
	return sum;
}
