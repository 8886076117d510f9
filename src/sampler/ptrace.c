/*
 * Sampling by ptrace, which needs no privilege at all for one's own child.
 *
 * At each tick the threads that are running are stopped, and each stack is walked where it lies, so it can be of any
 * size. Sleeping threads are never stopped, since some calls would fail with EINTR. Ticks come late when the machine is
 * busy, and a "running" thread may only be waiting for a CPU, so a stack is weighed by the CPU time that its thread has
 * used since its last sample. What a thread uses after its last one is told as unsampled.
 *
 * The kernel drops an ignored signal only if the thread that it is meant for is not traced. Otherwise the signal wakes
 * some thread, and cuts its call short. So a thread is traced only for the moment of its sample. A child's end can
 * still come in its parent's moment, and wake another thread of that process: those stay traced, so that their calls
 * can be mended.
 *
 * The walker's thread is the tracer. When it ends, the kernel lets all tracees go.
 */
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/helper_thread.h"
#include "sampler/cut_call.h"
#include "sampler/family.h"
#include "system/kernel/privilege.h"
#include "system/process/tracee.h"

enum {
	BLOCK_SIZE = 4096,	 /* No larger than a page, so that a block is there whole or not at all. */
	SLEEPERS_EACH_TICK = 32, /* Looking at a thread costs some microseconds, and there can be thousands. */
	LATE_PERIODS = 2,
	REST_FACTOR = 4, /* Ticks are spaced out, so that threads run at least this much longer than they are held. */
};

struct ptrace_sampler {
	struct walker walker;
	struct live_run *run;
	sem_t may_begin;
	_Atomic bool must_stop;
	_Atomic bool has_stopped;
	_Atomic pid_t seizing; /* The process, while the tracer seizes one of its threads. */

	/* The tracer's, while it runs. */
	uint64_t period_ns;
	struct family family;
	struct charges charges;
	size_t tick_count;
	uint64_t last_cost_ns; /* Of a sample. */
	uint64_t rest_ns;      /* Earned by the samples of this tick. */
};

struct stack_reader {
	pid_t tid;
	uint64_t block_address;
	uint64_t block[BLOCK_SIZE / sizeof(uint64_t)];
};

static enum stack_cut read_stack(void *context, uint64_t address, uint64_t *out)
{
	struct stack_reader *reader = context;
	uint64_t block_address = address / BLOCK_SIZE * BLOCK_SIZE;
	if (block_address != reader->block_address) {
		struct iovec ours = { reader->block, BLOCK_SIZE };
		struct iovec theirs = { (void *)block_address, BLOCK_SIZE };
		bool has_block = process_vm_readv(reader->tid, &ours, 1, &theirs, 1, 0) == BLOCK_SIZE;
		reader->block_address = has_block ? block_address : UINT64_MAX;
	}
	if (block_address == reader->block_address && address % sizeof(*out) == 0) {
		*out = reader->block[address % BLOCK_SIZE / sizeof(*out)];
		return CUT_NONE;
	}
	errno = 0;
	*out = ptrace(PTRACE_PEEKDATA, reader->tid, address, 0L);
	return errno ? CUT_MEMORY : CUT_NONE;
}

/* False if the thread has been killed meanwhile. */
static bool walk_thread(struct walker *walker, const struct family_thread *thread, uint8_t *cut)
{
	struct user_regs_struct registers;
	walker->frames.count = 0;
	*cut = CUT_32_BIT;
	errno = 0;
	if (!tracee_get_registers(thread->tid, &registers))
		return !errno;
	/* Nothing tells a tracer of mmap(), and a library may have been replaced since the last tick. */
	error_free(spaces_read(walker->spaces, thread->pid));
	struct stack_reader reader = { .tid = thread->tid, .block_address = UINT64_MAX };
	struct walk walk = {
		.space = spaces_find(walker->spaces, thread->pid, SPACES_NOW),
		.time = SPACES_NOW,
		.read = read_stack,
		.context = &reader,
	};
	registers_from_ptrace(&registers, &walk.registers);
	*cut = walker_walk(walker, &walk);
	return *cut == CUT_NONE || tracee_get_registers(thread->tid, &registers);
}

