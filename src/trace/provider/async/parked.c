/*
 * Every task points to its kind's vtable, so a scan of memory finds them all. It also finds the remains of dead ones,
 * which can look just the same once their memory has had another user. So a task counts only if its executor's own list
 * has it. The lists also lead to tasks in memory that there was no time to scan.
 *
 * The process runs meanwhile. The probes see a task's end only once it has been adopted, so each is checked again
 * after.
 */
#include "trace/provider/async/parked.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "trace/provider/async/parked/lists.h"
#include "trace/provider/async/parked/pollers.h"

/* In CPU time, so that a busy machine finds as much. Swapping and a starved dowse are bounded by the clock. */
enum { SCAN_SECONDS = 1, ADOPTION_SECONDS = 5, CLOCK_FACTOR = 5, CHECKS_A_LOOK = 256 };

struct deadline {
	uint64_t cpu_ns;
	uint64_t clock_ns;
};

struct adopted {
	struct header header;
	struct parked_task task;
};

/* Of the headers of one kind that seem live. */
struct kind_tally {
	uint64_t with_list;
	uint64_t without_list;
};

struct finder {
	const struct parked_search *search;
	struct resident_memory memory;
	struct headers headers;
	struct task_lists lists;
	struct resident_scan scan;
	struct deadline deadline;
	struct addresses leads;
	struct address_set seen;
	struct running_tasks running;
	VEC(struct adopted) adopted;
	struct kind_tally *tallies;
};

static void finder_deinit(struct finder *finder)
{
	resident_close(&finder->memory);
	headers_deinit(&finder->headers);
	task_lists_deinit(&finder->lists);
	vec_deinit(&finder->leads);
	address_set_deinit(&finder->seen);
	vec_deinit(&finder->running);
	vec_deinit(&finder->adopted);
	free(finder->tallies);
}

static struct deadline deadline_in(uint64_t seconds)
{
	return (struct deadline){ .cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + seconds * NS_PER_SECOND,
				  .clock_ns = monotonic_ns() + CLOCK_FACTOR * seconds * NS_PER_SECOND };
}

static bool has_passed(const struct deadline *deadline)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) > deadline->cpu_ns || monotonic_ns() > deadline->clock_ns;
}

static bool must_stop(struct resident_scan *scan)
{
	return has_passed(&CONTAINER_OF(scan, struct finder, scan)->deadline);
}

static void spot_headers(struct resident_scan *scan, uint64_t address, const uint64_t *words, size_t count)
{
	struct finder *finder = CONTAINER_OF(scan, struct finder, scan);
	headers_spot(&finder->headers, address, words, count, &finder->leads);
}

static bool is_running(const struct header *header)
{
	return header->state & header->kind->layout.running;
}

static struct error *adopt(struct finder *finder, const struct header *header, pid_t polling_tid)
{
	const struct parked_search *search = finder->search;
	const struct task_layout *layout = &header->kind->layout;
	struct parked_task task = { .address = header->address,
				    .kind = header->kind - search->model->kinds.items,
				    .is_queued = !is_running(header) && header->state & layout->notified,
				    .is_running = is_running(header),
				    .polling_tid = polling_tid };
	if (layout->awaits && !task.is_running)
		task.chain = chains_walk_process(search->chains, search->pid, layout->awaits,
						 header->address + layout->future_offset, search->bias);
	bool is_adopted = false;
	TRY(search->adopt(search->context, &task, &is_adopted));
	if (is_adopted)
		VEC_PUSH(&finder->adopted, { .header = *header, .task = task });
	return NULL;
}

static struct error *examine(struct finder *finder, uint64_t address)
{
	struct header header;
	if (!header_read(&finder->headers, address, &header) || !header_seems_live(&header))
		return NULL;
	enum listing listing = task_lists_check(&finder->lists, &header, &finder->leads);
	struct kind_tally *tally = &finder->tallies[header.kind - finder->search->model->kinds.items];
	tally->with_list += listing != NO_LIST;
	tally->without_list += listing == NO_LIST && !is_running(&header);
	/* With no list, a thread that polls it is proof enough. */
	if (listing != NOT_LISTED && is_running(&header))
		VEC_PUSH(&finder->running, { .header = header, .is_listed = listing == LISTED });
	else if (listing == LISTED)
		return adopt(finder, &header, 0);
	return NULL;
}

