#include "system/process/run.h"

#include <signal.h>

#include "base/clock.h"

/*
 * timeout(1) and sudo deliver one request twice: to dowse, and to its process group, which has reached the command too.
 * So for this long further signals are echoes, and a signal is passed on only if the command still runs afterwards.
 */
#define ECHO_NS (250 * NS_PER_MS)
#define TERMINATION_NS (2 * NS_PER_SECOND)

void run_init(struct run *run, const struct run_options *options)
{
	*run = (struct run){ .options = *options };
}

void run_deinit(struct run *run)
{
	run_end_commands(run);
	VEC_FOR (entry, &run->targets)
		target_close(entry->target);
	interrupts_release(run->interrupts);
	vec_deinit(&run->targets);
	vec_deinit(&run->ended);
	vec_deinit(&run->fds);
}

static void add_target(struct run *run, struct target *target, bool is_launched)
{
	VEC_PUSH(&run->targets, { .target = target, .is_launched = is_launched });
	run_watch(run, target_fd(target));
}

struct error *run_launch(struct run *run, const struct launch_options *options)
{
	struct target *target;
	TRY(target_launch(options, &target));
	add_target(run, target, true);
	return NULL;
}

struct error *run_attach(struct run *run, pid_t pid)
{
	struct target *target;
	TRY(target_attach(pid, &target));
	add_target(run, target, false);
	return NULL;
}

static struct pollfd *find_watched(const struct run *run, int fd)
{
	VEC_FOR (watched, &run->fds) {
		if (watched->fd == fd)
			return watched;
	}
	return NULL;
}

void run_watch(struct run *run, int fd)
{
	if (fd >= 0 && !find_watched(run, fd))
		VEC_PUSH(&run->fds, { .fd = fd, .events = POLLIN });
}

bool run_is_ready(const struct run *run, int fd)
{
	const struct pollfd *watched = find_watched(run, fd);
	return watched && watched->revents;
}

struct error *run_catch_signals(struct run *run)
{
	TRY(interrupts_catch(&run->interrupts));
	interrupts_set_force(run->options.can_be_stuck);
	run_watch(run, interrupts_fd(run->interrupts));
	return NULL;
}

struct error *run_release(struct run *run)
{
	run->start_ns = monotonic_ns();
	VEC_FOR (entry, &run->targets)
		TRY(target_release(entry->target));
	return NULL;
}

void run_stop(struct run *run)
{
	run->is_over = true;
}

static bool is_running_command(const struct run_target *entry)
{
	return entry->is_launched && !entry->has_ended;
}

/* A signal of 0 only asks whether there are any. */
static bool signal_commands(const struct run *run, int signal)
{
	bool has_any = false;
	VEC_FOR (entry, &run->targets) {
		if (is_running_command(entry))
			target_signal(entry->target, signal);
		has_any |= is_running_command(entry);
	}
	return has_any;
}

static void take_exits(struct run *run)
{
	VEC_FOR (entry, &run->targets) {
		if (entry->has_ended || !run_is_ready(run, target_fd(entry->target)))
			continue;
		*find_watched(run, target_fd(entry->target)) = (struct pollfd){ .fd = -1 };
		entry->has_ended = true;
		entry->wait_status = target_reap(entry->target);
		VEC_PUSH(&run->ended, target_pid(entry->target));
		run->is_over |= run->ended.count == run->targets.count;
	}
}

/* Skips the echoes. */
static bool take_request(struct run *run, struct interrupt *out)
{
	while (run->interrupts && interrupts_take(run->interrupts, out)) {
		if (out->time >= run->echoes_until_ns) {
			run->echoes_until_ns = out->time + ECHO_NS;
			return true;
		}
	}
	return false;
}

static void take_signals(struct run *run, uint64_t now)
{
	for (struct interrupt request; take_request(run, &request); run->was_signalled = true) {
		run->is_over |= run->was_signalled || run->options.ends_at_first_signal || !signal_commands(run, 0);
		if (run->is_over)
			continue;
		run->signal_to_forward = request.has_reached_group ? 0 : request.signal;
		interrupts_set_force(run->options.can_be_stuck);
	}
	if (run->signal_to_forward && !run->is_over && now >= run->echoes_until_ns) {
		signal_commands(run, run->signal_to_forward);
		run->signal_to_forward = 0;
	}
}

static uint64_t time_until(uint64_t time)
{
	return time - MIN(time, monotonic_ns());
}

static void wait_for(struct pollfd *fds, size_t count, uint64_t ns)
{
	struct timespec timeout = { .tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND };
	for (size_t i = 0; i < count; i++)
		fds[i].revents = 0;
	ppoll(fds, count, &timeout, NULL);
}

struct error *run_loop(struct run *run, struct run_work *work)
{
	const uint64_t duration = run->options.duration_ns;
	while (!run->is_over) {
		uint64_t patience = work->patience_ns(work);
		if (duration)
			patience = MIN(patience, duration - MIN(duration, monotonic_ns() - run->start_ns));
		if (run->signal_to_forward)
			patience = MIN(patience, time_until(run->echoes_until_ns));
		wait_for(run->fds.items, run->fds.count, patience);

		uint64_t now = monotonic_ns();
		run->elapsed_ns = now - run->start_ns;
		run->is_over |= duration && run->elapsed_ns >= duration;
		take_exits(run);
		take_signals(run, now);
		if (!run->is_over)
			TRY(work->turn(work));
	}
	return NULL;
}

/* False if the user is impatient. */
static bool wait_for_exit(struct run *run, struct target *target, uint64_t deadline)
{
	struct pollfd fds[] = { { .fd = target_fd(target), .events = POLLIN },
				{ .fd = interrupts_fd(run->interrupts), .events = POLLIN } };
	for (struct interrupt request; !fds[0].revents && time_until(deadline);) {
		wait_for(fds, ARRAY_LEN(fds), time_until(deadline));
		if (take_request(run, &request))
			return false;
	}
	return true;
}

void run_end_commands(struct run *run)
{
	/* One that was never released has nothing to clean up. */
	if (!run->start_ns || !signal_commands(run, SIGTERM))
		return;
	run->start_ns = 0;
	signal_commands(run, SIGCONT);
	interrupts_set_force(false);
	const uint64_t deadline = monotonic_ns() + TERMINATION_NS;
	VEC_FOR (entry, &run->targets) {
		if (is_running_command(entry) && !wait_for_exit(run, entry->target, deadline))
			break;
	}
	signal_commands(run, SIGKILL);
	interrupts_set_force(run->options.can_be_stuck);
}

bool run_command_status(const struct run *run, int *out)
{
	const struct run_target *first = run->targets.items;
	if (!first || !first->is_launched || !first->has_ended)
		return false;
	*out = first->wait_status;
	return true;
}
