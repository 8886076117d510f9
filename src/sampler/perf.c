/*
 * Sampling by perf events, which an ordinary user may open on their own processes at perf_event_paranoid 2 or less.
 *
 * The kernel copies the registers and the top of the stack into a ring, and the walk is done here. Each sample takes
 * 64 KB of the ring however little of that is stack, and the locked-memory limit may allow a ring of only a few. So the
 * rings are emptied promptly, on a thread of their own.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "sampler/walker.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/privilege.h"

enum {
	STACK_COPY_SIZE = 65528, /* The most that a record's 16-bit size allows. */
	RING_SIZE = 4 << 20,
	DRAIN_INTERVAL_MS = 5, /* A new mapping wakes nobody, and its file must be opened while it is there. */
};

struct thread {
	char name[THREAD_NAME_SIZE];
	bool is_in_exec; /* Its registers may still be those of the old program. */
};

struct perf_sampler {
	struct walker walker;
	struct perf_events *events;
	int stop_request;
	struct table threads;
	uint64_t sample_count;
};

/* A sample's body. */
struct sample {
	struct reader kernel_chain;
	uint64_t abi;
	struct unwind_registers registers;
	struct reader stack;
	bool is_copy_full; /* If not, it has ended at a page that could not be read. */
};

static struct perf_event_attr event_attributes(const struct sampler_options *options, bool with_kernel)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_SECOND / options->frequency,
		.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = registers_perf_mask(),
		.sample_stack_user = STACK_COPY_SIZE,
		.disabled = true,
		.inherit = !options->all,
		.enable_on_exec = options->command && !options->all,
		.exclude_kernel = !with_kernel,
		.exclude_hv = true,
		.exclude_idle = true,
		.exclude_callchain_user = true,
		.exclude_callchain_kernel = !with_kernel,
	};
	spaces_request_records(&attr);
	return attr;
}

/* The event stays disabled. */
static struct error *try_event(const struct sampler_options *options, bool with_kernel)
{
	struct perf_event_attr attr = event_attributes(options, with_kernel);
	AUTO_CLOSE int fd = -1;
	if (options->all)
		return perf_event_open(&attr, PERF_EVERY_PROCESS, MAX(sched_getcpu(), 0), &fd);
	return perf_event_open(&attr, 0, -1, &fd);
}

static struct error *check(const struct sampler_options *options)
{
	if (options->mode != SAMPLE_ON_CPU)
		return error_new("it sees only time on the CPU");
	TRY(privilege_check_perf());
	return privilege_explain_perf(try_event(options, false), options->all);
}

static bool parse_sample(struct reader body, struct sample *out)
{
	uint64_t count;
	if (!read_u64(&body, &count) || !read_slice(&body, count * sizeof(uint64_t), &out->kernel_chain) ||
	    !registers_from_perf(&body, &out->abi, &out->registers))
		return false;
	uint64_t room = 0;
	uint64_t used = 0;
	out->stack = reader_of(body.at, 0);
	if (read_u64(&body, &room) && room > 0 && read_slice(&body, room, &out->stack) && read_u64(&body, &used))
		out->stack = reader_of(out->stack.at, MIN(used, room));
	out->is_copy_full = room > 0 && used >= room;
	return true;
}

static struct thread *find_thread(struct perf_sampler *sampler, pid_t tid)
{
	struct table_entry *entry = table_insert(&sampler->threads, &tid, sizeof(tid), NULL);
	if (entry->pointer)
		return entry->pointer;
	return entry->pointer = NEW(struct thread);
}

/* Records tell only of the names that change while we watch. */
static const char *thread_name(struct perf_sampler *sampler, pid_t pid, pid_t tid)
{
	struct thread *thread = find_thread(sampler, tid);
	if (thread->name[0] == '\0') {
		struct thread_status status;
		snprintf(thread->name, sizeof(thread->name), "%s",
			 thread_status_read(pid, tid, &status) ? status.name : "[unknown]");
	}
	return thread->name;
}