static void take_sample(struct ptrace_sampler *sampler, struct family_thread *thread)
{
	family_charge(&sampler->family, thread);
	uint64_t rounded_ns = thread->charged_ns + sampler->period_ns / 2;
	uint64_t count = (rounded_ns - MIN(rounded_ns, thread->counted_ns)) / sampler->period_ns;
	uint64_t weight = count * sampler->period_ns;
	struct stack_sample sample = {
		.event = { .time = monotonic_ns() - weight,
			   .duration = weight,
			   .weight = weight,
			   .count = count,
			   .cpu = thread->status.cpu },
		.thread = family_identify(thread),
	};
	if (count == 0 || !cut_call_unwrap(thread->tid))
		return;
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool is_alive = walk_thread(&sampler->walker, thread, &sample.event.cut);
	uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
	/* One slow sample has only met a new file. Many mean deep stacks, or thousands of mappings. */
	sampler->rest_ns += REST_FACTOR * MIN(cost, sampler->last_cost_ns);
	sampler->last_cost_ns = cost;
	if (!is_alive)
		return;
	thread->counted_ns += weight;
	ledger_add_sample(&sampler->charges.ledger, sample);
}

/* What is told as unsampled must not weigh on a later sample too. A thread keeps as much as a late tick explains. */
static void charge_threads(void *context, bool will_settle)
{
	struct ptrace_sampler *sampler = context;
	if (!will_settle)
		return;
	TABLE_FOR (entry, &sampler->family.threads) {
		struct family_thread *thread = entry->pointer;
		if (!thread->status.name[0] && !family_look_at(thread))
			continue;
		family_charge(&sampler->family, thread);
		if (thread->charged_ns > thread->counted_ns + LATE_PERIODS * sampler->period_ns)
			thread->counted_ns = thread->charged_ns;
	}
}

static bool must_stay_traced(const struct family_thread *thread)
{
	return CAN_MEND_CALLS && thread->is_beside_parent;
}

/* It fails for a thread that has gone, is under a debugger, or has become another user's. */
static void seize(struct ptrace_sampler *sampler, struct family_thread *thread)
{
	sampler->seizing = thread->pid;
	thread->is_seized = thread->is_seized || ptrace(PTRACE_SEIZE, thread->tid, 0, 0L) == 0;
	sampler->seizing = 0;
}

/*
 * On the main thread. Seizing waits for an exec to finish, and that waits until the threads which it has killed are
 * reaped, which the tracer cannot do meanwhile.
 */
static void unblock_tracer(struct ptrace_sampler *sampler)
{
	const pid_t pid = sampler->seizing;
	AUTO_VEC struct int_list tids = { 0 };
	if (pid)
		error_free(process_threads(pid, &tids));
	VEC_FOR (tid, &tids) {
		if (sampler->seizing == pid && *tid != pid && !is_live_thread(pid, *tid))
			waitpid(*tid, NULL, WNOHANG | __WALL);
	}
}

static void interrupt(struct ptrace_sampler *sampler, struct family_thread *thread)
{
	seize(sampler, thread);
	thread->is_seized = thread->is_interrupted = ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0L) == 0;
}

/* If the parent took the signal as it went on, the thread that was woken for it would not stop to be mended. */
static void stop_woken_siblings(struct ptrace_sampler *sampler, const struct family_thread *parent)
{
	struct __ptrace_peeksiginfo_args first = { .flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1 };
	if (ptrace(PTRACE_PEEKSIGINFO, parent->tid, &first, &(siginfo_t){ 0 }) <= 0)
		return;
	TABLE_FOR (entry, &sampler->family.threads) {
		struct family_thread *thread = entry->pointer;
		if (thread->pid == parent->pid && thread != parent && thread->is_seized && !thread->is_interrupted &&
		    family_look_at(thread) && thread->status.is_running)
			interrupt(sampler, thread);
	}
}

