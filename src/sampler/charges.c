#include "sampler/charges.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"

/* Often, since what a target uses after the last reading can be gone with it. */
#define READING_INTERVAL_NS (10 * NS_PER_MS)
#define SETTLEMENT_INTERVAL_NS NS_PER_SECOND
/* The time for children is two numbers, each rounded down to 10 ms. */
#define CHILDREN_ROUNDING_NS (20 * NS_PER_MS)

enum { READING_REST_FACTOR = 200 };

DEFINE_MAP_FUNCTIONS(charged_processes, pid_t, map_hash_bytes, map_equal_bytes);

void charges_deinit(struct charges *charges)
{
	if (charges->adopts_orphans)
		prctl(PR_SET_CHILD_SUBREAPER, 0L);
	ledger_deinit(&charges->ledger);
	charged_processes_deinit(&charges->processes);
}

static struct charged_process *find(const struct charges *charges, pid_t pid)
{
	struct charged_processes_entry *entry = charged_processes_find(&charges->processes, pid);
	return entry ? &entry->value : NULL;
}

void charges_add_process(struct charges *charges, pid_t pid, pid_t parent)
{
	bool is_new;
	struct charged_processes_entry *entry = charged_processes_insert(&charges->processes, pid, &is_new);
	if (is_new)
		entry->value = (struct charged_process){ .owner.pid = pid, .parent = parent };
}

bool charges_add_thread_time(struct charges *charges, const struct sample_thread *thread, uint64_t ns, uint64_t since,
			     uint64_t until)
{
	struct charged_process *process = find(charges, thread->pid);
	if (!process)
		return false;
	if (thread->tid == thread->pid || !process->owner.name[0])
		memcpy(process->owner.name, thread->name, THREAD_NAME_SIZE);
	process->threads_ahead_ns += (int64_t)ns;
	process->threads_recent_ns += since >= charges->read_at ? ns : 0;
	ledger_charge(&charges->ledger, thread, (int64_t)ns, since, until);
	ledger_charge(&charges->ledger, &process->owner, -(int64_t)ns, since, until);
	return true;
}

static void charge(struct charges *charges, const struct charged_process *process, uint64_t ns)
{
	if (ns)
		ledger_charge(&charges->ledger, &process->owner, (int64_t)ns, charges->entered_until, monotonic_ns());
}

/* Takes as much from both as the smaller has. */
static void cancel(uint64_t *a, uint64_t *b)
{
	const uint64_t common = MIN(*a, *b);
	*a -= common;
	*b -= common;
}

static uint64_t cpu_ns_in(const struct rusage *usage)
{
	return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_SECOND +
	       (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US;
}

static uint64_t own_reaped_ns(void)
{
	struct rusage usage;
	getrusage(RUSAGE_CHILDREN, &usage);
	return cpu_ns_in(&usage);
}

/* Returns what its clock has gained. One that has not run cannot have reaped a child, and costs no more than that. */
static uint64_t read_process(const struct charges *charges, struct charged_process *process)
{
	uint64_t clock;
	struct process_status status;
	process->has_gone = !process_cpu_time(process->owner.pid, &clock);
	if (process->has_gone || (clock <= process->clock_ns && process->expected_ns <= CHILDREN_ROUNDING_NS))
		return 0;
	if (process_status_read(process->owner.pid, &status)) {
		process->has_gone = status.is_reaped;
		if (process->has_gone)
			return 0;
		memcpy(process->owner.name, status.name, THREAD_NAME_SIZE);
		process->parent = status.parent;
		if (charges->has_children && status.children_ns > process->children_ns) {
			process->reaped_ns = status.children_ns - process->children_ns;
			process->children_ns = status.children_ns;
		}
		/* The children that had gone before this reading, and are not in it, were not waited for. */
		process->expected_ns = MIN(process->expected_ns, process->reaped_ns + CHILDREN_ROUNDING_NS);
	}
	const uint64_t gain = clock - MIN(clock, process->clock_ns);
	process->clock_ns += gain;
	process->threads_ahead_ns -= (int64_t)gain;
	process->threads_recent_ns = 0;
	return gain;
}

/* A shell that became dowse by an exec can have left it other children, whose orphans are none of the command's. */
void charges_adopt_orphans(struct charges *charges)
{
	AUTO_VEC struct int_list children = { 0 };
	list_children(getpid(), &children);
	charges->adopts_orphans = charges->command && charges->has_children && children.count == 1 &&
				  prctl(PR_SET_CHILD_SUBREAPER, 1L) == 0;
}

void charges_list_orphans(const struct charges *charges, struct int_list *out)
{
	AUTO_VEC struct int_list children = { 0 };
	if (charges->adopts_orphans)
		list_children_of_thread(getpid(), getpid(), &children);
	VEC_FOR (child, &children) {
		if (*child != charges->command)
			VEC_PUSH(out, *child);
	}
}

/* Waiting for one that is only stopped would take that news from its tracer. */
static bool has_ended(pid_t child)
{
	siginfo_t info = { 0 };
	waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT);
	return info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
}

