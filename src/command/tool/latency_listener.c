/* Follows the threads' waits and samples, splits each slow call by them, and keeps the slowest calls. */
#include "base/clock.h"
#include "base/text.h"
#include "command/tool/async/frames.h"
#include "command/tool/latency.h"
#include "stack/recorder.h"

/* A call is in the script's array within this time of its start, even if its thread is preempted in between. */
#define SETTLING_NS NS_PER_SECOND

enum { USUAL_TOP = 10, LEAST_WORTH_MERGING = 1 << 15 };

/* What the records "sample" and "wait" hold. */
enum { EVENT_THREAD, EVENT_TIME, EVENT_USER, EVENT_KERNEL, WAIT_NUMBER, WAIT_FROM, WAIT_WOKEN };

struct thread {
	struct timeline timeline;
	bool has_exited;
	struct time_list bounds; /* For the next merge. */
};

DEFINE_MAP(threads, uint64_t, struct thread, map_hash_bytes, map_equal_bytes);

struct latency {
	struct listener listener;
	const struct latency_flags *flags;
	struct error *error;
	bool is_recording;
	struct threads threads;
	struct call_list slowest;
	struct latency_totals totals;
	struct latency_summary summary;
	struct async_timer *async; /* For functions. */

	size_t records_until_merge;
	uint64_t merge_time; /* Once the open calls have been read for a merge, when that was. */
	uint64_t horizon;
};

static struct latency *latency_of(struct listener *listener)
{
	struct latency *latency = CONTAINER_OF(listener, struct latency, listener);
	if (listener->recorder && !latency->is_recording)
		recorder_start(listener->recorder, RECORDING_WALL, 0, NULL);
	if (!latency->is_recording && latency_is_function(latency->flags))
		latency->async = async_timer_new(listener, latency->flags);
	latency->is_recording = true;
	return latency;
}

static void note_error(struct latency *latency, struct error *error)
{
	if (latency->error)
		error_free(error); /* The first says enough. */
	else
		latency->error = error;
}

static struct thread *thread_of(struct latency *latency, uint64_t id)
{
	struct thread *thread = &threads_insert(&latency->threads, id, NULL)->value;
	thread->timeline.is_drawn = latency->listener.recorder;
	return thread;
}

struct timeline *latency_timeline_of(struct listener *listener, uint64_t thread)
{
	return &thread_of(latency_of(listener), thread)->timeline;
}

static void thread_deinit(struct thread *thread)
{
	timeline_deinit(&thread->timeline);
	vec_deinit(&thread->bounds);
}

static int compare_slowest_first(const void *a, const void *b)
{
	return COMPARE(call_ns(b), call_ns(a));
}

static size_t top_of(const struct latency *latency)
{
	return latency->flags->common.top ?: USUAL_TOP;
}

static void keep_slowest(struct latency *latency)
{
	VEC_SORT(&latency->slowest, compare_slowest_first);
	while (latency->slowest.count > top_of(latency))
		call_deinit(&latency->slowest.items[--latency->slowest.count]);
}

void latency_add_bound(struct listener *listener, uint64_t thread, uint64_t time)
{
	struct time_list *bounds = &thread_of(latency_of(listener), thread)->bounds;
	VEC_PUSH(bounds, time);
}

static void prepare_merge(struct latency *latency, uint64_t now)
{
	AUTO(call_list_deinit) struct call_list open = { 0 };
	note_error(latency, latency_read_open_calls(&latency->listener, &open));
	note_error(latency, latency_read_outer_calls(&latency->listener, &open));
	VEC_FOR (call, &open) {
		if (!thread_of(latency, call->thread)->has_exited)
			latency_add_bound(&latency->listener, call->thread, call->period.from);
	}
	latency->records_until_merge = open.count;
	latency->horizon = now - MIN(now - 1, SETTLING_NS);
	latency->merge_time = monotonic_ns();
}