/* Returns false when the command has ended. Its zombie is for the main thread to reap. */
static bool serve_stop(struct ptrace_sampler *sampler, const struct tracee_stop *stop)
{
	if (stop->kind == STOP_ENDED) {
		if (sampler->run->options->command && stop->tid == sampler->run->pids.items[0])
			return false;
		family_forget(&sampler->family, stop->tid);
		charges_reap_orphans(&sampler->charges);
		tracee_reap(stop->tid);
		return true;
	}
	/* One that has exec'd under a new id may be unknown. */
	struct family_thread unknown = { 0 }, *thread = family_find(&sampler->family, stop->tid) ?: &unknown;
	if (stop->kind == STOP_PAUSED && thread->is_interrupted)
		take_sample(sampler, thread);
	if (stop->kind != STOP_JOB)
		cut_call_mend(sampler->walker.spaces, stop->tid, stop->kind == STOP_SIGNAL ? stop->signal : 0);
	if (thread->has_had_children && thread->has_had_siblings)
		stop_woken_siblings(sampler, thread);
	/* A stop of any kind uses the interrupt up. */
	thread->is_interrupted = false;
	thread->is_seized = must_stay_traced(thread);
	tracee_resume(stop, thread->is_seized ? PTRACE_CONT : PTRACE_DETACH);
	return true;
}

static void interrupt_running_threads(struct ptrace_sampler *sampler)
{
	const struct table *threads = &sampler->family.threads;
	size_t stride = 1 + threads->entries.count / SLEEPERS_EACH_TICK;
	size_t turn = sampler->tick_count++;
	for (size_t i = threads->entries.count; i--;) {
		struct family_thread *thread = threads->entries.items[i].pointer;
		bool has_turn = turn++ % stride == 0;
		if (!thread->was_running && !has_turn)
			continue;
		if (!family_look_at(thread)) {
			family_forget(&sampler->family, thread->tid);
			continue;
		}
		thread->was_running = thread->status.is_running && !thread->status.is_exiting;
		if (thread->was_running && !thread->is_interrupted)
			interrupt(sampler, thread);
		else if (must_stay_traced(thread))
			seize(sampler, thread);
	}
}

/* Each stop is announced by a SIGCHLD, which is blocked in every thread. False if none has come. */
static bool wait_for_stop(uint64_t timeout_ns)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	return sigtimedwait(&set, NULL, &(struct timespec){ .tv_nsec = MIN(timeout_ns, LIVE_TURN_MS * NS_PER_MS) }) > 0;
}

static bool is_any_interrupted(const struct ptrace_sampler *sampler)
{
	TABLE_FOR (entry, &sampler->family.threads) {
		if (((const struct family_thread *)entry->pointer)->is_interrupted)
			return true;
	}
	return false;
}

static void run_ticks(struct ptrace_sampler *sampler)
{
	uint64_t next_tick = 0;
	uint64_t give_up_at = UINT64_MAX;
	for (;;) {
		uint64_t now = monotonic_ns();
		if (sampler->must_stop) {
			/* Stops that are on their way are served first, so that they cause no EINTR. */
			give_up_at = MIN(give_up_at, now + 4 * LIVE_TURN_MS * NS_PER_MS);
			next_tick = give_up_at;
			if (now >= give_up_at || !is_any_interrupted(sampler))
				return;
		} else if (now >= next_tick) {
			charges_update(&sampler->charges, now);
			family_update(&sampler->family, now);
			interrupt_running_threads(sampler);
			spaces_forget_before(sampler->walker.spaces, now);
			next_tick = now + sampler->period_ns;
			sampler->rest_ns = 0;
		}
		struct tracee_stop stop;
		if (!tracee_wait(0, false, &stop)) {
			/* Where ticks are far apart. No thread is being held then. */
			if (!wait_for_stop(next_tick - MIN(next_tick, monotonic_ns())))
				charges_update(&sampler->charges, monotonic_ns());
			continue;
		}
		if (!serve_stop(sampler, &stop))
			return;
		if (stop.kind == STOP_PAUSED && sampler->rest_ns)
			next_tick = MAX(next_tick, monotonic_ns() + sampler->rest_ns);
	}
}