void charges_reap_orphans(struct charges *charges)
{
	AUTO_VEC struct int_list orphans = { 0 };
	charges_list_orphans(charges, &orphans);
	VEC_FOR (pid, &orphans) {
		charges_add_process(charges, *pid, getpid());
		struct charged_process *orphan = find(charges, *pid);
		orphan->parent = getpid();
		if (!has_ended(*pid))
			continue;
		charge(charges, orphan, read_process(charges, orphan));
		struct rusage usage;
		if (wait4(*pid, NULL, WNOHANG, &usage) != *pid)
			continue;
		charges->last_orphan = *pid;
		charges->orphans_ns += cpu_ns_in(&usage);
		charges->own_reaped_ns += cpu_ns_in(&usage);
	}
}

/* A child can be reaped between its own reading and its parent's, and then both have its time. */
static void find_reaped(struct charges *charges)
{
	MAP_FOR (entry, &charges->processes) {
		struct charged_process *process = &entry->value;
		const struct charged_process *parent = find(charges, process->parent);
		struct process_status status;
		process->has_gone =
			process->has_gone || !process_cpu_time(entry->key, &(uint64_t){ 0 }) ||
			(parent && parent->reaped_ns && process_status_read(entry->key, &status) && status.is_reaped);
	}
}

/*
 * Whether a process that has gone was waited for cannot be known. Taking it that it was can only hide time that nothing
 * else has shown, while the opposite would count it twice.
 */
static pid_t living_ancestor(const struct charges *charges, pid_t pid)
{
	/* Ids that have been reused could form a circle. */
	const struct charged_process *process;
	for (size_t left = charges->processes.count; left && (process = find(charges, pid)) && process->has_gone;
	     left--)
		pid = process->parent;
	return pid;
}

/* Returns all that has been entered for it and its descendants, with what it had used before the start. */
static uint64_t close_process(struct charges *charges, struct charged_process *process)
{
	/* The clock of a running thread lags by up to a tick. A greater lead is time that a hypervisor has taken. */
	const uint64_t ahead_ns = MAX(process->threads_ahead_ns, 0), recent_ns = process->threads_recent_ns;
	const uint64_t rest_ns = MAX(recent_ns, MIN(ahead_ns, recent_ns + kernel_tick_ns()));
	charge(charges, process, rest_ns);
	return process->clock_ns + rest_ns + process->children_ns - process->reaped_ns + process->expected_ns;
}

/* Returns what has been entered for those whose time has gone to dowse itself. */
static uint64_t hand_to_parents(struct charges *charges)
{
	uint64_t own_expected_ns = 0;
	MAP_FOR (entry, &charges->processes) {
		struct charged_process *process = &entry->value;
		process->parent = living_ancestor(charges, process->parent);
		if (!process->has_gone)
			continue;
		const uint64_t entered_ns = close_process(charges, process);
		struct charged_process *parent = find(charges, process->parent);
		if (parent)
			parent->expected_ns += entered_ns;
		else if (process->parent == 0)
			charges->unplaced_ns += entered_ns;
		else if (process->parent == getpid())
			own_expected_ns += entered_ns;
	}
	return own_expected_ns;
}

static void enter_reaped_time(struct charges *charges, struct charged_process *process)
{
	cancel(&process->reaped_ns, &process->expected_ns);
	cancel(&process->reaped_ns, &charges->unplaced_ns);
	charge(charges, process, process->reaped_ns);
	process->reaped_ns = 0;
}

