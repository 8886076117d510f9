/* The list of slow calls, each with the stack in which most of its time went. */
#include "base/clock.h"
#include "base/text.h"
#include "command/tool/latency.h"
#include "trace/output/editor.h"
#include "trace/provider/async/executor.h"
#include "trace/provider/user/hit_costs.h"

enum {
	/* A state with this share of the time is explained, down to the callees that have this share of the state. */
	STATE_PERCENT = 20,
	CALLEE_PERCENT = 30,
	MOST_KERNEL_FRAMES = 3,
	MOST_USER_FRAMES = 10,
	LARGEST_DECIMAL = 1 << 20,
};

static const struct name elision = { .text = "...", .parts.function = "..." };

DEFINE_MAP(stack_weights, struct stack_pair, uint64_t, map_hash_bytes, map_equal_bytes);
struct name_list VEC_OF(const struct name *);

/* The frames that some stacks have in common, from the root. */
struct path {
	struct name_list user;
	struct name_list kernel;
	uint64_t weight;
	struct arena arena;
};

static void path_deinit(struct path *path)
{
	arena_deinit(&path->arena);
}

static struct value number(uint64_t value)
{
	return value_of_integer((int64_t)value);
}

/* From the root. NULL past the leaf. */
static const struct name *frame_at(struct stack_pair stacks, size_t depth)
{
	if (depth < stacks.user->count)
		return stacks.user->frames[stacks.user->count - 1 - depth];
	depth -= stacks.user->count;
	return depth < stacks.kernel->count ? stacks.kernel->frames[stacks.kernel->count - 1 - depth] : NULL;
}

static struct address_name function_of(const struct name *name)
{
	struct address_name parts = name->parts;
	parts.offset = parts.function ? 0 : parts.offset;
	return parts;
}

static struct table_entry *function_entry(struct table *functions, const struct name *name)
{
	AUTO_BUF struct buf text = { 0 };
	struct address_name parts = function_of(name);
	address_name_text(&text, &parts);
	return table_insert(functions, text.data, text.size, NULL);
}

/* Follows the stacks into their heaviest callee, and zeroes the weights of the rest. False if that is too light. */
static bool descend(struct path *path, struct stack_weights *stacks, uint64_t total)
{
	size_t depth = path->user.count + path->kernel.count;
	AUTO(table_deinit) struct table functions = { 0 };
	MAP_FOR (stack, stacks) {
		if (stack->value && frame_at(stack->key, depth))
			function_entry(&functions, frame_at(stack->key, depth))->number += stack->value;
	}
	struct table_entry heaviest = { 0 };
	TABLE_FOR (function, &functions)
		heaviest = function->number > heaviest.number ? *function : heaviest;
	if (!heaviest.number || (double)heaviest.number * 100 < (double)total * CALLEE_PERCENT)
		return false;

	const struct name *shown = NULL;
	bool is_user = false;
	MAP_FOR (stack, stacks) {
		const struct name *name = stack->value ? frame_at(stack->key, depth) : NULL;
		if (!name || function_entry(&functions, name)->key != heaviest.key) {
			stack->value = 0;
			continue;
		}
		is_user = depth < stack->key.user->count;
		if (!shown) {
			shown = name;
		} else if (shown != name) {
			struct name whole = { .text = arena_strdup(&path->arena, heaviest.key),
					      .parts = function_of(name) };
			shown = arena_copy(&path->arena, &whole, sizeof(whole));
		}
	}
	ARENA_PUSH(&path->arena, is_user ? &path->user : &path->kernel, shown);
	path->weight = heaviest.number;
	return true;
}

/* Heeds --focus and its kin. */
static void add_stacks(struct listener *listener, struct stack_weights *weights, struct stack_pair stacks,
		       uint64_t weight)
{
	static const struct type kernel_type = { .kind = TYPE_STACK };
	struct value values[] = { value_of_stack(stacks.user), { .type = &kernel_type, .stack = stacks.kernel } };
	if (listener->editor &&
	    !editor_edit_values(listener->editor, &(struct value_list){ .items = values, .count = ARRAY_LEN(values) }))
		return;
	stacks = (struct stack_pair){ .user = values[0].stack, .kernel = values[1].stack };
	stack_weights_insert(weights, stacks, NULL)->value += weight;
}

static void find_path(struct stack_weights *stacks, struct path *path)
{
	uint64_t total = 0;
	MAP_FOR (stack, stacks)
		total += stack->value;
	while (descend(path, stacks, total))
		continue;
}

static void add_leaves(struct name_list *out, const struct name_list *frames, size_t count, size_t most)
{
	for (size_t i = 0; i < MIN(count, most); i++)
		VEC_PUSH(out, frames->items[count - 1 - i]);
	if (count > most)
		VEC_PUSH(out, &elision);
}

