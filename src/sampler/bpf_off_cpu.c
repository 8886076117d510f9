#include "sampler/bpf_off_cpu.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/uio.h>

#include "base/file.h"

struct switch_event {
	bool has_returned;
	pid_t tid;
	uint64_t time;
	struct stack_sample sample; /* Of a departure. */
	bool was_waiting;	    /* It had left before sampling began. */
};

void off_cpu_leave(struct off_cpu *off_cpu, const struct stack_sample *sample)
{
	VEC_PUSH(&off_cpu->events,
		 { .tid = sample->thread.tid, .time = sample->event.time, .sample = sample_copy(sample) });
}

void off_cpu_note_switch(void *context, const struct perf_record *record)
{
	struct off_cpu *off_cpu = context;
	bool is_switch = record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
	if (is_switch && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		VEC_PUSH(&off_cpu->events, { .has_returned = true, record->tid, record->time });
}

static void count_wait(struct off_cpu *off_cpu, const struct switch_event *departure, uint64_t until)
{
	struct stack_sample sample = departure->sample;
	sample.event.duration = sample.event.weight = until - departure->time;
	if (until > departure->time)
		live_add(off_cpu->run, &sample);
}

static void free_departure(struct switch_event *departure)
{
	sample_copy_deinit(&departure->sample);
	free(departure);
}

static int compare_events(const void *a, const void *b)
{
	return COMPARE(((const struct switch_event *)a)->time, ((const struct switch_event *)b)->time);
}

static void apply_event(struct off_cpu *off_cpu, const struct switch_event *event)
{
	struct table_entry *entry = table_find(&off_cpu->away, &event->tid, sizeof(event->tid));
	if (event->has_returned && entry) {
		count_wait(off_cpu, entry->pointer, event->time);
		free_departure(entry->pointer);
		table_remove(&off_cpu->away, entry);
	} else if (!event->has_returned) {
		/* Two departures in a row mean that the return between them was lost, and so is that wait. */
		off_cpu->run->result->lost += entry && !((struct switch_event *)entry->pointer)->was_waiting;
		if (!entry) {
			entry = table_insert(&off_cpu->away, &event->tid, sizeof(event->tid), NULL);
			entry->pointer = NEW(struct switch_event);
		}
		sample_copy_deinit(&((struct switch_event *)entry->pointer)->sample);
		*(struct switch_event *)entry->pointer = *event;
	}
}

void off_cpu_settle(struct off_cpu *off_cpu, uint64_t time)
{
	VEC_SORT(&off_cpu->events, compare_events);
	size_t kept = 0;
	VEC_FOR (event, &off_cpu->events) {
		if (event->time <= time)
			apply_event(off_cpu, event);
		else
			off_cpu->events.items[kept++] = *event;
	}
	off_cpu->events.count = kept;
}

void off_cpu_finish(struct off_cpu *off_cpu, uint64_t time)
{
	off_cpu_settle(off_cpu, time);
	TABLE_FOR (entry, &off_cpu->away)
		count_wait(off_cpu, entry->pointer, time);
}

void off_cpu_deinit(struct off_cpu *off_cpu)
{
	TABLE_FOR (entry, &off_cpu->away)
		free_departure(entry->pointer);
	VEC_FOR (event, &off_cpu->events)
		sample_copy_deinit(&event->sample);
	table_deinit(&off_cpu->away);
	vec_deinit(&off_cpu->events);
}

static enum stack_cut read_process(void *thread, uint64_t address, uint64_t *out)
{
	struct iovec ours = { out, sizeof(*out) }, theirs = { (void *)address, sizeof(*out) };
	pid_t tid = ((const struct waiting_thread *)thread)->tid;
	return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == sizeof(*out) ? CUT_NONE : CUT_MEMORY;
}

/* If the thread wakes before the walk is over the stack may be cut, but then the wait was a moment long. */
static void add_waiting(struct off_cpu *off_cpu, struct waiting_thread *thread)
{
	struct stacks *stacks = off_cpu->stacks;
	struct walk walk = { .registers = thread->registers,
			     .max_frames = off_cpu->run->options->max_depth,
			     .read = read_process,
			     .context = thread };
	AUTO_VEC struct frame_list kernel = { 0 };
	frames_add_kernel(&kernel, thread->kernel, MAX(thread->kernel_size, 0) / 8);
	struct stack_sample sample = {
		.event = { .time = thread->time,
			   .count = 1,
			   .cpu = EVENT_NO_CPU,
			   .state = EVENT_BLOCKED,
			   .cut = thread->has_user_stack && thread->is_32_bit ? CUT_32_BIT : CUT_NONE },
		.thread = { .pid = thread->pid, .tid = thread->tid },
		.frames = kernel.items,
		.frame_count = kernel.count,
	};
	memcpy(sample.thread.name, thread->thread_name, THREAD_NAME_SIZE - 1);
	AUTO(sample_copy_deinit)
	struct stack_sample whole =
		thread->has_user_stack && !thread->is_32_bit ? stacks_walk(stacks, sample, walk) : sample_copy(&sample);
	off_cpu_leave(off_cpu, &whole);
	VEC_LAST(&off_cpu->events)->was_waiting = true;
}

/* A `pid` of 0 stands for every process. */
static struct error *list_waiting(struct off_cpu *off_cpu, int program, pid_t pid)
{
	union bpf_iter_link_info filter = { .task.pid = pid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &filter, .iter_info_len = sizeof(filter));
	AUTO_CLOSE int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
	AUTO_CLOSE int fd = link < 0 ? -1 : bpf_iter_create(link);
	if (fd < 0)
		return error_errno(errno, "cannot go through the threads");
	AUTO_BUF struct buf bytes = { 0 };
	TRY(fd_read_all(fd, "the list of threads", SIZE_MAX / 2, &bytes));
	struct reader reader = reader_of(bytes.data, bytes.size);
	for (struct waiting_thread thread; read_bytes(&reader, sizeof(thread), &thread);)
		add_waiting(off_cpu, &thread);
	return NULL;
}

struct error *off_cpu_find_waiting(struct off_cpu *off_cpu, const struct bpf_runtime *runtime, struct kernel_btf *btf,
				   struct link_resolver *const *resolvers)
{
	const struct btf *types = NULL;
	TRY(kernel_btf_get(btf, &types));
	struct program_spec spec = {
		.entry = "sample_waiting",
		.type = BPF_PROG_TYPE_TRACING,
		.attach_type = BPF_TRACE_ITER,
		.attach_btf_id = btf__find_by_name_kind(types, "bpf_iter_task", BTF_KIND_FUNC),
		.resolvers = resolvers,
	};
	AUTO_CLOSE int program = -1;
	TRY(program_load(runtime, &spec, &program));
	if (off_cpu->run->options->all)
		return list_waiting(off_cpu, program, 0);
	VEC_FOR (pid, &off_cpu->run->pids)
		TRY(list_waiting(off_cpu, program, *pid));
	return NULL;
}