/* The calls that had ended before the array was read have all been heard of by now. */
static void merge(struct latency *latency)
{
	keep_slowest(latency);
	if (latency->async)
		async_timer_add_bounds(latency->async);
	VEC_FOR (call, &latency->slowest) {
		if (call->is_async)
			continue;
		latency_add_bound(&latency->listener, call->thread, call->period.from);
		latency_add_bound(&latency->listener, call->thread, call->period.to + 1);
	}
	AUTO(threads_deinit) struct threads old = latency->threads;
	latency->threads = (struct threads){ 0 };
	latency->records_until_merge += LEAST_WORTH_MERGING + top_of(latency);
	MAP_FOR (entry, &old) {
		struct thread *thread = &entry->value;
		if (thread->has_exited && !thread->bounds.count) {
			thread_deinit(thread);
			continue;
		}
		timeline_merge(&thread->timeline, latency->horizon, &thread->bounds);
		thread->bounds.count = 0;
		latency->records_until_merge += 1 + timeline_size(&thread->timeline) / 4;
		threads_insert(&latency->threads, entry->key, NULL)->value = *thread;
	}
	latency->merge_time = 0;
}

static void merge_when_due(struct latency *latency, uint64_t now)
{
	if (latency->merge_time) {
		if (now > latency->merge_time)
			merge(latency);
	} else if (!--latency->records_until_merge) {
		prepare_merge(latency, now);
	}
}

void latency_count_call(struct listener *listener, const struct probe *probe, const struct timed_call *call)
{
	struct latency *latency = latency_of(listener);
	const uint64_t ns = call_ns(call), over_ns = latency->flags->over_ns;
	latency_summary_count(&latency->summary, probe, ns, call->paused_ns);
	latency->totals.over_with_cost_count += ns < over_ns && ns + call->paused_ns >= over_ns;
}

static void take_task_pieces(struct timed_call *call, const struct timeline *timeline)
{
	const struct piece_list pieces = timeline_pieces(timeline, call->period);
	VEC_FOR (piece, &pieces) {
		VEC_PUSH(&call->pieces, *piece);
		if (piece_is_between_polls(piece)) {
			call->ns[piece->state] -= piece->weight;
			call->ns[piece->state == EVENT_BLOCKED ? EVENT_WAITING : EVENT_QUEUED] += piece->weight;
		}
	}
}

void latency_add_slow_call(struct listener *listener, struct timed_call *call, struct timeline *timeline)
{
	struct latency *latency = latency_of(listener);
	if (latency_explains(latency->flags)) {
		call->split = !timeline ? SPLIT_ACROSS_THREADS
			      : timeline_split(timeline, call->period, call->wait_count, call->ns) ? SPLIT_KNOWN
												   : SPLIT_LOST;
	}
	if (call->split == SPLIT_KNOWN && call->is_async)
		take_task_pieces(call, timeline);
	if (call->split == SPLIT_KNOWN)
		leave_out_pause(call->ns, call->paused_ns);
	if (latency->listener.recorder)
		latency_draw_call(latency->listener.recorder, call->is_async ? async_timer_namer(latency->async) : NULL,
				  timeline, call);
	if (!call->is_in_progress && !latency_lists(latency->flags)) {
		call_deinit(call);
		return;
	}
	latency->totals.slow_count++;
	VEC_PUSH(&latency->slowest, *call);
	if (latency->slowest.count > 2 * top_of(latency))
		keep_slowest(latency);
}

static struct stack_pair stacks_of(const struct value *values)
{
	return (struct stack_pair){ .user = values[EVENT_USER].stack, .kernel = values[EVENT_KERNEL].stack };
}

static bool on_printf(struct listener *listener, const struct clause_record *record, const char *format,
		      const struct value_list *list)
{
	struct latency *latency = latency_of(listener);
	const struct value *values = list->items;
	if (text_starts_with(format, "sample ")) {
		/* A probe's time is none of the call's, so its sample must not claim a share of what is. */
		if (latency->flags->key || !named_stack_is_in_uprobe(values[EVENT_KERNEL].stack))
			timeline_add_sample(&thread_of(latency, values[EVENT_THREAD].integer)->timeline,
					    values[EVENT_TIME].integer, stacks_of(values));
	} else if (text_starts_with(format, "wait ")) {
		timeline_add_wait(&thread_of(latency, values[EVENT_THREAD].integer)->timeline,
				  &(struct wait){ .number = values[WAIT_NUMBER].integer,
						  .from = values[WAIT_FROM].integer,
						  .woken = values[WAIT_WOKEN].integer,
						  .to = values[EVENT_TIME].integer,
						  .stacks = stacks_of(values) });
	} else if (text_starts_with(format, "call ")) {
		bool has_one_thread;
		struct timed_call call = call_from_record(values, &has_one_thread);
		latency_add_slow_call(listener, &call,
				      has_one_thread ? latency_timeline_of(listener, call.thread) : NULL);
	} else if (text_starts_with(format, "exit ")) {
		thread_of(latency, values[0].integer)->has_exited = true;
	} else if (!latency->async || !async_timer_take(latency->async, record->probe, format, values)) {
		/* The script does not know which calls of async functions have ended. */
		return text_starts_with(format, "%s.") && latency->async && async_timer_has_timed(latency->async);
	}
	merge_when_due(latency, record->header->timestamp);
	return true;
}

