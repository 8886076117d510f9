#include "command/tool/calls_unfinished.h"

#include "base/text.h"
#include "command/tool/calls_goroutines.h"

/* These two are the script's call_t and thread_t, and their keys. */
struct open_call {
	int64_t function, depth, started, tally_before, own_before;
	uint64_t thread;
};

struct thread {
	int64_t depth, tally, paused, ended;
};

struct own_key {
	uint64_t thread;
	int64_t function;
};

/* By module and name. Several of the script's functions can have the same. */
struct function {
	const char *module;
	const char *name;
	int64_t self_ns, total_ns, longest_ns;
	int64_t unfinished_count, untimed_count;
};

/* The columns of the printa() that prints nothing. */
enum { SELF, TOTAL, CALLS, RETURNED };

struct times {
	struct listener listener;
	struct arena arena;
	VEC(struct open_call) calls;
	struct table threads, own, modules, names; /* The script's arrays. */
	struct table functions;			   /* By their key in its aggregations. */
	struct error *error;
};

static void times_deinit(struct times *times)
{
	struct table *tables[] = { &times->threads, &times->own, &times->modules, &times->names, &times->functions };
	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		table_deinit(tables[i]);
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
				  .started = number_at(values, 2),
				  .tally_before = number_at(values, 3),
				  .own_before = number_at(values, 4),
				  .thread = number_at(values, 5) });
}

static void take_thread(void *context, const struct value_list *values)
{
	struct times *times = context;
	const struct thread thread = { .depth = number_at(values, 0),
				       .tally = number_at(values, 1),
				       .paused = number_at(values, 2),
				       .ended = number_at(values, 3) };
	table_insert(&times->threads, &values->items[4].integer, sizeof(uint64_t), NULL)->pointer =
		arena_copy(&times->arena, &thread, sizeof(thread));
}

static void take_own(void *context, const struct value_list *values)
{
	const struct own_key key = { .thread = number_at(values, 1), .function = number_at(values, 2) };
	table_insert(&((struct times *)context)->own, &key, sizeof(key), NULL)->number = number_at(values, 0);
}

static void take_text(struct times *times, struct table *table, const struct value_list *values)
{
	table_insert(table, &values->items[1].integer, sizeof(uint64_t), NULL)->pointer =
		arena_strndup(&times->arena, values->items[0].bytes, values->items[0].size);
}

static void take_module(void *context, const struct value_list *values)
{
	take_text(context, &((struct times *)context)->modules, values);
}

static void take_name(void *context, const struct value_list *values)
{
	take_text(context, &((struct times *)context)->names, values);
}

static struct error *read_arrays(struct times *times)
{
	TRY(listener_read_array(&times->listener, "calls", take_call, times));
	TRY(listener_read_array(&times->listener, "threads", take_thread, times));
	TRY(listener_read_array(&times->listener, "own", take_own, times));
	TRY(listener_read_array(&times->listener, "module_of", take_module, times));
	return listener_read_array(&times->listener, "name_of", take_name, times);
}

static struct function *get_function(struct times *times, const char *module, const char *name)
{
	AUTO_BUF struct buf key = { 0 };
	const struct value keys[] = { value_of_string(module), value_of_string(name) };
	value_store(&key, &keys[0]);
	value_store(&key, &keys[1]);
	struct table_entry *entry = table_insert(&times->functions, key.data, key.size, NULL);
	if (!entry->pointer) {
		const struct function function = { .module = arena_strdup(&times->arena, module),
						   .name = arena_strdup(&times->arena, name) };
		entry->pointer = arena_copy(&times->arena, &function, sizeof(function));
	}
	return entry->pointer;
}

static void *find(const struct table *table, uint64_t key)
{
	const struct table_entry *entry = table_find(table, &key, sizeof(key));
	return entry ? entry->pointer : NULL;
}