static void track_threads(struct perf_sampler *sampler, const struct perf_record *record)
{
	struct reader body = record->body;
	uint32_t ids[4]; /* In COMM: pid, tid. In FORK and EXIT: pid, parent's pid, tid, parent's tid. */
	const char *name;
	if (record->type == PERF_RECORD_COMM && read_bytes(&body, 2 * sizeof(ids[0]), ids) &&
	    read_string(&body, &name)) {
		struct thread *thread = find_thread(sampler, ids[1]);
		snprintf(thread->name, sizeof(thread->name), "%s", name);
		thread->is_in_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	} else if (record->type == PERF_RECORD_FORK && read_bytes(&body, sizeof(ids), ids) && ids[2] != ids[3]) {
		name = thread_name(sampler, ids[1], ids[3]);
		memcpy(find_thread(sampler, ids[2])->name, name, THREAD_NAME_SIZE);
	} else if (record->type == PERF_RECORD_EXIT && read_bytes(&body, sizeof(ids), ids)) {
		struct table_entry *entry = table_find(&sampler->threads, &ids[2], sizeof(pid_t));
		if (entry) {
			free(entry->pointer);
			table_remove(&sampler->threads, entry);
		}
	}
}

static enum stack_cut read_copy(void *context, uint64_t address, uint64_t *out)
{
	const struct sample *sample = context;
	struct reader stack = sample->stack;
	uint64_t offset = address - sample->registers.value[UNWIND_SP];
	if (reader_seek(&stack, offset) && read_u64(&stack, out))
		return CUT_NONE;
	return sample->is_copy_full || offset >= STACK_COPY_SIZE ? CUT_COPY : CUT_MEMORY;
}

static enum stack_cut add_user_frames(struct perf_sampler *sampler, const struct perf_record *record,
				      struct sample *sample)
{
	struct walker *walker = &sampler->walker;
	if (sample->abi == PERF_SAMPLE_REGS_ABI_NONE)
		return CUT_NONE;
	if (sample->abi == PERF_SAMPLE_REGS_ABI_32)
		return CUT_32_BIT;
	struct walk walk = {
		.space = spaces_find(walker->spaces, record->pid, record->time),
		.time = record->time,
		.registers = sample->registers,
		.read = read_copy,
		.context = sample,
	};
	size_t kernel_count = walker->frames.count;
	enum stack_cut cut = walker_walk(walker, &walk);
	bool is_in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	struct thread *thread = find_thread(sampler, record->tid);
	thread->is_in_exec &= is_in_kernel && cut != CUT_NONE;
	if (!thread->is_in_exec)
		return cut;
	walker->frames.count = kernel_count;
	return CUT_NONE;
}

static void add_sample(struct perf_sampler *sampler, const struct perf_record *record)
{
	struct sample sample;
	if (!parse_sample(record->body, &sample))
		return;
	struct walker *walker = &sampler->walker;
	uint64_t period = NS_PER_SECOND / walker->run->options->frequency;
	struct stack_sample walked = {
		.event = { .time = record->time - period,
			   .duration = period,
			   .weight = period,
			   .count = 1,
			   .cpu = EVENT_NO_CPU },
		.thread = { .pid = record->pid, .tid = record->tid },
	};
	memcpy(walked.thread.name, thread_name(sampler, record->pid, record->tid), THREAD_NAME_SIZE);
	walker->frames.count = 0;
	frames_add_kernel(&walker->frames, (const uint64_t *)sample.kernel_chain.at,
			  reader_left(&sample.kernel_chain) / sizeof(uint64_t));
	walked.event.cut = add_user_frames(sampler, record, &sample);
	walker_add(walker, walked);
}

static void handle_record(void *context, const struct perf_record *record)
{
	struct perf_sampler *sampler = context;
	if (record->type == PERF_RECORD_SAMPLE) {
		sampler->sample_count++;
		add_sample(sampler, record);
	} else {
		spaces_apply(sampler->walker.spaces, record);
		track_threads(sampler, record);
	}
}

