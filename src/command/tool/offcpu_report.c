#include "command/tool/offcpu_report.h"

#include "base/text.h"
#include "profile/fold.h"

void wait_report_deinit(struct wait_report *report)
{
	vec_deinit(&report->stacks);
	arena_deinit(&report->arena);
}

static int compare_wakers(const void *left, const void *right)
{
	const struct reported_waker *a = left, *b = right;
	return COMPARE(b->ns, a->ns) ?: COMPARE(a->node, b->node);
}

static int compare_stacks(const void *left, const void *right)
{
	const struct reported_stack *a = left, *b = right;
	return COMPARE(b->blocked_ns + b->runnable_ns, a->blocked_ns + a->runnable_ns) ?: COMPARE(a->node, b->node);
}

static void add_node(struct wait_report *report, struct reported_stack *stack, uint32_t node)
{
	const struct profile_node *own = &report->profile->nodes.items[node];
	const struct frame *frame = profile_node_frame(report->profile, node);
	uint64_t ns = (uint64_t)own->weight;
	bool is_runnable = frame->kind == FRAME_STATE && text_equal(frame->name, PROFILE_RUNNABLE);
	*(is_runnable ? &stack->runnable_ns : &stack->blocked_ns) += ns;
	stack->count += own->count;
	if (frame->kind == FRAME_WAKER && ns)
		ARENA_PUSH(&report->arena, &stack->wakers, { .node = node, .ns = ns, .count = own->count });
}

void wait_report_gather(struct wait_report *report)
{
	const struct profile *profile = report->profile;
	/* For each node that ends a stack or follows one, that stack's place plus one. */
	AUTO_FREE size_t *places = xcalloc(profile->nodes.count, sizeof(*places));
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		enum frame_kind kind = profile_node_frame(profile, node)->kind;
		uint32_t parent = profile->nodes.items[node].parent;
		if (kind != FRAME_STATE && kind != FRAME_WAKER)
			continue;
		if (!places[parent]) {
			VEC_PUSH(&report->stacks, { .node = parent });
			places[parent] = report->stacks.count;
		}
		places[node] = places[parent];
		add_node(report, &report->stacks.items[places[node] - 1], node);
	}
	VEC_SORT(&report->stacks, compare_stacks);
	report->stacks.count = MIN(report->stacks.count, report->top);
	VEC_FOR (stack, &report->stacks)
		VEC_SORT(&stack->wakers, compare_wakers);
}

/* As D prints a frame: app`main+0x17, and with --lines app`helper [inlined] (util.h:3). */
static struct shown_frame show_frame(struct wait_report *report, const struct frame *frame)
{
	bool is_inlined = frame->address == FOLD_INLINED_OFFSET;
	struct address_name parts = { .module = *frame->module ? frame->module : NULL,
				      .function = *frame->name ? frame->name : NULL,
				      .offset = is_inlined ? 0 : frame->address };
	/* In a profile, code with no symbol has its module in its name. */
	const char *rest =
		parts.module && text_starts_with(frame->name, parts.module) ? frame->name + strlen(parts.module) : NULL;
	if (rest && *rest == '`')
		parts.function = rest + 1;
	AUTO_BUF struct buf text = { 0 };
	address_name_text(&text, &parts);
	buf_puts(&text, is_inlined ? " [inlined]" : "");
	if (report->lines && frame->line) {
		const char *file = path_basename(frame->file);
		buf_puts(&text, " (");
		text_add_printable(&text, file, strlen(file));
		buf_printf(&text, ":%u)", frame->line);
	}
	return (struct shown_frame){ .text = arena_strdup(&report->arena, buf_text(&text)), .parts = parts };
}

static const char *show_thread(struct wait_report *report, const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	text_add_printable(&text, name, strlen(name));
	return arena_strdup(&report->arena, buf_text(&text));
}

/* Inlined calls are there for the patterns to see. */
static bool is_shown(const struct wait_report *report, const struct frame *frame)
{
	return report->shows_inlined || frame->address != FOLD_INLINED_OFFSET;
}

struct shown_stack wait_report_stack(struct wait_report *report, const struct reported_stack *stack)
{
	const struct profile *profile = report->profile;
	struct shown_stack shown = { .thread = "all threads" };
	for (uint32_t node = stack->node; node != PROFILE_ROOT; node = profile->nodes.items[node].parent) {
		const struct frame *frame = profile_node_frame(profile, node);
		uint32_t parent = profile->nodes.items[node].parent;
		/* --skip-after can start a stack at an inlined call. */
		bool is_first = parent == PROFILE_ROOT || profile_node_frame(profile, parent)->kind == FRAME_THREAD;
		if (frame->kind == FRAME_THREAD)
			shown.thread = show_thread(report, frame->name);
		else if (is_first || is_shown(report, frame))
			ARENA_PUSH(&report->arena, frame->kind == FRAME_KERNEL ? &shown.kernel : &shown.user,
				   show_frame(report, frame));
	}
	return shown;
}

struct shown_stack wait_report_waker(struct wait_report *report, const struct reported_waker *waker)
{
	const struct profile *profile = report->profile;
	struct shown_stack shown = { .thread = show_thread(report, profile_node_frame(profile, waker->node)->name) };
	AUTO_VEC struct index_list frames = { 0 };
	profile_stack(profile, profile->nodes.items[waker->node].parent, &frames);
	bool is_past_separator = false;
	VEC_FOR (index, &frames) {
		const struct frame *frame = &profile->frames.items[*index];
		if (is_past_separator && is_shown(report, frame))
			ARENA_PUSH(&report->arena, &shown.user, show_frame(report, frame));
		is_past_separator |= frame->kind == FRAME_WAKER;
	}
	return shown;
}
