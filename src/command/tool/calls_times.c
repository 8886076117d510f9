#include "command/tool/calls_times.h"

#include "base/text.h"
#include "command/tool/calls_goroutines.h"
#include "command/tool/calls_ids.h"
#include "trace/provider/user/user.h"

/* These two are the script's call_t and thread_t, and their keys. */
struct open_call {
	int64_t function, depth, number, started, tally_before, own_before;
	uint64_t thread;
};

struct thread {
	int64_t depth, tally, paused, ended, leaf, leaf_started;
};

struct own_key {
	uint64_t thread;
	int64_t function;
};

/* By module and name. Several of the script's functions can have the same. */
struct function {
	const struct probe *probe;
	int64_t self_ns, total_ns, longest_ns;
	int64_t doubt_ns; /* Of its self time. */
	int64_t count, unfinished_count, untimed_count;
};

/* The columns of the table, and of the times by id. */
enum { SELF, TOTAL, CALLS, UNRETURNED = CALLS };

enum { MOST_DOUBTFUL_SHOWN = 10 };

struct times {
	struct listener listener;
	struct arena arena;
	struct probe_names names;
	VEC(struct open_call) calls;
	struct table threads, own; /* The script's arrays. */
	struct table functions;	   /* By their key in the table. */
	int64_t count, paused_ns, doubt_ns;
	struct error *error;
};

static void times_deinit(struct times *times)
{
	table_deinit(&times->threads);
	table_deinit(&times->own);
	table_deinit(&times->functions);
	probe_names_deinit(&times->names);
	vec_deinit(&times->calls);
	arena_deinit(&times->arena);
	error_free(times->error);
}

static int64_t number_at(const struct value_list *values, size_t index)
{
	return (int64_t)values->items[index].integer;
}

static void take_call(void *context, const struct value_list *values)
{
	struct times *times = context;
	VEC_PUSH(&times->calls, { .function = number_at(values, 0),
				  .depth = number_at(values, 1),
				  .number = number_at(values, 2),
				  .started = number_at(values, 3),
				  .tally_before = number_at(values, 4),
				  .own_before = number_at(values, 5),
				  .thread = number_at(values, values->count - 2) });
}

static void take_thread(void *context, const struct value_list *values)
{
	struct times *times = context;
	const struct thread thread = { .depth = number_at(values, 0),
				       .tally = number_at(values, 1),
				       .paused = number_at(values, 2),
				       .ended = number_at(values, 3),
				       .leaf = number_at(values, 4),
				       .leaf_started = number_at(values, 5) };
	table_insert(&times->threads, &VEC_LAST(values)->integer, sizeof(uint64_t), NULL)->pointer =
		arena_copy(&times->arena, &thread, sizeof(thread));
}

static void take_own(void *context, const struct value_list *values)
{
	const struct own_key key = { .thread = number_at(values, 1), .function = number_at(values, 2) };
	table_insert(&((struct times *)context)->own, &key, sizeof(key), NULL)->number = number_at(values, 0);
}

static struct error *read_arrays(struct times *times)
{
	TRY(listener_read_array(&times->listener, "calls", take_call, times));
	TRY(listener_read_array(&times->listener, "threads", take_thread, times));
	return listener_read_array(&times->listener, "own", take_own, times);
}

static struct function *get_function(struct times *times, uint64_t id)
{
	const struct function fresh = { .probe = probe_names_find(&times->names, &times->listener, id) };
	AUTO_BUF struct buf key = { 0 };
	probe_names_key(fresh.probe, &key);
	struct table_entry *entry = table_insert(&times->functions, key.data, key.size, NULL);
	if (!entry->pointer)
		entry->pointer = arena_copy(&times->arena, &fresh, sizeof(fresh));
	return entry->pointer;
}

static struct table_entry *own_of(struct times *times, uint64_t thread, int64_t function)
{
	const struct own_key key = { .thread = thread, .function = function };
	return table_insert(&times->own, &key, sizeof(key), NULL);
}

/* As the script would, had the call returned at the end. */
static void end_call(struct times *times, struct thread *thread, const struct open_call *call)
{
	const int64_t end = thread->ended ?: (int64_t)session_end_time(times->listener.session);
	const int64_t ns = MAX(end - thread->paused - call->started, 0);
	const int64_t self_ns = MAX(ns - (thread->tally - call->tally_before), 0);
	thread->tally += self_ns;
	thread->depth = call->depth - 1;

	struct table_entry *own = own_of(times, call->thread, call->function);
	const int64_t before = call->own_before ?: 1, inner = MAX((int64_t)own->number - before, 0);
	own->number = before + ns;

	struct function *function = get_function(times, call->function);
	function->self_ns += self_ns;
	function->total_ns += MAX(ns - inner, 0);
	function->longest_ns = MAX(function->longest_ns, ns);
	function->unfinished_count++;
	function->untimed_count--;
}

/* As the script would, had anything else happened. */
static void push_leaf(struct times *times, uint64_t id, struct thread *thread)
{
	VEC_PUSH(&times->calls, { .function = thread->leaf,
				  .depth = ++thread->depth,
				  .number = INT64_MAX,
				  .started = thread->leaf_started,
				  .tally_before = thread->tally,
				  .own_before = (int64_t)own_of(times, id, thread->leaf)->number,
				  .thread = id });
	get_function(times, thread->leaf)->untimed_count++;
}

/* Innermost first. Of those that have had one place in a stack, all but the latest were abandoned. */
static int compare_calls(const void *left, const void *right)
{
	const struct open_call *a = left, *b = right;
	return COMPARE(b->depth, a->depth) ?: COMPARE(b->number, a->number);
}