static void *read_rings(void *argument)
{
	struct perf_sampler *sampler = argument;
	helper_thread_be_prompt();
	struct pollfd fds[] = {
		{ .fd = sampler->stop_request, .events = POLLIN },
		{ .fd = perf_events_fd(sampler->events), .events = POLLIN },
	};
	do {
		poll(fds, ARRAY_LEN(fds), DRAIN_INTERVAL_MS);
		uint64_t now = monotonic_ns();
		perf_events_drain(sampler->events, handle_record, sampler);
		spaces_forget_before(sampler->walker.spaces, now);
	} while (!fds[0].revents);
	return NULL;
}

static struct error *open_events(struct perf_sampler *sampler)
{
	struct live_run *run = sampler->walker.run;
	struct error *kernel_refusal = try_event(run->options, true);
	run->result->misses_kernel = kernel_refusal != NULL;
	error_free(kernel_refusal);
	if (!run->result->misses_kernel)
		live_expect_kernel(run);

	struct perf_event_attr attr = event_attributes(run->options, !run->result->misses_kernel);
	TRY(perf_events_new(&attr, RING_SIZE, &sampler->events));
	if (run->options->all) {
		TRY(perf_events_add(sampler->events, PERF_EVERY_PROCESS));
		spaces_see_everything(sampler->walker.spaces);
	} else {
		VEC_FOR (pid, &run->pids)
			TRY(error_wrap(perf_events_add(sampler->events, *pid), "cannot sample pid %d", *pid));
	}
	if (attr.enable_on_exec) {
		/* Its events start a moment before the record that tells of the exec. */
		find_thread(sampler, run->pids.items[0])->is_in_exec = true;
		return NULL;
	}
	perf_events_enable(sampler->events);
	VEC_FOR (pid, &run->pids)
		TRY(spaces_read(sampler->walker.spaces, *pid));
	return NULL;
}

static struct error *open_source(struct live_run *run, void **state)
{
	struct perf_sampler *sampler = *state = NEW(struct perf_sampler);
	walker_init(&sampler->walker, run);
	sampler->stop_request = eventfd(0, EFD_CLOEXEC);
	if (sampler->stop_request < 0)
		return error_errno(errno, "cannot start sampling");
	TRY(open_events(sampler));
	TRY(require_spare_descriptors());
	return walker_start(&sampler->walker, read_rings, sampler);
}

static struct error *collect(void *state)
{
	struct perf_sampler *sampler = state;
	walker_collect(&sampler->walker);
	return NULL;
}

static void stop_reading(struct perf_sampler *sampler)
{
	eventfd_write(sampler->stop_request, 1);
	walker_join(&sampler->walker);
}

static struct error *finish(void *state)
{
	struct perf_sampler *sampler = state;
	stop_reading(sampler);
	perf_events_disable(sampler->events);
	perf_events_drain(sampler->events, handle_record, sampler);
	uint64_t dropped = perf_events_lost(sampler->events);
	sampler->walker.run->result->lost +=
		dropped + perf_events_missed(sampler->events, sampler->sample_count + dropped);
	return collect(sampler);
}

static void close_source(void *state)
{
	struct perf_sampler *sampler = state;
	if (sampler->stop_request >= 0) {
		stop_reading(sampler);
		close(sampler->stop_request);
	}
	perf_events_free(sampler->events);
	walker_deinit(&sampler->walker);
	TABLE_FOR (entry, &sampler->threads)
		free(entry->pointer);
	table_deinit(&sampler->threads);
	free(sampler);
}

static struct error *record(const struct sampler_options *options, struct sampling_result *result)
{
	static const struct live_source source = {
		.open = open_source, .collect = collect, .finish = finish, .close = close_source
	};
	return live_record(&source, options, result);
}

const struct sampler sampler_perf = { "perf", "perf events", check, record };