static void print_path(struct listener *listener, const struct path *path)
{
	/* Every wait ends in the same few frames of the scheduler. */
	size_t kernel_count = path->kernel.count;
	while (kernel_count && strstr(path->kernel.items[kernel_count - 1]->text, "schedule"))
		kernel_count--;
	AUTO_VEC struct name_list frames = { 0 };
	add_leaves(&frames, &path->kernel, kernel_count, MOST_KERNEL_FRAMES);
	add_leaves(&frames, &path->user, path->user.count, MOST_USER_FRAMES);
	LISTENER_PRINT(listener, "%-8k",
		       value_of_stack(&(struct named_stack){ .count = frames.count, .frames = frames.items }));
}

static void explain_state(struct listener *listener, const struct timed_call *call, const struct piece_list *pieces,
			  enum event_state state)
{
	AUTO(stack_weights_deinit) struct stack_weights stacks = { 0 };
	uint64_t total = 0;
	VEC_FOR (piece, pieces) {
		if (piece->state != state || piece_is_between_polls(piece))
			continue;
		total += piece->weight;
		add_stacks(listener, &stacks, piece->stacks, piece->weight);
	}
	AUTO(path_deinit) struct path path = { 0 };
	find_path(&stacks, &path);
	if (!path.weight || !total)
		return;
	double share = (double)call->ns[state] / (double)call_ns(call) * (double)path.weight / (double)total;
	LISTENER_PRINT(listener, "    %d%% %s in", number((uint64_t)(100 * share)),
		       value_of_string(state == EVENT_BLOCKED ? "blocked" : "running"));
	print_path(listener, &path);
}

static bool is_large_part(uint64_t part, uint64_t whole)
{
	return (double)part * 100 >= (double)whole * STATE_PERCENT;
}

static void print_share(struct listener *listener, const struct timed_call *call, enum event_state state,
			const char *text)
{
	if (is_large_part(call->ns[state], call_ns(call)))
		LISTENER_PRINT(listener, "    %d%% %s\n",
			       number((uint64_t)(100 * (double)call->ns[state] / (double)call_ns(call))),
			       value_of_string(text));
}

static void explain_async(struct listener *listener, const struct timed_call *call, struct chains *chains)
{
	LISTENER_PRINT(listener, "    waiting %'d ns, queued %'d ns, running %'d ns, runnable %'d ns, blocked %'d ns\n",
		       number(call->ns[EVENT_WAITING]), number(call->ns[EVENT_QUEUED]), number(call->ns[EVENT_RUNNING]),
		       number(call->ns[EVENT_RUNNABLE]), number(call->ns[EVENT_BLOCKED]));
	if (!call_ns(call))
		return;
	latency_explain_awaits(listener, chains, call);
	print_share(listener, call, EVENT_QUEUED, "woken, and waiting for a worker");
	print_share(listener, call, EVENT_RUNNABLE, "waiting for a CPU");
	if (is_large_part(call->ns[EVENT_BLOCKED], call_ns(call)))
		explain_state(listener, call, &call->pieces, EVENT_BLOCKED);
	if (is_large_part(call->ns[EVENT_RUNNING], call_ns(call)))
		explain_state(listener, call, &call->pieces, EVENT_RUNNING);
}

static void explain(struct listener *listener, const struct timed_call *call, const struct timeline *timeline)
{
	LISTENER_PRINT(listener, "    running %'d ns, runnable %'d ns, blocked %'d ns\n",
		       number(call->ns[EVENT_RUNNING]), number(call->ns[EVENT_RUNNABLE]),
		       number(call->ns[EVENT_BLOCKED]));
	if (!call_ns(call))
		return;
	struct piece_list pieces = timeline_pieces(timeline, call->period);
	/* Where a thread lost its CPU says little about why it had to wait for one. */
	print_share(listener, call, EVENT_RUNNABLE, "waiting for a CPU");
	bool is_mostly_blocked = call->ns[EVENT_BLOCKED] > call->ns[EVENT_RUNNING];
	enum event_state lesser = is_mostly_blocked ? EVENT_RUNNING : EVENT_BLOCKED;
	explain_state(listener, call, &pieces, is_mostly_blocked ? EVENT_BLOCKED : EVENT_RUNNING);
	if (is_large_part(call->ns[lesser], call->ns[EVENT_RUNNING] + call->ns[EVENT_BLOCKED]))
		explain_state(listener, call, &pieces, lesser);
}

static void print_last_stack(struct listener *listener, const struct timed_call *call)
{
	AUTO(stack_weights_deinit) struct stack_weights stacks = { 0 };
	AUTO(path_deinit) struct path path = { 0 };
	add_stacks(listener, &stacks, call->stacks, 1);
	find_path(&stacks, &path);
	if (!path.weight)
		return;
	listener_print(listener, "    last seen in", NULL, 0);
	print_path(listener, &path);
}