static void end_calls(struct times *times)
{
	TABLE_FOR (entry, &times->threads) {
		if (((const struct thread *)entry->pointer)->leaf)
			push_leaf(times, *(const uint64_t *)entry->key, entry->pointer);
	}
	VEC_SORT(&times->calls, compare_calls);
	VEC_FOR (call, &times->calls) {
		const struct table_entry *entry = table_find(&times->threads, &call->thread, sizeof(call->thread));
		struct thread *thread = entry ? entry->pointer : NULL;
		if (thread && call->function && call->depth <= thread->depth)
			end_call(times, thread, call);
	}
}

/* The cost of an entry is spent in the call, and that of a return in its caller. */
static void take_counts(struct times *times, const struct report *report)
{
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &report->rows) {
		load_keys(report->columns[0], row->key, &keys);
		struct function *function = get_function(times, keys.items[0].integer);
		const int64_t count = report_cell(report, row, 0)->value;
		const int64_t doubt_ns =
			count * (int64_t)user_hit_doubt(session_catalog(times->listener.session), function->probe);
		function->count += count;
		function->doubt_ns += doubt_ns;
		if (keys.items[1].integer)
			get_function(times, keys.items[1].integer)->doubt_ns += doubt_ns;
		times->count += count;
		times->doubt_ns += doubt_ns;
	}
}

static void take_times(struct times *times, const struct report *report)
{
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &report->rows) {
		load_keys(report->columns[SELF], row->key, &keys);
		struct function *function = get_function(times, keys.items[0].integer);
		function->self_ns += report_cell(report, row, SELF)->value;
		function->total_ns += report_cell(report, row, TOTAL)->value;
		function->untimed_count += report_cell(report, row, UNRETURNED)->value;
	}
}

static void fill_table(struct times *times, const struct report *report)
{
	calls_mark_goroutines(&times->listener);
	times->error = read_arrays(times);
	end_calls(times);
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		const int64_t values[] = { function->self_ns, function->total_ns, function->count };
		AUTO_BUF struct buf key = { 0 };
		buf_add(&key, entry->key, entry->key_size);
		for (size_t i = 0; i < ARRAY_LEN(values); i++)
			aggregate_add(report->columns[i], &key, 0, &(struct aggregate_value){ .value = values[i] });
	}
}

static bool take_printa(struct listener *listener, const char *format, const struct report *report)
{
	struct times *times = CONTAINER_OF(listener, struct times, listener);
	if (text_equal(format, "counts"))
		take_counts(times, report);
	else if (text_equal(format, "times"))
		take_times(times, report);
	else if (text_equal(format, "paused"))
		times->paused_ns = report->rows.count ? report_cell(report, report->rows.items, 0)->value : 0;
	else if (text_equal(format, "table"))
		fill_table(times, report);
	else
		return false;
	return true;
}

static int compare_longest_first(const void *a, const void *b)
{
	return COMPARE((*(struct function *const *)b)->self_ns, (*(struct function *const *)a)->self_ns);
}

/* A doubt of under a microsecond would not show in the table. */
static void print_doubts(struct times *times)
{
	AUTO_VEC VEC(const struct function *) doubtful = { 0 };
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		if (function->doubt_ns >= MAX(function->self_ns, 1000))
			VEC_PUSH(&doubtful, function);
	}
	VEC_SORT(&doubtful, compare_longest_first);
	if (doubtful.count)
		listener_print(&times->listener, "Self times that are within that noise:\n", NULL, 0);
	for (size_t i = 0; i < MIN(doubtful.count, MOST_DOUBTFUL_SHOWN); i++) {
		const struct function *function = doubtful.items[i];
		LISTENER_PRINT(&times->listener, "  %s`%s: under %d us\n", value_of_string(function->probe->module),
			       value_of_string(function->probe->function),
			       value_of_integer((function->self_ns + function->doubt_ns + 999) / 1000));
	}
	if (doubtful.count > MOST_DOUBTFUL_SHOWN)
		LISTENER_PRINT(&times->listener, "  and %d more\n",
			       value_of_integer((int64_t)(doubtful.count - MOST_DOUBTFUL_SHOWN)));
}

static void print_notes(struct listener *listener)
{
	struct times *times = CONTAINER_OF(listener, struct times, listener);
	const char *heading = "Unfinished at the end, and included above with their time so far:\n";
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		if (!function->unfinished_count)
			continue;
		if (heading)
			listener_print(listener, TAKE(heading), NULL, 0);
		LISTENER_PRINT(listener, "  %s`%s: %d, for up to %d us\n", value_of_string(function->probe->module),
			       value_of_string(function->probe->function), value_of_integer(function->unfinished_count),
			       value_of_integer(function->longest_ns / 1000));
	}
	heading = "Not timed, since they were left by an exception or longjmp(), or their return was not seen:\n";
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		if (function->untimed_count <= 0)
			continue;
		if (heading)
			listener_print(listener, TAKE(heading), NULL, 0);
		LISTENER_PRINT(listener, "  %s`%s: %d\n", value_of_string(function->probe->module),
			       value_of_string(function->probe->function), value_of_integer(function->untimed_count));
	}
	if (!times->count)
		return;
	LISTENER_PRINT(
		listener,
		"The probes' own cost is left out: %'d ns a call. Noise: about %'d ns for each call in a time.\n",
		value_of_integer(times->paused_ns / times->count), value_of_integer(times->doubt_ns / times->count));
	print_doubts(times);
}

struct error *calls_trace_times(struct console *console, struct invocation *invocation, int *status)
{
	AUTO(times_deinit) struct times times = { .listener = { .printa = take_printa, .finish = print_notes } };
	invocation->script.text = script_by_ids(&invocation->arena, invocation->script.text);
	TRY(invocation_trace(console, invocation, &times.listener, status));
	return TAKE(times.error);
}