/* For its own children dowse gets the exact sum. What is new in that stands under the last of them. */
static void enter_own_children(struct charges *charges, uint64_t expected_ns)
{
	struct charged_process *command = find(charges, charges->command), *last = find(charges, charges->last_orphan);
	uint64_t reaped_ns = charges->orphans_ns;
	charges->orphans_ns = charges->last_orphan = 0;
	if (command && command->has_gone) {
		const uint64_t all_ns = charges->has_children ? own_reaped_ns() : 0;
		reaped_ns += all_ns - MIN(all_ns, charges->own_reaped_ns);
		last = command;
		charges->command = 0;
	}
	if (last) {
		last->reaped_ns = reaped_ns;
		last->expected_ns = expected_ns;
		enter_reaped_time(charges, last);
	}
}

static void enter_ended(struct charges *charges)
{
	enter_own_children(charges, hand_to_parents(charges));
	AUTO_VEC struct int_list gone = { 0 };
	MAP_FOR (entry, &charges->processes) {
		if (entry->value.has_gone)
			VEC_PUSH(&gone, entry->key);
		else
			enter_reaped_time(charges, &entry->value);
	}
	VEC_FOR (pid, &gone)
		charged_processes_remove(&charges->processes, charged_processes_find(&charges->processes, *pid));
}

/*
 * The sampler catches up twice: so that every child whose time a reading has shown is known before find_reaped(), and
 * so that nothing comes later about those that it has found. Returns the cost of the rest.
 */
static uint64_t take_reading(struct charges *charges, bool will_settle)
{
	charges_reap_orphans(charges);
	const uint64_t now = monotonic_ns(), reaped_before_ns = own_reaped_ns();
	const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	MAP_FOR (entry, &charges->processes)
		charge(charges, &entry->value, read_process(charges, &entry->value));
	const uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
	charges->read_at = monotonic_ns();
	charges->catch_up(charges->context, will_settle);
	find_reaped(charges);
	charges->catch_up(charges->context, false);
	enter_ended(charges);
	charges->own_reaped_ns = reaped_before_ns;
	charges->entered_until = now;
	return cost_ns;
}

void charges_update(struct charges *charges, uint64_t now)
{
	const bool will_settle = now >= charges->next_settlement;
	if (now < charges->next_reading && !will_settle)
		return;
	const uint64_t cost_ns = take_reading(charges, will_settle);
	charges->next_reading = now + MAX(READING_INTERVAL_NS, READING_REST_FACTOR * cost_ns);
	if (will_settle) {
		ledger_settle(&charges->ledger, false);
		charges->next_settlement = now + SETTLEMENT_INTERVAL_NS;
	}
}

void charges_finish(struct charges *charges)
{
	take_reading(charges, true);
	ledger_settle(&charges->ledger, true);
	struct sampling_result *result = charges->ledger.walker->run->result;
	result->cpu_ns = MAX(charges->ledger.charged_ns, 0);
	result->misses_short_threads = true;
}

/*
 * Descendants are listed again, for those that have begun since the sampler got its list, and for the zombies, whose
 * past time their parents will take over.
 */
void charges_start(struct charges *charges, struct walker *walker, charges_catch_up *catch_up, void *context)
{
	const struct live_run *run = walker->run;
	*charges = (struct charges){
		.ledger.walker = walker,
		.catch_up = catch_up,
		.context = context,
		.has_children = !run->options->no_children,
		.command = run->options->command ? run->pids.items[0] : 0,
		.own_reaped_ns = own_reaped_ns(),
		.entered_until = monotonic_ns(),
		.next_settlement = monotonic_ns() + SETTLEMENT_INTERVAL_NS,
	};
	AUTO_VEC struct int_list pids = { 0 };
	VEC_FOR (pid, &run->pids)
		VEC_PUSH(&pids, *pid);
	for (size_t i = 0; i < pids.count; i++) {
		const pid_t pid = pids.items[i];
		if (pid == getpid() || find(charges, pid))
			continue;
		charges_add_process(charges, pid, pid == charges->command ? getpid() : 0);
		struct charged_process *process = find(charges, pid);
		read_process(charges, process);
		process->threads_ahead_ns = 0;
		process->reaped_ns = 0;
		if (charges->has_children)
			list_children(pid, &pids);
	}
}
