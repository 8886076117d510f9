#include "command/tool/allocs_report.h"

#include "base/text.h"
#include "command/tool/allocs_modules.h"
#include "stack/recorder.h"
#include "trace/output/editor.h"
#include "trace/provider/user/user.h"
#include "trace/session/session.h"

#define INCOMPLETE "INCOMPLETE, so the numbers may be wrong: "

struct amount {
	int64_t bytes;
	int64_t blocks;
};

/*
 * A new peak may come with every call, so it copies nothing. A stack notes what it had at the latest peak only when
 * that first changes.
 */
struct holding {
	struct amount now;
	struct amount at_peak;
	uint64_t peak_number; /* That `at_peak` is for. */
};

struct stack_row {
	const struct named_stack *stack;
	struct amount amount;
};

DEFINE_MAP(held_by_stack, const struct named_stack *, struct holding, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(amounts, const struct named_stack *, struct amount, map_hash_bytes, map_equal_bytes);
/* A program is a process from one exec to the next, by the number that the script gives it. */
DEFINE_MAP(programs, uint64_t, struct amounts, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(program_set, uint64_t, struct map_no_value, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(sources_by_module, const struct module *, struct block_sources, map_hash_bytes, map_equal_bytes);

struct allocs_report {
	struct listener listener;
	size_t top;
	struct held_by_stack stacks;
	struct programs programs;
	struct program_set replaced;
	struct amount total, peak;
	uint64_t peak_number, peak_ns, start_ns;
	struct sources_by_module sources;
};

static struct allocs_report *report_of(struct listener *listener)
{
	return CONTAINER_OF(listener, struct allocs_report, listener);
}

static void add(struct amount *to, struct amount amount)
{
	to->bytes += amount.bytes;
	to->blocks += amount.blocks;
}

static void change(struct allocs_report *report, const struct named_stack *stack, struct amount amount)
{
	struct holding *held = &held_by_stack_insert(&report->stacks, stack, NULL)->value;
	if (held->peak_number != report->peak_number)
		*held = (struct holding){ .now = held->now, .at_peak = held->now, .peak_number = report->peak_number };
	add(&held->now, amount);
	add(&report->total, amount);
}

static void follow_change(struct allocs_report *report, uint64_t time, const struct value *values)
{
	struct amount amount = { .bytes = (int64_t)values[1].integer, .blocks = (int64_t)values[2].integer };
	struct amounts *own = &programs_insert(&report->programs, values[0].integer, NULL)->value;
	add(&amounts_insert(own, values[3].stack, NULL)->value, amount);
	change(report, values[3].stack, amount);
	if (report->total.bytes > report->peak.bytes) {
		report->peak = report->total;
		report->peak_ns = time;
		report->peak_number++;
	}
}

static void end_program(struct allocs_report *report, uint64_t program)
{
	struct programs_entry *entry = programs_find(&report->programs, program);
	if (!entry)
		return;
	MAP_FOR (own, &entry->value)
		change(report, own->key, (struct amount){ .bytes = -own->value.bytes, .blocks = -own->value.blocks });
	amounts_deinit(&entry->value);
	programs_remove(&report->programs, entry);
}

static int compare_rows(const void *left, const void *right)
{
	const struct stack_row *a = left, *b = right;
	return COMPARE(b->amount.bytes, a->amount.bytes) ?: COMPARE(b->amount.blocks, a->amount.blocks) ?:
							    named_stack_compare(a->stack, b->stack);
}

static void draw_stacks(struct recorder *recorder, const struct amounts *stacks)
{
	MAP_FOR (entry, stacks) {
		const struct stack *stack = entry->key->stack;
		if (entry->value.bytes > 0)
			recorder_add_event(recorder, &(struct event){ .weight = entry->value.bytes,
								      .stack = recorder_push_stack(recorder, 0, stack),
								      .cpu = EVENT_NO_CPU,
								      .cut = stack->cut });
	}
}

static void print_stacks(struct allocs_report *report, const struct amounts *stacks)
{
	struct listener *listener = &report->listener;
	AUTO(amounts_deinit) struct amounts edited = { 0 };
	MAP_FOR (entry, stacks) {
		struct value stack = value_of_stack(entry->key);
		struct value_list values = { .items = &stack, .count = 1 };
		if (entry->value.blocks > 0 && (!listener->editor || editor_edit_values(listener->editor, &values)))
			add(&amounts_insert(&edited, stack.stack, NULL)->value, entry->value);
	}
	AUTO_VEC VEC(struct stack_row) rows = { 0 };
	MAP_FOR (entry, &edited)
		VEC_PUSH(&rows, { .stack = entry->key, .amount = entry->value });
	VEC_SORT(&rows, compare_rows);
	for (size_t i = 0; i < MIN(rows.count, report->top); i++) {
		const struct stack_row *row = &rows.items[i];
		LISTENER_PRINT(listener, "%d bytes in %d blocks from%-4k\n", value_of_integer(row->amount.bytes),
			       value_of_integer(row->amount.blocks), value_of_stack(row->stack));
	}
}

static void show_stacks(struct allocs_report *report, const struct amounts *stacks)
{
	if (report->listener.recorder)
		draw_stacks(report->listener.recorder, stacks);
	else
		print_stacks(report, stacks);
}

static void show_peak(struct allocs_report *report)
{
	AUTO(amounts_deinit) struct amounts stacks = { 0 };
	MAP_FOR (entry, &report->stacks) {
		const struct holding *held = &entry->value;
		amounts_insert(&stacks, entry->key, NULL)->value =
			held->peak_number == report->peak_number ? held->at_peak : held->now;
	}
	show_stacks(report, &stacks);
	int64_t ms = report->peak_number ? (int64_t)(report->peak_ns - report->start_ns) / 1000000 : 0;
	LISTENER_PRINT(&report->listener, "%d bytes in %d blocks were live at the peak, %d ms after tracing began\n",
		       value_of_integer(report->peak.bytes), value_of_integer(report->peak.blocks),
		       value_of_integer(ms));
}

/* The keys are a program and perhaps a stack, and the columns are bytes and blocks. */
static struct amount add_up_leaks(const struct allocs_report *report, const struct report *rows, struct amounts *stacks)
{
	struct amount total = { 0 };
	AUTO_VEC struct value_list keys = { 0 };
	VEC_FOR (row, &rows->rows) {
		load_keys(rows->columns[0], row->key, &keys);
		struct amount amount = { .bytes = report_cell(rows, row, 0)->value,
					 .blocks = report_cell(rows, row, 1)->value };
		if (!program_set_find(&report->replaced, keys.items[0].integer))
			add(keys.count > 1 ? &amounts_insert(stacks, keys.items[1].stack, NULL)->value : &total,
			    amount);
	}
	return total;
}

static void note_source(struct allocs_report *report, const struct probe *probe, const struct value *values)
{
	const struct user_probe *user = probe->data;
	enum block_source *source =
		&sources_by_module_insert(&report->sources, user->module, NULL)->value.of[values[0].integer];
	*source = MAX(*source, (enum block_source)values[1].integer);
}

static void show_hidden(struct allocs_report *report)
{
	TABLE_FOR (entry, &user_modules(session_catalog(report->listener.session))->by_identity) {
		struct module *module = entry->pointer;
		const char *words =
			allocs_find_hidden(module, sources_by_module_insert(&report->sources, module, NULL)->value);
		if (!words)
			continue;
		report->listener.loss = words;
		LISTENER_PRINT(&report->listener, INCOMPLETE "%s has %s\n", value_of_string(module->name),
			       value_of_string(words));
	}
}

static bool on_printf(struct listener *listener, const struct clause_record *record, const char *format,
		      const struct value_list *list)
{
	struct allocs_report *report = report_of(listener);
	const struct value *values = list->items;
	if (text_starts_with(format, "Change")) {
		follow_change(report, record->header->timestamp, values);
	} else if (text_starts_with(format, "Exit")) {
		end_program(report, values[0].integer);
	} else if (text_starts_with(format, "Process")) {
		end_program(report, values[1].integer - 1);
		program_set_insert(&report->replaced, values[1].integer - 1, NULL);
	} else if (text_starts_with(format, "Wrapper")) {
		note_source(report, record->probe, values);
	} else if (text_starts_with(format, "Start")) {
		report->start_ns = record->header->timestamp;
	} else if (text_starts_with(format, "Peak")) {
		show_peak(report);
	} else if (text_starts_with(format, "Report")) {
		show_hidden(report);
	} else {
		return false;
	}
	return true;
}

static bool on_printa(struct listener *listener, const char *format, const struct report *rows)
{
	struct allocs_report *report = report_of(listener);
	AUTO(amounts_deinit) struct amounts stacks = { 0 };
	if (text_starts_with(format, "Live")) {
		add_up_leaks(report, rows, &stacks);
		show_stacks(report, &stacks);
		return true;
	}
	if (text_starts_with(format, "Total")) {
		struct amount total = add_up_leaks(report, rows, &stacks);
		LISTENER_PRINT(listener, "%d bytes in %d blocks are not freed\n", value_of_integer(total.bytes),
			       value_of_integer(total.blocks));
		return true;
	}
	if (text_starts_with(format, INCOMPLETE) && rows->rows.count && !listener->loss)
		listener->loss = "memory that was allocated or freed unseen";
	return false;
}

static void on_start(struct listener *listener, UNUSED pid_t target)
{
	if (listener->recorder && listener->draws_alone)
		recorder_start(listener->recorder, RECORDING_COUNTS, 0, "bytes");
}

struct listener *allocs_report_new(bool shows_live, size_t top)
{
	struct allocs_report *report = NEW(struct allocs_report);
	report->listener = (struct listener){
		.start = on_start, .printf = on_printf, .printa = on_printa, .draws_alone = shows_live
	};
	report->top = top;
	return &report->listener;
}

void allocs_report_free(struct listener *listener)
{
	struct allocs_report *report = report_of(listener);
	MAP_FOR (program, &report->programs)
		amounts_deinit(&program->value);
	programs_deinit(&report->programs);
	program_set_deinit(&report->replaced);
	held_by_stack_deinit(&report->stacks);
	sources_by_module_deinit(&report->sources);
	free(report);
}
