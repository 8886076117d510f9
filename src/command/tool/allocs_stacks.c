#include "command/tool/allocs_stacks.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "stack/recorder.h"
#include "trace/output/editor.h"

/* This many intervals have no sample one time in twenty. */
enum { UNSEEN_INTERVALS = 3 };

/* Dividing by the chance that allocs-sampling.d gave the block makes every sum unbiased, whatever the sizes. */
struct amount allocs_weigh(uint64_t size, uint64_t interval)
{
	const double chance = interval ? -expm1(-(double)MAX(size, 1) / (double)interval) : 1;
	const double bytes = (double)size / chance;
	return (struct amount){
		.bytes = bytes, .blocks = 1 / chance, .variance = bytes * bytes * (1 - chance), .samples = 1
	};
}

void allocs_add(struct amount *to, struct amount amount, int sign)
{
	to->bytes += sign * amount.bytes;
	to->blocks += sign * amount.blocks;
	to->variance += sign * amount.variance;
	to->samples += sign * amount.samples;
}

struct amount allocs_total(const struct amounts *amounts)
{
	struct amount total = { 0 };
	MAP_FOR (entry, amounts) {
		if (entry->value.samples > 0)
			allocs_add(&total, entry->value, 1);
	}
	return total;
}

static void add_samples(struct buf *out, int64_t samples, uint64_t interval)
{
	buf_printf(out, "estimated from %" PRId64 " sample%s, one per %" PRIu64 " bytes", samples,
		   samples == 1 ? "" : "s", interval);
}

/* The margin is two standard errors. */
char *allocs_basis(struct amount amount, uint64_t interval)
{
	AUTO_BUF struct buf text = { 0 };
	add_samples(&text, amount.samples, interval);
	if (amount.bytes >= 1)
		buf_printf(&text, ", +/-%.0f%%", MAX(ceil(200 * sqrt(MAX(amount.variance, 0)) / amount.bytes), 1));
	else if (amount.samples <= 0)
		buf_printf(&text, "; up to %" PRIu64 " bytes can go unseen", UNSEEN_INTERVALS * interval);
	return xasprintf("%s", buf_text(&text));
}

static double weight_of(const struct allocs_view *view, struct amount amount)
{
	return view->kind == ALLOCS_TEMPORARY ? amount.blocks : amount.bytes;
}

/* Every format keeps a frame. It stands in a thread's place, from which `convert --no-threads` can remove it. */
static void mark_as_estimate(struct recorder *recorder, const struct allocs_view *view, int64_t samples,
			     const char *thread, struct event *event)
{
	AUTO_BUF struct buf label = { 0 };
	buf_printf(&label, "%s%s[", thread ?: "", thread ? " " : "");
	add_samples(&label, samples, view->interval);
	buf_putc(&label, ']');
	if (view->cuts_roots)
		event->stack = recorder_push_label(recorder, event->stack, buf_text(&label));
	else
		event->thread = recorder_thread(recorder, 0, 0, buf_text(&label));
}

static void draw_stacks(struct recorder *recorder, const struct allocs_view *view, const struct amounts *stacks)
{
	const int64_t samples = allocs_total(stacks).samples;
	/* What rounding takes from one stack goes to the next, or many light stacks would add up to a bias. */
	double owed = 0;
	MAP_FOR (entry, stacks) {
		if (entry->value.samples <= 0)
			continue;
		const struct stack *stack = entry->key.stack->stack;
		const double weight = weight_of(view, entry->value);
		if (weight < 0.5)
			continue;
		struct event event = { .weight = llround(weight + owed), .cpu = EVENT_NO_CPU, .cut = stack->cut };
		owed += weight - (double)event.weight;
		event.stack = recorder_push_stack(recorder, 0, stack);
		if (view->interval)
			mark_as_estimate(recorder, view, samples, entry->key.thread, &event);
		recorder_add_event(recorder, &event);
	}
}

struct stack_row {
	struct owner owner;
	struct amount amount;
	double weight;
};

static int compare_rows(const void *left, const void *right)
{
	const struct stack_row *a = left, *b = right;
	return COMPARE(b->weight, a->weight) ?: COMPARE(b->amount.blocks, a->amount.blocks) ?:
						named_stack_compare(a->owner.stack, b->owner.stack);
}

/* False if the options leave it out. */
static bool edit(struct editor *editor, struct owner *owner)
{
	struct value values[] = { value_of_stack(owner->stack), value_of_string(owner->thread ?: "") };
	struct value_list list = { .items = values, .count = owner->thread ? 2 : 1 };
	const bool is_kept = editor_edit_values(editor, &list);
	owner->stack = values[0].stack;
	return is_kept;
}

static void print_row(struct listener *listener, const struct allocs_view *view, const struct stack_row *row)
{
	const struct value bytes = value_of_integer(llround(row->amount.bytes));
	const struct value blocks = value_of_integer(llround(row->amount.blocks));
	const struct value stack = value_of_stack(row->owner.stack);
	if (!view->interval) {
		LISTENER_PRINT(listener, "%d bytes in %d blocks from%-4k\n", bytes, blocks, stack);
		return;
	}
	const bool is_temporary = view->kind == ALLOCS_TEMPORARY;
	AUTO_FREE char *basis = allocs_basis(row->amount, view->interval);
	AUTO_FREE char *format = xasprintf("about %s (%%s) from%%-4k%s\n",
					   is_temporary		      ? "%d temporary allocations of %d bytes in all"
					   : view->kind == ALLOCS_ALL ? "%d bytes in %d allocations"
								      : "%d bytes in %d blocks",
					   row->owner.thread ? "    %s\n" : "");
	const struct value values[] = { is_temporary ? blocks : bytes, is_temporary ? bytes : blocks,
					value_of_string(basis), stack, value_of_string(row->owner.thread ?: "") };
	listener_print(listener, format, values, ARRAY_LEN(values) - !row->owner.thread);
}

static void print_stacks(struct listener *listener, const struct allocs_view *view, const struct amounts *stacks)
{
	AUTO(amounts_deinit) struct amounts edited = { 0 };
	MAP_FOR (entry, stacks) {
		struct owner owner = entry->key;
		if (entry->value.samples > 0 && (!listener->editor || edit(listener->editor, &owner)))
			allocs_add(&amounts_insert(&edited, owner, NULL)->value, entry->value, 1);
	}
	AUTO_VEC VEC(struct stack_row) rows = { 0 };
	MAP_FOR (entry, &edited)
		VEC_PUSH(&rows,
			 { .owner = entry->key, .amount = entry->value, .weight = weight_of(view, entry->value) });
	VEC_SORT(&rows, compare_rows);
	for (size_t i = 0; i < MIN(rows.count, view->top); i++)
		print_row(listener, view, &rows.items[i]);
}

void allocs_show_stacks(struct listener *listener, const struct allocs_view *view, const struct amounts *stacks)
{
	if (listener->recorder)
		draw_stacks(listener->recorder, view, stacks);
	else
		print_stacks(listener, view, stacks);
}