/* As the script would, had the call returned at the end. */
static void end_call(struct times *times, struct thread *thread, const struct open_call *call)
{
	const int64_t end = thread->ended ?: (int64_t)session_end_time(times->listener.session);
	const int64_t ns = MAX(end - thread->paused - call->started, 0);
	const int64_t self_ns = MAX(ns - (thread->tally - call->tally_before), 0);
	thread->tally += self_ns;
	thread->depth = call->depth - 1;

	const struct own_key key = { .thread = call->thread, .function = call->function };
	struct table_entry *own = table_insert(&times->own, &key, sizeof(key), NULL);
	const int64_t before = call->own_before ?: 1, inner = MAX((int64_t)own->number - before, 0);
	own->number = before + ns;

	/* A name can be missing only after a drop. */
	struct function *function = get_function(times, find(&times->modules, call->function) ?: "",
						 find(&times->names, call->function) ?: "");
	function->self_ns += self_ns;
	function->total_ns += MAX(ns - inner, 0);
	function->longest_ns = MAX(function->longest_ns, ns);
	function->unfinished_count++;
}

/* Innermost first. Of those that have had one place in a stack, all but the latest were abandoned. */
static int compare_calls(const void *left, const void *right)
{
	const struct open_call *a = left, *b = right;
	return COMPARE(b->depth, a->depth) ?: COMPARE(b->started, a->started);
}

static void end_calls(struct times *times)
{
	VEC_SORT(&times->calls, compare_calls);
	VEC_FOR (call, &times->calls) {
		struct thread *thread = find(&times->threads, call->thread);
		if (thread && call->function && call->depth <= thread->depth)
			end_call(times, thread, call);
	}
}

static void count_untimed(struct times *times, const struct report *report)
{
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &report->rows) {
		load_keys(report->columns[CALLS], row->key, &keys);
		struct function *function = get_function(times, keys.items[0].bytes, keys.items[1].bytes);
		function->untimed_count =
			cell_number(report->columns[CALLS], report_cell(report, row, CALLS), 1) -
			cell_number(report->columns[RETURNED], report_cell(report, row, RETURNED), 1) -
			function->unfinished_count;
	}
}

static bool take_totals(struct listener *listener, const char *format, const struct report *report)
{
	struct times *times = CONTAINER_OF(listener, struct times, listener);
	if (!text_equal(format, "%.0s"))
		return false;
	calls_mark_goroutines(listener);
	times->error = read_arrays(times);
	end_calls(times);
	count_untimed(times, report);
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		AUTO_BUF struct buf key = { 0 };
		buf_add(&key, entry->key, entry->key_size);
		aggregate_add(report->columns[SELF], &key, 0, &(struct aggregate_value){ .value = function->self_ns });
		aggregate_add(report->columns[TOTAL], &key, 0,
			      &(struct aggregate_value){ .value = function->total_ns });
	}
	return true;
}

static void print_notes(struct listener *listener)
{
	const struct times *times = CONTAINER_OF(listener, struct times, listener);
	const char *heading = "Unfinished at the end, and included above with their time so far:\n";
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		if (!function->unfinished_count)
			continue;
		if (heading)
			listener_print(listener, TAKE(heading), NULL, 0);
		LISTENER_PRINT(listener, "  %s`%s: %d, for up to %d us\n", value_of_string(function->module),
			       value_of_string(function->name), value_of_integer(function->unfinished_count),
			       value_of_integer(function->longest_ns / 1000));
	}
	heading = "Not timed, since they were left by an exception or longjmp(), or their return was not seen:\n";
	TABLE_FOR (entry, &times->functions) {
		const struct function *function = entry->pointer;
		if (function->untimed_count <= 0)
			continue;
		if (heading)
			listener_print(listener, TAKE(heading), NULL, 0);
		LISTENER_PRINT(listener, "  %s`%s: %d\n", value_of_string(function->module),
			       value_of_string(function->name), value_of_integer(function->untimed_count));
	}
}

struct error *calls_trace_times(struct console *console, struct invocation *invocation, int *status)
{
	AUTO(times_deinit) struct times times = { .listener = { .printa = take_totals, .finish = print_notes } };
	TRY(invocation_trace(console, invocation, &times.listener, status));
	return TAKE(times.error);
}