static struct error *follow_leads(struct finder *finder)
{
	finder->deadline = deadline_in(ADOPTION_SECONDS);
	while (finder->leads.count) {
		bool is_new;
		uint64_t address = finder->leads.items[--finder->leads.count];
		address_set_insert(&finder->seen, address, &is_new);
		if (!is_new)
			continue;
		TRY(examine(finder, address));
		if (finder->seen.count % CHECKS_A_LOOK == 0 && has_passed(&finder->deadline))
			break;
	}
	return NULL;
}

static struct error *adopt_running(struct finder *finder)
{
	pollers_find(finder->search, &finder->memory, &finder->running);
	VEC_FOR (task, &finder->running) {
		if (task->is_listed || task->threads)
			TRY(adopt(finder, &task->header, task->tid));
	}
	return NULL;
}

static bool is_still_live(struct finder *finder, const struct header *before, struct header *now)
{
	if (!header_read(&finder->headers, before->address, now) || !header_seems_live(now) ||
	    now->kind != before->kind || now->id != before->id)
		return false;
	/* Its links were read after its state, whereas an array of wakers may have been read long before. */
	if (now->kind->links_offset && now->state == before->state)
		return true;
	enum listing listing = task_lists_check(&finder->lists, now, NULL);
	return listing == LISTED || (listing == NO_LIST && is_running(now));
}

/* A task that has changed is adopted afresh, and then checked in its turn. */
static struct error *check_again(struct finder *finder)
{
	const struct parked_search *search = finder->search;
	task_lists_deinit(&finder->lists);
	for (size_t i = 0; i < finder->adopted.count; i++) {
		struct adopted adopted = finder->adopted.items[i];
		struct header now;
		bool is_live = is_still_live(finder, &adopted.header, &now);
		if (is_live && (!adopted.task.is_running || is_running(&now)))
			continue;
		search->take_back(search->context, &adopted.task);
		if (is_live)
			TRY(adopt(finder, &now, 0));
	}
	return NULL;
}

static void report_gaps(const struct finder *finder)
{
	const struct parked_search *search = finder->search;
	if (finder->scan.left_bytes)
		notice(search->notices, NOTICE_WARNING,
		       "the search for older tasks read %" PRIu64
		       " MB of process %d, and had no time for another %" PRIu64
		       " MB of its mappings; an executor is missed if all its tasks are there",
		       finder->scan.read_bytes >> 20, search->pid, (finder->scan.left_bytes + (1 << 20) - 1) >> 20);
	if (finder->leads.count)
		notice(search->notices, NOTICE_WARNING,
		       "the search for older tasks stopped after %zu of them in process %d; the others are shown only "
		       "once they are woken",
		       finder->adopted.count, search->pid);
	VEC_FOR (kind, &search->model->kinds) {
		const struct kind_tally *tally = &finder->tallies[kind - search->model->kinds.items];
		if (kind->class == TASK_ASYNC && tally->without_list && !tally->with_list)
			notice(search->notices, NOTICE_WARNING,
			       "up to %" PRIu64 " older task%s of %s may be parked, on an executor that has no list to "
			       "tell by; each is shown only once it is woken",
			       tally->without_list, plural(tally->without_list), kind->name);
	}
}

struct error *parked_find(const struct parked_search *search)
{
	AUTO(finder_deinit)
	struct finder finder = { .search = search, .scan = { .visit = spot_headers, .must_stop = must_stop } };
	struct error *error = resident_open(search->pid, &finder.memory);
	if (error) {
		notice_error(search->notices, error_wrap(error, "older tasks are shown only once they are woken"));
		return NULL;
	}
	headers_init(&finder.headers, &finder.memory, search->model, search->bias);
	if (!finder.headers.kinds.count)
		return NULL;
	finder.lists.headers = &finder.headers;
	finder.tallies = xcalloc(search->model->kinds.count, sizeof(*finder.tallies));
	finder.deadline = deadline_in(SCAN_SECONDS);
	resident_scan(&finder.memory, &finder.scan);
	TRY(follow_leads(&finder));
	TRY(adopt_running(&finder));
	TRY(check_again(&finder));
	report_gaps(&finder);
	return NULL;
}