static bool on_printa(struct listener *listener, const char *format, const struct report *report)
{
	struct latency *latency = latency_of(listener);
	if (text_starts_with(format, "abandoned ")) {
		VEC_FOR (row, &report->rows)
			latency->totals.abandoned_count += report_cell(report, row, 0)->value;
	} else if (text_starts_with(format, "over with cost ")) {
		VEC_FOR (row, &report->rows)
			latency->totals.over_with_cost_count += report_cell(report, row, 0)->value;
	} else if (text_starts_with(format, "polls of other tasks ")) {
		AUTO_VEC struct value_list keys = { 0 };
		VEC_FOR (row, &report->rows) {
			load_keys(report->columns[0], row->key, &keys);
			async_timer_check_chain(latency->async, keys.items[0].integer, 0,
						report_cell(report, row, 0)->value);
		}
	} else if (text_starts_with(format, "unsampled ")) {
		latency_draw_unsampled(listener->recorder, report);
	} else {
		return latency_summarise(listener, &latency->summary, format, report);
	}
	return true;
}

static void add_leftovers(struct latency *latency)
{
	AUTO(leftovers_deinit) struct leftovers leftovers = { 0 };
	note_error(latency, latency_read_leftovers(&latency->listener, &leftovers));
	latency->totals.abandoned_count += leftovers.abandoned_count;
	latency->totals.in_progress_count = leftovers.in_progress.count;
	VEC_FOR (ongoing, &leftovers.waits)
		timeline_add_wait(&thread_of(latency, ongoing->thread)->timeline, &ongoing->wait);
	VEC_FOR (call, &leftovers.in_progress) {
		if (call_ns(call) < latency->flags->over_ns)
			continue;
		latency_add_slow_call(&latency->listener, call,
				      call->process ? NULL : &thread_of(latency, call->thread)->timeline);
		*call = (struct timed_call){ 0 };
	}
}

static void on_finish(struct listener *listener)
{
	struct latency *latency = latency_of(listener);
	add_leftovers(latency);
	if (latency->async)
		note_error(latency, async_timer_finish(latency->async));
	keep_slowest(latency);
	latency_print_costs(listener, &latency->summary);
	if (latency->async)
		async_timer_print(latency->async);
	latency_print_totals(listener, latency->flags, &latency->totals);
	VEC_FOR (call, &latency->slowest)
		latency_print_call(listener, latency->flags, call, &thread_of(latency, call->thread)->timeline,
				   call->is_async ? async_timer_namer(latency->async)->chains : NULL);
	if (latency->totals.slow_count > latency->slowest.count)
		LISTENER_PRINT(listener, "\nand %d more\n",
			       value_of_integer((int64_t)(latency->totals.slow_count - latency->slowest.count)));
	if (latency->async)
		async_timer_print_older(latency->async, top_of(latency));
}

struct listener *latency_listener_new(const struct latency_flags *flags)
{
	struct latency *latency = NEW(struct latency);
	*latency = (struct latency){
		.listener = { .printf = on_printf,
			      .printa = on_printa,
			      .finish = on_finish,
			      .draws_alone = true,
			      .forgives_timers = true,
			      .hides_stacks = !latency_explains(flags) },
		.flags = flags,
		.records_until_merge = LEAST_WORTH_MERGING,
	};
	return &latency->listener;
}

struct error *latency_listener_free(struct listener *listener)
{
	AUTO_FREE struct latency *latency = CONTAINER_OF(listener, struct latency, listener);
	MAP_FOR (entry, &latency->threads)
		thread_deinit(&entry->value);
	threads_deinit(&latency->threads);
	call_list_deinit(&latency->slowest);
	async_timer_free(latency->async);
	latency_summary_deinit(&latency->summary);
	return latency->error;
}
