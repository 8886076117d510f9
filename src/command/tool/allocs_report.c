#include "command/tool/allocs_report.h"

#include <math.h>

#include "base/text.h"
#include "command/tool/allocs_modules.h"
#include "stack/recorder.h"
#include "trace/provider/user/user.h"
#include "trace/session/session.h"

#define INCOMPLETE "INCOMPLETE, so the numbers may be wrong: "

/* Of all blocks, sampled or not. */
struct level {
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

/* What is live in a process from one exec to the next. */
struct program_blocks {
	struct amounts stacks;
	struct level level;
};

DEFINE_MAP(holdings, struct owner, struct holding, map_hash_bytes, map_equal_bytes);
/* By the number that the script gives a program. */
DEFINE_MAP(programs, uint64_t, struct program_blocks, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(program_set, uint64_t, struct map_no_value, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(sources_by_module, const struct module *, struct block_sources, map_hash_bytes, map_equal_bytes);

struct allocs_report {
	struct listener listener;
	struct allocs_view view;
	struct amounts stacks; /* What will be shown. */
	struct table thread_names;
	struct holdings holdings;
	struct programs programs;
	struct program_set replaced;
	struct level level, peak;
	uint64_t peak_number, peak_ns, start_ns;
	struct sources_by_module sources;
	struct error *error;
};

static struct allocs_report *report_of(struct listener *listener)
{
	return CONTAINER_OF(listener, struct allocs_report, listener);
}

static void add_block(struct allocs_report *report, struct owner owner, uint64_t size, int sign)
{
	allocs_add(&amounts_insert(&report->stacks, owner, NULL)->value, allocs_weigh(size, report->view.interval),
		   sign);
}

/* The values are a sign, a size, a stack and perhaps a thread. */
static void take_sample(struct allocs_report *report, const struct value_list *list)
{
	const struct value *values = list->items;
	struct owner owner = { .stack = values[2].stack };
	if (list->count > 3)
		owner.thread = table_insert(&report->thread_names, values[3].bytes, values[3].size, NULL)->key;
	add_block(report, owner, values[1].integer, (int)values[0].integer);
}

static void show_stacks(struct allocs_report *report)
{
	allocs_show_stacks(&report->listener, &report->view, &report->stacks);
}

static void show_stacks_before_exact_totals(struct allocs_report *report)
{
	show_stacks(report);
	if (!report->view.interval)
		return;
	AUTO_FREE char *basis = allocs_basis((struct amount){ .samples = allocs_total(&report->stacks).samples },
					     report->view.interval);
	LISTENER_PRINT(&report->listener, "The stacks are %s. The totals are exact.\n", value_of_string(basis));
}

static void show_temporary(struct allocs_report *report, int64_t allocations)
{
	show_stacks(report);
	const struct amount total = allocs_total(&report->stacks);
	AUTO_FREE char *basis = allocs_basis(total, report->view.interval);
	LISTENER_PRINT(&report->listener, "about %d of %d allocations are temporary, with about %d bytes (%s)\n",
		       value_of_integer(llround(total.blocks)), value_of_integer(allocations),
		       value_of_integer(llround(total.bytes)), value_of_string(basis));
}

static void raise_level(struct level *level, int64_t bytes, int64_t blocks)
{
	level->bytes += bytes;
	level->blocks += blocks;
}

static void change_holding(struct allocs_report *report, struct owner owner, struct amount amount, int sign)
{
	struct holding *held = &holdings_insert(&report->holdings, owner, NULL)->value;
	if (held->peak_number != report->peak_number)
		*held = (struct holding){ .now = held->now, .at_peak = held->now, .peak_number = report->peak_number };
	allocs_add(&held->now, amount, sign);
}

/* The values are a program, bytes and one block, both with a sign, and a stack if it was sampled. */
static void follow_change(struct allocs_report *report, uint64_t time, const struct value_list *list)
{
	const struct value *values = list->items;
	const int64_t bytes = (int64_t)values[1].integer;
	const int sign = (int)values[2].integer;
	struct program_blocks *own = &programs_insert(&report->programs, values[0].integer, NULL)->value;
	if (list->count > 3) {
		const struct owner owner = { .stack = values[3].stack };
		const struct amount amount = allocs_weigh(sign * values[1].integer, report->view.interval);
		allocs_add(&amounts_insert(&own->stacks, owner, NULL)->value, amount, sign);
		change_holding(report, owner, amount, sign);
	}
	raise_level(&own->level, bytes, sign);
	raise_level(&report->level, bytes, sign);
	if (report->level.bytes > report->peak.bytes) {
		report->peak = report->level;
		report->peak_ns = time;
		report->peak_number++;
	}
}

static void end_program(struct allocs_report *report, uint64_t program)
{
	struct programs_entry *entry = programs_find(&report->programs, program);
	if (!entry)
		return;
	MAP_FOR (own, &entry->value.stacks)
		change_holding(report, own->key, own->value, -1);
	raise_level(&report->level, -entry->value.level.bytes, -entry->value.level.blocks);
	amounts_deinit(&entry->value.stacks);
	programs_remove(&report->programs, entry);
}

static void show_peak(struct allocs_report *report)
{
	MAP_FOR (entry, &report->holdings) {
		const struct holding *held = &entry->value;
		amounts_insert(&report->stacks, entry->key, NULL)->value =
			held->peak_number == report->peak_number ? held->at_peak : held->now;
	}
	show_stacks_before_exact_totals(report);
	int64_t ms = report->peak_number ? (int64_t)(report->peak_ns - report->start_ns) / 1000000 : 0;
	LISTENER_PRINT(&report->listener, "%d bytes in %d blocks were live at the peak, %d ms after tracing began\n",
		       value_of_integer(report->peak.bytes), value_of_integer(report->peak.blocks),
		       value_of_integer(ms));
}

/* The members of block_t, and then the keys of its array. */
enum { BLOCK_SIZE, BLOCK_STACK, BLOCK_THREAD, BLOCK_IS_SAMPLED, BLOCK_PROGRAM };

static void take_leak(void *context, const struct value_list *list)
{
	struct allocs_report *report = context;
	const struct value *values = list->items;
	if (!program_set_find(&report->replaced, values[BLOCK_PROGRAM].integer))
		add_block(report, (struct owner){ .stack = values[BLOCK_STACK].stack }, values[BLOCK_SIZE].integer, 1);
}

static void show_leaks(struct allocs_report *report)
{
	struct listener *listener = &report->listener;
	report->error = listener_read_array(listener, "blocks", take_leak, report);
	if (report->error)
		return;
	show_stacks(report);
	const struct amount total = allocs_total(&report->stacks);
	const struct value bytes = value_of_integer(llround(total.bytes));
	const struct value blocks = value_of_integer(llround(total.blocks));
	if (!report->view.interval) {
		LISTENER_PRINT(listener, "%d bytes in %d blocks are not freed\n", bytes, blocks);
		return;
	}
	AUTO_FREE char *basis = allocs_basis(total, report->view.interval);
	LISTENER_PRINT(listener, "about %d bytes in %d blocks are not freed (%s)\n", bytes, blocks,
		       value_of_string(basis));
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
		follow_change(report, record->header->timestamp, list);
	} else if (text_starts_with(format, "Sample")) {
		take_sample(report, list);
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
	} else if (text_starts_with(format, "Leaks")) {
		show_leaks(report);
	} else if (text_starts_with(format, "Estimates")) {
		show_stacks_before_exact_totals(report);
	} else if (text_starts_with(format, "Report")) {
		show_hidden(report);
	} else {
		return false;
	}
	return true;
}

static bool on_printa(struct listener *listener, const char *format, const struct report *rows)
{
	if (text_starts_with(format, "Total")) {
		show_temporary(report_of(listener),
			       rows->rows.count ? report_cell(rows, rows->rows.items, 0)->value : 0);
		return true;
	}
	if (text_starts_with(format, INCOMPLETE) && rows->rows.count && !listener->loss)
		listener->loss = "memory that was allocated or freed unseen";
	return false;
}

static void on_start(struct listener *listener, UNUSED pid_t target)
{
	if (listener->recorder && listener->draws_alone)
		recorder_start(listener->recorder, RECORDING_COUNTS, 0,
			       report_of(listener)->view.kind == ALLOCS_TEMPORARY ? "allocations" : "bytes");
}

struct listener *allocs_report_new(const struct allocs_view *view)
{
	struct allocs_report *report = NEW(struct allocs_report);
	report->listener = (struct listener){
		.start = on_start,
		.printf = on_printf,
		.printa = on_printa,
		.draws_alone = view->interval || view->kind == ALLOCS_LEAKS || view->kind == ALLOCS_PEAK,
	};
	report->view = *view;
	return &report->listener;
}

struct error *allocs_report_free(struct listener *listener)
{
	AUTO_FREE struct allocs_report *report = report_of(listener);
	MAP_FOR (program, &report->programs)
		amounts_deinit(&program->value.stacks);
	programs_deinit(&report->programs);
	program_set_deinit(&report->replaced);
	holdings_deinit(&report->holdings);
	amounts_deinit(&report->stacks);
	table_deinit(&report->thread_names);
	sources_by_module_deinit(&report->sources);
	return report->error;
}