static void add_title(struct buf *out, const struct latency_flags *flags, const struct timed_call *call)
{
	if (latency_is_function(flags))
		buf_puts(out, call->function);
	if (call->is_async)
		return;
	if (flags->label)
		buf_printf(out, "%s%s", out->size ? " " : "", call->label);
	if (!latency_shows_arguments(flags))
		return;
	for (size_t i = 0; i < ARRAY_LEN(call->arguments); i++) {
		long long argument = call->arguments[i];
		buf_puts(out, i ? ", " : "(");
		if (argument > -LARGEST_DECIMAL && argument < LARGEST_DECIMAL)
			buf_printf(out, "%lld", argument);
		else
			buf_printf(out, "%#llx", argument);
	}
	buf_putc(out, ')');
}

/* The local time, as a program's log would have it. */
static void add_time_of_day(struct buf *out, uint64_t time)
{
	uint64_t date_ns = time + (clock_ns(CLOCK_REALTIME) - monotonic_ns());
	struct tm parts = { 0 };
	localtime_r(&(time_t){ (time_t)(date_ns / NS_PER_SECOND) }, &parts);
	buf_printf(out, "%02d:%02d:%02d.%06llu", parts.tm_hour, parts.tm_min, parts.tm_sec,
		   date_ns % NS_PER_SECOND / NS_PER_US);
}

static void add_place(struct buf *out, const struct timed_call *call)
{
	AUTO_BUF struct buf place = { 0 };
	if (call->kind)
		buf_printf(&place, "task %llu, %s, of process %d", (unsigned long long)call->task, call->kind->name,
			   call->pid);
	else
		buf_printf(&place, "%s %d/%d", *call->thread_name ? call->thread_name : "thread", call->pid,
			   call->ending_tid ?: call->tid);
	text_add_printable(out, place.data, place.size);
}

static void print_async_detail(struct listener *listener, const struct timed_call *call, struct chains *chains)
{
	if (call->split == SPLIT_KNOWN)
		explain_async(listener, call, chains);
	else if (call->split == SPLIT_ACROSS_THREADS)
		LISTENER_PRINT(listener, "    not split: %s\n",
			       value_of_string(call->has_changed_tasks
						       ? "it was not in one task throughout"
						       : "it is in no task of an executor that dowse knows"));
	else if (call->stacks.chain)
		latency_print_last_await(listener, chains, call);
}

void latency_print_call(struct listener *listener, const struct latency_flags *flags, const struct timed_call *call,
			const struct timeline *timeline, struct chains *chains)
{
	AUTO_BUF struct buf place = { 0 };
	AUTO_BUF struct buf title = { 0 };
	AUTO_BUF struct buf printable = { 0 };
	AUTO_BUF struct buf time = { 0 };
	add_title(&title, flags, call);
	text_add_printable(&printable, buf_text(&title), title.size);
	add_place(&place, call);
	add_time_of_day(&time, call->period.from);
	LISTENER_PRINT(listener, "\n%'d ns%s%s%s\n    from %s in %s\n", number(call_ns(call)),
		       value_of_string(call->is_in_progress ? " so far" : ""), value_of_string(title.size ? "  " : ""),
		       value_of_string(buf_text(&printable)), value_of_string(time.data), value_of_string(place.data));
	if (call->paused_ns && is_large_part(call->paused_ns / HIT_UNLIKENESS, call_ns(call)))
		LISTENER_PRINT(listener, "    give or take %'d ns, since the probes' own cost of %'d ns is left out\n",
			       number(call->paused_ns / HIT_UNLIKENESS), number(call->paused_ns));

	if (call->is_async && call->split != SPLIT_LOST)
		print_async_detail(listener, call, chains);
	else if (call->split == SPLIT_KNOWN)
		explain(listener, call, timeline);
	else if (call->split == SPLIT_LOST)
		listener_print(listener, "    not split: some of its waits were lost\n", NULL, 0);
	else if (call->split == SPLIT_ACROSS_THREADS && call->is_in_progress)
		listener_print(listener, "    not split: any thread may end it\n", NULL, 0);
	else if (call->split == SPLIT_ACROSS_THREADS)
		LISTENER_PRINT(listener, "    not split: it began in thread %d\n", number(call->tid));
	else if (call->stacks.user)
		print_last_stack(listener, call);
}

void latency_print_totals(struct listener *listener, const struct latency_flags *flags,
			  const struct latency_totals *totals)
{
	bool is_function = latency_is_function(flags);
	struct value noun = value_of_string(is_function ? "Calls" : "Pairs");
	if (totals->over_with_cost_count)
		LISTENER_PRINT(listener,
			       "Calls that passed the limit only with the probes' own cost, and are not listed: %d\n",
			       number(totals->over_with_cost_count));
	if (totals->abandoned_count)
		LISTENER_PRINT(listener, "%s that %s, and are not timed: %d\n", noun,
			       value_of_string(is_function ? "never returned, or were not seen to" : "never ended"),
			       number(totals->abandoned_count));
	if (totals->in_progress_count)
		LISTENER_PRINT(listener, "%s in progress at the end, and not counted above: %d\n", noun,
			       number(totals->in_progress_count));
	if (flags->over_ns)
		LISTENER_PRINT(listener, "%s of %'d ns or more: %d\n", noun, number(flags->over_ns),
			       number(totals->slow_count));
}