static void *trace(void *argument)
{
	struct ptrace_sampler *sampler = argument;
	helper_thread_be_prompt();
	while (sem_wait(&sampler->may_begin) < 0)
		continue;
	run_ticks(sampler);
	sampler->has_stopped = true;
	return NULL;
}

/* On a thread that then ends, since only a tracee that is stopped can be let go in any other way. */
static void *try_seizing(void *argument)
{
	const pid_t pid = *(const pid_t *)argument;
	AUTO_VEC struct int_list tids = { 0 };
	struct error *error = process_threads(pid, &tids);
	/* The first thread may have exited. */
	VEC_FOR (tid, &tids) {
		error_free(error);
		error = tracee_seize(*tid, 0);
		if (!error || error->code != ESRCH)
			break;
	}
	return error;
}

static struct error *check_access(pid_t pid)
{
	pthread_t thread;
	void *error;
	int code = helper_thread_start(try_seizing, &pid, &thread);
	if (code)
		return error_errno(code, "cannot start sampling");
	pthread_join(thread, &error);
	return error;
}

static struct error *open_source(struct live_run *run, void **state)
{
	struct ptrace_sampler *sampler = *state = NEW(struct ptrace_sampler);
	*sampler = (struct ptrace_sampler){ .run = run, .period_ns = NS_PER_SECOND / run->options->frequency };
	walker_init(&sampler->walker, run);
	sampler->family = (struct family){ .spaces = sampler->walker.spaces, .charges = &sampler->charges };
	sem_init(&sampler->may_begin, 0, 0);
	sigset_t child_signal;
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &child_signal, NULL);
	signal(SIGCHLD, SIG_DFL); /* An ignored one is not sent. */

	for (size_t i = 0; i < run->named_count; i++)
		TRY(check_access(run->pids.items[i]));
	charges_start(&sampler->charges, &sampler->walker, charge_threads, sampler);
	charges_adopt_orphans(&sampler->charges);
	family_start(&sampler->family, run);
	return walker_start(&sampler->walker, trace, sampler);
}

/* Until now a command was a copy of dowse. */
static void begin(void *state)
{
	sem_post(&((struct ptrace_sampler *)state)->may_begin);
}

static struct error *collect(void *state)
{
	struct ptrace_sampler *sampler = state;
	unblock_tracer(sampler);
	walker_collect(&sampler->walker);
	return NULL;
}

static void end_tracer(struct ptrace_sampler *sampler)
{
	sampler->must_stop = true;
	begin(sampler);
	if (sampler->walker.is_running)
		pthread_kill(sampler->walker.thread, SIGCHLD);
	while (sampler->walker.is_running && !sampler->has_stopped) {
		unblock_tracer(sampler);
		poll(NULL, 0, 1);
	}
	walker_join(&sampler->walker);
}

static struct error *finish(void *state)
{
	struct ptrace_sampler *sampler = state;
	end_tracer(sampler);
	charges_finish(&sampler->charges);
	return collect(sampler);
}

static void close_source(void *state)
{
	struct ptrace_sampler *sampler = state;
	end_tracer(sampler);
	walker_deinit(&sampler->walker);
	family_deinit(&sampler->family);
	charges_deinit(&sampler->charges);
	free(sampler);
}

static struct error *check(const struct sampler_options *options)
{
	if (options->mode != SAMPLE_ON_CPU)
		return error_new("it sees only time on the CPU");
	return options->all ? error_new("it cannot watch the whole system") : privilege_check_ptrace();
}

static struct error *record(const struct sampler_options *options, struct sampling_result *result)
{
	static const struct live_source source = {
		.open = open_source, .collect = collect, .finish = finish, .close = close_source, .begin = begin
	};
	return live_record(&source, options, result);
}

const struct sampler sampler_ptrace = { "ptrace", "ptrace", check, record };
