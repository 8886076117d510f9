/*
 * Sampling by perf events, which an ordinary user may open on their own processes at perf_event_paranoid 2 or less.
 *
 * The kernel copies the registers and the top of the stack into a ring, and the walk is done here. Each sample takes
 * 64 KB of the ring however little of that is stack, and the locked-memory limit may allow a ring of only a few. So the
 * rings are emptied promptly, on a thread of their own.
 *
 * Each thread has a sampling clock of its own, so one that ends within a period is never sampled. Its time is told as
 * unsampled. Events on whole CPUs would catch it, but would copy the stacks of other processes too.
 */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "sampler/perf_threads.h"
#include "system/kernel/descriptors.h"
#include "system/kernel/privilege.h"

enum {
	STACK_COPY_SIZE = 65528, /* The most that a record's 16-bit size allows. */
	RING_SIZE = 4 << 20,
	DRAIN_INTERVAL_MS = 5, /* A new mapping wakes nobody, and its file must be opened while it is there. */
};

struct perf_sampler {
	struct walker walker;
	struct perf_events *events;
	int stop_request;
	struct perf_threads threads;
	struct charges charges; /* Unused for the whole system, where no thread is too short for a sample. */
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
		.context_switch = !options->all,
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
	struct perf_task *thread = perf_threads_get(&sampler->threads, record->tid);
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
			   .cpu = record->cpu },
		.thread = perf_threads_identify(&sampler->threads, record->pid, record->tid),
	};
	walker->frames.count = 0;
	frames_add_kernel(&walker->frames, (const uint64_t *)sample.kernel_chain.at,
			  reader_left(&sample.kernel_chain) / sizeof(uint64_t));
	walked.event.cut = add_user_frames(sampler, record, &sample);
	if (sampler->threads.charges)
		ledger_add_sample(&sampler->charges.ledger, walked);
	else
		walker_add(walker, walked);
}

/* A child that inherits no event is announced all the same, and its end is not. */
static bool is_unwanted_fork(const struct perf_sampler *sampler, const struct perf_record *record)
{
	struct perf_task_ids ids;
	return sampler->walker.run->options->no_children && record->type == PERF_RECORD_FORK &&
	       perf_record_task(record, &ids) && ids.pid != ids.parent_pid;
}

static void handle_record(void *context, const struct perf_record *record)
{
	struct perf_sampler *sampler = context;
	if (is_unwanted_fork(sampler, record))
		return;
	perf_threads_apply(&sampler->threads, record);
	if (record->type == PERF_RECORD_SAMPLE) {
		sampler->sample_count++;
		add_sample(sampler, record);
	} else {
		spaces_apply(sampler->walker.spaces, record);
	}
}

static void drain(void *context, UNUSED bool will_settle)
{
	struct perf_sampler *sampler = context;
	const uint64_t now = monotonic_ns();
	perf_events_drain(sampler->events, handle_record, sampler);
	perf_threads_run_until(&sampler->threads, now);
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
		drain(sampler, false);
		if (sampler->threads.charges)
			charges_update(&sampler->charges, now);
		spaces_forget_before(sampler->walker.spaces, now);
	} while (!fds[0].revents);
	return NULL;
}

/* A descendant may have ended since it was listed, or be another user's. Its time is counted all the same. */
static struct error *add_process(struct perf_sampler *sampler, pid_t pid, bool is_named)
{
	struct error *error = perf_events_add(sampler->events, pid);
	if (!error)
		return NULL;
	const int code = error->code;
	if (is_named || (code != ESRCH && code != EACCES && code != EPERM))
		return error_wrap(error, "cannot sample pid %d", pid);
	if (code != ESRCH)
		notice(sampler->walker.run->options->notices, NOTICE_WARNING, "cannot sample pid %d: %s", pid,
		       strerror(code));
	error_free(error);
	return NULL;
}

/*
 * A child that begins after its parent has the events inherits them, and must not get a second set. One that begins
 * between the listing and then would get none, so the children are listed anew at the last moment.
 */
static struct error *add_targets(struct perf_sampler *sampler, struct pid_list *pids)
{
	const struct live_run *run = sampler->walker.run;
	perf_events_skip_children(sampler->events, run->options->no_children);
	TRY(perf_events_open_rings(sampler->events));
	for (size_t i = 0; i < run->named_count; i++)
		VEC_PUSH(pids, run->pids.items[i]);
	for (size_t i = 0; i < pids->count; i++) {
		if (!run->options->no_children)
			pids_add_children(pids, pids->items[i]);
		TRY(add_process(sampler, pids->items[i], i < run->named_count));
	}
	return NULL;
}

static struct error *read_spaces(struct perf_sampler *sampler, const struct pid_list *pids)
{
	for (size_t i = 0; i < pids->count; i++) {
		struct error *error = spaces_read(sampler->walker.spaces, pids->items[i]);
		if (error && i < sampler->walker.run->named_count)
			return error;
		error_free(error); /* As in add_process(). */
	}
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
	AUTO_VEC struct pid_list pids = { 0 };
	if (run->options->all) {
		TRY(perf_events_add(sampler->events, PERF_EVERY_PROCESS));
		spaces_see_everything(sampler->walker.spaces);
	} else {
		TRY(add_targets(sampler, &pids));
		sampler->threads.charges = &sampler->charges;
		charges_start(&sampler->charges, &sampler->walker, drain, sampler);
	}
	if (attr.enable_on_exec) {
		/* Its events start a moment before the record that tells of the exec. */
		perf_threads_get(&sampler->threads, run->pids.items[0])->is_in_exec = true;
		return NULL;
	}
	perf_events_enable(sampler->events);
	return read_spaces(sampler, run->options->all ? &run->pids : &pids);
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

/* The kernel counts the records of every kind that it drops. No more of them were samples than there was time for. */
static uint64_t count_lost(const struct perf_sampler *sampler)
{
	uint64_t dropped = perf_events_lost(sampler->events);
	if (sampler->threads.charges) {
		const struct ledger *ledger = &sampler->charges.ledger;
		const uint64_t unsampled_ns = MAX(ledger->charged_ns - ledger->sampled_ns, 0);
		dropped = MIN(dropped, 1 + unsampled_ns / (NS_PER_SECOND / sampler->walker.run->options->frequency));
	}
	return dropped + perf_events_missed(sampler->events, sampler->sample_count + dropped);
}

static struct error *finish(void *state)
{
	struct perf_sampler *sampler = state;
	stop_reading(sampler);
	perf_events_disable(sampler->events);
	if (sampler->threads.charges)
		charges_finish(&sampler->charges);
	else
		drain(sampler, false);
	sampler->walker.run->result->lost += count_lost(sampler);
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
	perf_threads_deinit(&sampler->threads);
	charges_deinit(&sampler->charges);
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
