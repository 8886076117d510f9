/* What the report of `dowse latency` has only for async functions: their awaits, and the calls that were not timed. */
#include "base/file.h"
#include "base/text.h"
#include "command/tool/latency_async.h"

enum { MOST_AWAITS = 3, AWAIT_PERCENT = 10 };

static bool is_call_of(const struct await_frame *frame, const char *frame_name)
{
	return frame->kind == AWAIT_FUNCTION && frame->line && text_equal(frame->name, frame_name);
}

static void read_frames(struct chains *chains, uint64_t chain, struct await_frames *out)
{
	if (chains && chain)
		chains_frames(chains, chain, out);
}

static size_t count_calls(const struct await_frames *frames, const char *frame_name)
{
	size_t count = 0;
	VEC_FOR (frame, frames)
		count += is_call_of(frame, frame_name);
	return count;
}

size_t chain_count_calls(struct chains *chains, uint64_t chain, const char *frame_name)
{
	AUTO_VEC struct await_frames frames = { 0 };
	read_frames(chains, chain, &frames);
	return count_calls(&frames, frame_name);
}

static void add_frames(struct buf *out, const struct await_frames *frames, size_t first, size_t end)
{
	for (size_t i = end; i-- > first;) {
		const struct await_frame *frame = &frames->items[i];
		buf_puts(out, "        ");
		text_add_printable(out, frame->name, strlen(frame->name));
		if (frame->file && frame->line) {
			const char *file = path_basename(frame->file);
			buf_puts(out, " (");
			text_add_printable(out, file, strlen(file));
			buf_printf(out, ":%u)", frame->line);
		}
		buf_putc(out, '\n');
	}
}

/* A chain has no addresses, so it cannot say which of several calls is this one. */
void chain_describe(struct buf *out, struct chains *chains, uint64_t chain, const char *frame_name)
{
	AUTO_VEC struct await_frames frames = { 0 };
	read_frames(chains, chain, &frames);
	const size_t count = count_calls(&frames, frame_name);
	size_t first = 0, end = frames.count;
	while (count && !is_call_of(&frames.items[first], frame_name))
		first++;
	if (count == 1)
		for (end = first + 1; end < frames.count && frames.items[end].depth > frames.items[first].depth;)
			end++;
	buf_puts(out, !frames.count ? "in awaits that are not known without debug = 2\n"
		      : !count	    ? "while its task was in these awaits, which do not show this call\n"
		      : count > 1   ? "as one of the calls in\n"
				    : "in\n");
	add_frames(out, &frames, first, end);
}

static int compare_heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct table_entry *)b)->number, ((const struct table_entry *)a)->number);
}

void latency_explain_awaits(struct listener *listener, struct chains *chains, const struct timed_call *call)
{
	AUTO(table_deinit) struct table by_text = { 0 };
	VEC_FOR (piece, &call->pieces) {
		if (!piece_is_between_polls(piece) || piece->state != EVENT_BLOCKED)
			continue;
		AUTO_BUF struct buf text = { 0 };
		chain_describe(&text, chains, piece->stacks.chain, call->frame_name);
		table_insert(&by_text, text.data, text.size, NULL)->number += piece->weight;
	}
	AUTO_VEC VEC(struct table_entry) awaits = { 0 };
	TABLE_FOR (entry, &by_text)
		VEC_PUSH(&awaits, *entry);
	VEC_SORT(&awaits, compare_heaviest_first);
	for (size_t i = 0; i < MIN(awaits.count, MOST_AWAITS); i++) {
		const int64_t percent = (int64_t)(100 * (double)awaits.items[i].number / (double)call_ns(call));
		if (percent >= AWAIT_PERCENT)
			LISTENER_PRINT(listener, "    %d%% waiting %s", value_of_integer(MIN(percent, 100)),
				       value_of_string(awaits.items[i].key));
	}
}

void latency_print_last_await(struct listener *listener, struct chains *chains, const struct timed_call *call)
{
	AUTO_BUF struct buf text = { 0 };
	chain_describe(&text, chains, call->stacks.chain, call->frame_name);
	LISTENER_PRINT(listener, "    last seen waiting %s", value_of_string(buf_text(&text)));
}

static void print_count(struct listener *listener, const struct table *functions, const char *heading, size_t member)
{
	bool is_first = true;
	TABLE_FOR (entry, functions) {
		const struct timed_function *function = entry->pointer;
		const uint64_t count = *(const uint64_t *)((const char *)function + member);
		if (!count)
			continue;
		if (functions->entries.count == 1) {
			LISTENER_PRINT(listener, "%s: %d\n", value_of_string(heading),
				       value_of_integer((int64_t)count));
			return;
		}
		if (TAKE(is_first))
			LISTENER_PRINT(listener, "%s:\n", value_of_string(heading));
		LISTENER_PRINT(listener, "  %s`%s: %d\n", value_of_string(function->probe->module),
			       value_of_string(function->probe->function), value_of_integer((int64_t)count));
	}
}

static void mark(struct listener *listener, const char *loss)
{
	listener->loss = listener->loss ?: "calls of async functions that were not seen whole";
	LISTENER_PRINT(listener, INCOMPLETE_MARK "%s\n", value_of_string(loss));
}

static void print_doubts(struct listener *listener, const struct table *functions, uint64_t unseen_count)
{
	bool has_doubt = false;
	TABLE_FOR (entry, functions) {
		const struct timed_function *function = entry->pointer;
		const struct async_function *async = ((const struct user_probe *)function->probe->data)->async;
		AUTO_FREE char *unpaired = xasprintf("%llu calls were resumed, but not seen to be suspended",
						     (unsigned long long)function->unpaired_count);
		AUTO_FREE char *loss = xasprintf("%s: %s", async->name, async->doubt ?: unpaired);
		/* One with no sites has been reported as a lost probe. */
		if ((async->doubt && async->sites.count) || function->unpaired_count)
			mark(listener, loss);
		has_doubt |= async->doubt || (function->unpaired_count && !listener->is_incomplete);
	}
	AUTO_FREE char *unseen = xasprintf("%llu polls left a task in a call that was not seen to begin",
					   (unsigned long long)unseen_count);
	if (unseen_count)
		mark(listener, unseen);
	if (has_doubt || (unseen_count && !listener->is_incomplete))
		listener_print(listener, ASYNC_REMEDY "\n", NULL, 0);
}

#define COUNT(name) offsetof(struct timed_function, name##_count)

void latency_print_async_totals(struct listener *listener, const struct table *functions, uint64_t unseen_count)
{
	print_count(listener, functions, "Calls that were cancelled, and are not timed", COUNT(cancelled));
	print_count(listener, functions, "Calls that panicked or were not seen to end, and are not timed",
		    COUNT(panicked));
	print_count(listener, functions, "Calls that began before tracing, and are not timed", COUNT(older));
	print_count(listener, functions, "Calls from before tracing that are still in progress", COUNT(lingering));
	print_count(listener, functions, "Calls in progress at the end, and not counted above", COUNT(in_progress));
	print_count(listener, functions, "Calls that are either cancelled or in progress, and are not timed",
		    COUNT(unsure));
	print_doubts(listener, functions, unseen_count);
}
