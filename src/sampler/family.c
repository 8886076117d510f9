#include "sampler/family.h"

#include "base/clock.h"

/* A new id is given out a moment before its thread can be found, and a container may hide the latest one. */
#define LONGEST_SCAN_INTERVAL_NS (20 * NS_PER_MS)

enum { SCAN_REST_FACTOR = 8 };

void family_deinit(struct family *family)
{
	TABLE_FOR (entry, &family->threads)
		free(entry->pointer);
	table_deinit(&family->processes);
	table_deinit(&family->threads);
}

struct family_thread *family_find(const struct family *family, pid_t tid)
{
	const struct table_entry *entry = table_find(&family->threads, &tid, sizeof(tid));
	return entry ? entry->pointer : NULL;
}

void family_forget(struct family *family, pid_t tid)
{
	struct table_entry *entry = table_find(&family->threads, &tid, sizeof(tid));
	if (entry) {
		free(entry->pointer);
		table_remove(&family->threads, entry);
	}
}

static uint64_t cpu_time_of(const struct family_thread *thread)
{
	uint64_t exact;
	return thread_cpu_time(thread->pid, thread->tid, &exact) ? exact : thread->status.cpu_ns;
}

struct sample_thread family_identify(const struct family_thread *thread)
{
	struct sample_thread identity = { .pid = thread->pid, .tid = thread->tid };
	memcpy(identity.name, thread->status.name, sizeof(identity.name));
	return identity;
}

void family_charge(struct family *family, struct family_thread *thread)
{
	const uint64_t used_ns = cpu_time_of(thread), now = monotonic_ns();
	if (used_ns > thread->charged_ns) {
		const uint64_t ns = used_ns - thread->charged_ns;
		const struct sample_thread identity = family_identify(thread);
		charges_add_thread_time(family->charges, &identity, ns, MIN(thread->charged_at, now - ns), now);
		thread->charged_ns = used_ns;
	}
	thread->charged_at = now;
}

bool family_look_at(struct family_thread *thread)
{
	const uint64_t old_stack = thread->status.stack_start;
	if (!thread_status_read(thread->pid, thread->tid, &thread->status))
		return false;
	/* Another thread that execs takes this one's id, and brings its own clock. */
	if (thread->has_had_siblings && old_stack && old_stack != thread->status.stack_start) {
		thread->counted_ns = thread->charged_ns = cpu_time_of(thread);
		thread->has_had_siblings = thread->is_seized = thread->is_interrupted = false;
	}
	return true;
}

static void add_process(struct family *family, pid_t pid, pid_t parent)
{
	bool is_new;
	table_insert(&family->processes, &pid, sizeof(pid), &is_new);
	if (is_new)
		charges_add_process(family->charges, pid, parent);
}

static struct family_thread *get_thread(struct family *family, pid_t pid, pid_t tid)
{
	struct table_entry *entry = table_insert(&family->threads, &tid, sizeof(tid), NULL);
	if (!entry->pointer) {
		struct family_thread *thread = entry->pointer = NEW(struct family_thread);
		*thread = (struct family_thread){
			.tid = tid, .pid = pid, .charged_at = monotonic_ns(), .was_running = true
		};
	}
	return entry->pointer;
}

static void scan_process(struct family *family, pid_t pid)
{
	AUTO_VEC struct int_list tids = { 0 }, children = { 0 };
	error_free(process_threads(pid, &tids));
	bool has_careless_parent = false;
	VEC_FOR (tid, &tids) {
		struct family_thread *thread = get_thread(family, pid, *tid);
		size_t count_before = children.count;
		list_children_of_thread(pid, *tid, &children);
		thread->has_had_siblings |= tids.count > 1;
		thread->has_had_children |= children.count > count_before;
		has_careless_parent |= thread->has_had_children && tids.count > 1 && family_look_at(thread) &&
				       !thread->status.handles_sigchld;
	}
	VEC_FOR (tid, &tids) {
		struct family_thread *thread = family_find(family, *tid);
		thread->is_beside_parent = has_careless_parent && !thread->has_had_children;
	}
	VEC_FOR (child, &children) {
		if (family->has_children && *child != getpid())
			add_process(family, *child, pid);
	}
}

static pid_t pid_of(const struct table_entry *entry)
{
	return *(const pid_t *)entry->key;
}

static void forget_ended(struct family *family)
{
	for (size_t i = family->processes.entries.count; i--;) {
		struct table_entry *entry = &family->processes.entries.items[i];
		if (process_cpu_time(pid_of(entry), &(uint64_t){ 0 }))
			continue;
		spaces_end(family->spaces, pid_of(entry));
		table_remove(&family->processes, entry);
	}
}

static void scan(struct family *family)
{
	forget_ended(family);
	AUTO_VEC struct int_list orphans = { 0 };
	charges_list_orphans(family->charges, &orphans);
	VEC_FOR (orphan, &orphans)
		add_process(family, *orphan, getpid());
	/* Children are added at the end, and get their turn. */
	for (size_t i = 0; i < family->processes.entries.count; i++)
		scan_process(family, pid_of(&family->processes.entries.items[i]));
}

void family_update(struct family *family, uint64_t now)
{
	if (now < family->earliest_scan)
		return;
	const pid_t latest = latest_pid();
	if (latest == family->latest_pid && now < family->latest_scan)
		return;
	const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	scan(family);
	const uint64_t rest_ns = SCAN_REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
	family->earliest_scan = now + rest_ns;
	family->latest_scan =
		latest != family->latest_pid ? 0 : now + MAX(LONGEST_SCAN_INTERVAL_NS, SCAN_REST_FACTOR * rest_ns);
	family->latest_pid = latest;
}

void family_start(struct family *family, const struct live_run *run)
{
	family->has_children = !run->options->no_children;
	VEC_FOR (pid, &run->pids)
		add_process(family, *pid, 0);
	scan(family);
	TABLE_FOR (entry, &family->threads) {
		struct family_thread *thread = entry->pointer;
		if (family_look_at(thread))
			thread->counted_ns = thread->charged_ns = cpu_time_of(thread);
	}
}
