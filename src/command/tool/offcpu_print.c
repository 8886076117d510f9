/* The report of `dowse offcpu` as text, and as the JSON that D gives for aggregations. */
#include <inttypes.h>
#include <jansson.h>
#include <sched.h>

#include "base/clock.h"
#include "base/text.h"
#include "command/tool/offcpu_report.h"
#include "profile/render/amount.h"

static void add_ns(struct buf *out, uint64_t ns)
{
	amount_add(out, (struct measure){ .unit = UNIT_OTHER, .name = "ns" }, (double)ns);
}

static void add_waits(struct buf *out, int indent, uint64_t ns, uint64_t count)
{
	buf_repeat(out, ' ', indent);
	add_ns(out, ns);
	buf_printf(out, " in %" PRIu64 " waits ", count);
}

static void add_frames(struct buf *out, int indent, const struct shown_frames *frames)
{
	VEC_FOR (frame, frames)
		buf_printf(out, "%*s%s\n", indent, "", frame->text);
	buf_putc(out, '\n');
}

static void add_wakers(struct wait_report *report, const struct reported_stack *stack, struct buf *out)
{
	struct reported_waker rest = { 0 };
	VEC_FOR (waker, &stack->wakers) {
		if (waker >= stack->wakers.items + report->top) {
			rest.ns += waker->ns;
			rest.count += waker->count;
			continue;
		}
		struct shown_stack shown = wait_report_waker(report, waker);
		add_waits(out, 2, waker->ns, waker->count);
		if (!shown.user.count && text_equal(shown.thread, WAKER_NOT_YET))
			buf_puts(out, "not woken by the end\n");
		else
			buf_printf(out, "woken by %s\n", shown.thread);
		add_frames(out, 6, &shown.user);
	}
	if (rest.ns) {
		size_t count = stack->wakers.count - report->top;
		add_waits(out, 2, rest.ns, rest.count);
		buf_printf(out, "with %zu other waker%s\n\n", count, plural(count));
	}
}

static void add_stack(struct wait_report *report, const struct reported_stack *stack, struct buf *out)
{
	struct shown_stack shown = wait_report_stack(report, stack);
	add_waits(out, 0, stack->blocked_ns + stack->runnable_ns, stack->count);
	buf_printf(out, "of %s\n  ", shown.thread);
	add_ns(out, stack->blocked_ns);
	buf_puts(out, " blocked, ");
	add_ns(out, stack->runnable_ns);
	buf_puts(out, " runnable\n");
	add_frames(out, 4, &shown.kernel);
	add_frames(out, 4, &shown.user);
	add_wakers(report, stack, out);
}

void wait_report_add_text(struct wait_report *report, struct buf *out)
{
	if (report->profile->losses)
		buf_printf(out, INCOMPLETE_MARK "%s\n", report->profile->losses);
	VEC_FOR (stack, &report->stacks)
		add_stack(report, stack, out);
}

/* Jansson takes only valid UTF-8. NULL stays NULL. */
static json_t *json_of_name(const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	if (name)
		text_add_printable(&text, name, strlen(name));
	return name ? json_string(buf_text(&text)) : NULL;
}

static json_t *json_of_frames(const char *key, const struct shown_frames *frames)
{
	json_t *list = json_array();
	VEC_FOR (frame, frames) {
		AUTO_FREE char *offset = xasprintf("0x%" PRIx64, frame->parts.offset);
		json_array_append_new(list, json_pack("{ss so* so* ss}", "symbol", frame->text, "module",
						      json_of_name(frame->parts.module), "name",
						      json_of_name(frame->parts.function), "offset", offset));
	}
	return json_pack("{so}", key, list);
}

/* Returns the list of its rows. */
static json_t *add_aggregation(json_t *output, const char *name)
{
	json_t *rows = json_array();
	json_array_append_new(output, json_pack("{so ss}", "aggregation-data", rows, "aggregation-name", name));
	return rows;
}

static json_t *add_row(json_t *rows, json_t *keys, const char *function, uint64_t value)
{
	json_t *row = json_pack("{sO sI}", "keys", keys, function, (json_int_t)value);
	json_array_append_new(rows, row);
	return row;
}

static void add_waker_rows(struct wait_report *report, const struct reported_stack *stack, json_t *keys, json_t *rows)
{
	VEC_FOR (waker, &stack->wakers) {
		struct shown_stack shown = wait_report_waker(report, waker);
		json_auto_t *longer = json_copy(keys);
		json_array_append_new(longer, json_string(shown.thread));
		json_array_append_new(longer, json_of_frames("waker-frames", &shown.user));
		json_object_set_new(add_row(rows, longer, "sum", waker->ns), "count",
				    json_integer((json_int_t)waker->count));
	}
}

static json_t *json_of_stacks(struct wait_report *report)
{
	json_t *output = json_array();
	json_t *ns = add_aggregation(output, "ns"), *waits = add_aggregation(output, "waits");
	json_t *blocked = add_aggregation(output, "blocked"), *runnable = add_aggregation(output, "runnable");
	json_t *wakers = add_aggregation(output, "wakers");
	VEC_FOR (stack, &report->stacks) {
		struct shown_stack shown = wait_report_stack(report, stack);
		json_auto_t *keys = json_pack("[s o o]", shown.thread, json_of_frames("stack-frames", &shown.kernel),
					      json_of_frames("ustack-frames", &shown.user));
		AUTO_BUF struct buf message = { 0 };
		add_stack(report, stack, &message);
		json_object_set_new(add_row(ns, keys, "sum", stack->blocked_ns + stack->runnable_ns), "message",
				    json_string(message.data));
		add_row(waits, keys, "count", stack->count);
		add_row(blocked, keys, "sum", stack->blocked_ns);
		add_row(runnable, keys, "sum", stack->runnable_ns);
		add_waker_rows(report, stack, keys, wakers);
	}
	return output;
}

/* One with a message is dowse's own. The other is where a script would have printed. */
static json_t *json_of_record(const char *name, const char *message, json_t *output)
{
	enum { NO_PROBE = -1, END_PROBE = 2 };
	const char *place = message ? "INTERNAL" : "";
	return json_pack("{sI si si ss ss ss ss ss* so}", "timestamp", (json_int_t)monotonic_ns(), "cpu",
			 sched_getcpu(), "id", message ? NO_PROBE : END_PROBE, "provider", "dtrace", "module", place,
			 "function", place, "name", name, "msg", message, "output", output);
}

static int add_to_buf(const char *text, size_t size, void *out)
{
	buf_add(out, text, size);
	return 0;
}

void wait_report_add_json(struct wait_report *report, bool is_pretty, struct buf *out)
{
	json_set_alloc_funcs(xmalloc, free);
	json_auto_t *records = json_array();
	if (report->profile->losses)
		json_array_append_new(records, json_of_record("INCOMPLETE", report->profile->losses, json_array()));
	json_array_append_new(records, json_of_record("END", NULL, json_of_stacks(report)));

	/* One record to a line, as D writes them. */
	buf_puts(out, "{\"dtrace\":{\"probes\":[");
	for (size_t i = 0; i < json_array_size(records); i++) {
		buf_puts(out, i ? ",\n" : "\n");
		json_dump_callback(json_array_get(records, i), add_to_buf, out,
				   is_pretty ? JSON_INDENT(2) : JSON_COMPACT);
	}
	buf_puts(out, "\n]}}\n");
}
