/* Takes records apart by the types in the checked program, and carries out their actions. */
#include "trace/output/printer.h"

#include "base/clock.h"
#include "base/text.h"
#include "d/lang/builtin.h"
#include "trace/output/aggregates.h"
#include "trace/output/argv.h"
#include "trace/output/flow.h"
#include "trace/output/listener.h"
#include "trace/output/origin.h"

struct printer {
	struct consumer consumer;
	struct printer_config config;
	const struct layout *layout;
	struct page page;
	struct names names;
	struct aggregates aggregates;
	struct flows flows;
	struct origins origins;
	struct value_list arguments; /* Of the action in hand. */

	/* Under flowindent, a return waits here until it is known whether its firing has another record. */
	bool is_holding;
	struct clause_record held;
	struct record_header held_header;
	struct buf held_data;
};

bool printer_has_format(const char *oformat)
{
	return text_equal(oformat, "text") || text_equal(oformat, "json") || text_equal(oformat, "json,pretty");
}

bool printer_can_collect(const struct script *script)
{
	VEC_FOR (aggregation, &script->program->aggregations) {
		if (aggregation_is_collectable(*aggregation))
			return true;
	}
	return false;
}

static bool read_arguments(struct printer *printer, const struct action *action, size_t first, struct reader *data)
{
	struct value_list *values = &printer->arguments;
	VEC_RESERVE(values, action->arguments.count);
	values->count = 0;
	for (size_t i = first; i < action->arguments.count; i++) {
		const struct expr *argument = action->arguments.items[i];
		struct value *value = &values->items[values->count++];
		if (!value_read(data, argument->type, &printer->names, value))
			return false;
		value->is_literal = is_own_text(&printer->origins, argument);
	}
	return true;
}

static bool run_tracemem(struct printer *printer, const struct action *action, struct reader *data)
{
	const char *bytes;
	if (!value_read_bytes(data, action->size, &bytes) || !read_arguments(printer, action, 1, data))
		return false;
	uint64_t shown = printer->arguments.count ? printer->arguments.items[0].integer : 0;
	printer->layout->tracemem(&printer->page, bytes, shown ? MIN(shown, action->size) : action->size);
	return true;
}

static bool run_printargv(struct printer *printer, struct reader *data)
{
	AUTO_BUF struct buf line = { 0 };
	if (!argv_add_command_line(&line, data))
		return false;
	struct value text = { .type = printer->config.script->program->string,
			      .bytes = buf_text(&line),
			      .size = line.size };
	printer->layout->trace(&printer->page, &text);
	return true;
}

static struct error *run_system(struct printer *printer, const struct action *action)
{
	AUTO(command_deinit) struct command command = { 0 };
	struct pen pen = { &command.text, printer->config.options, &printer->names, .command = &command };
	pen_add_formatted(&pen, action->format, &printer->arguments, NULL, NULL);
	stream_flush(&printer->page.stream);
	return command_run(&command, printer->layout->is_structured ? STDERR_FILENO : printer->page.stream.fd);
}

static struct error *run_freopen(struct printer *printer, const struct action *action)
{
	if (printer->layout->is_structured)
		return error_new("freopen() would split the JSON document, and is ignored");
	AUTO_BUF struct buf text = { 0 };
	struct pen pen = { &text, printer->config.options, &printer->names };
	pen_add_formatted(&pen, action->format, &printer->arguments, NULL, NULL);
	return stream_redirect(&printer->page.stream, buf_text(&text));
}

static void run_printf(struct printer *printer, const struct clause_record *record, const struct action *action)
{
	struct listener *listener = printer->config.listener;
	if (listener && listener->printf &&
	    listener->printf(listener, record, action->format->text, &printer->arguments))
		return;
	if (!printer->config.editor || editor_edit_values(printer->config.editor, &printer->arguments))
		printer->layout->printf(&printer->page, action->format, &printer->arguments);
}

/* An error here is the script's, and tracing goes on. */
static struct error *run_action(struct printer *printer, const struct clause_record *record,
				const struct action *action)
{
	const struct value *values = printer->arguments.items;
	struct page *page = &printer->page;
	struct aggregates *aggregates = &printer->aggregates;
	switch (action->builtin->action) {
	case ACTION_TRACE:
		printer->layout->trace(page, &values[0]);
		return NULL;
	case ACTION_PRINT:
		(type_is_opaque(values[0].type) ? printer->layout->trace : printer->layout->print)(page, &values[0]);
		return NULL;
	case ACTION_PRINTF:
		run_printf(printer, record, action);
		return NULL;
	case ACTION_PRINTA:
		aggregates_printa(aggregates, action);
		return NULL;
	case ACTION_CLEAR:
		aggregates_clear(aggregates, action->aggregations.items[0]);
		return NULL;
	case ACTION_TRUNC:
		aggregates_trunc(aggregates, action->aggregations.items[0], (int64_t)values[0].integer);
		return NULL;
	case ACTION_NORMALIZE:
		return aggregates_normalize(aggregates, action->aggregations.items[0], (int64_t)values[0].integer);
	case ACTION_DENORMALIZE:
		return aggregates_normalize(aggregates, action->aggregations.items[0], 1);
	case ACTION_SETOPT:
		return d_options_set(printer->config.options, values[0].bytes,
				     printer->arguments.count > 1 ? values[1].bytes : NULL, OPTION_WHILE_TRACING);
	case ACTION_FTRUNCATE:
		if (printer->layout->is_structured)
			return error_new("ftruncate() would cut the JSON document, and is ignored");
		stream_truncate(&page->stream);
		return NULL;
	case ACTION_FREOPEN:
		return run_freopen(printer, action);
	case ACTION_SYSTEM:
		return run_system(printer, action);
	default:
		/* The rest take effect in the kernel, or in the session. */
		return NULL;
	}
}

static void report_failure(struct printer *printer, const struct clause_record *record, struct error *error)
{
	const struct probe *probe = record->probe;
	stream_flush(&printer->page.stream);
	notice_error(printer->config.notices,
		     error_wrap(error, "error on enabled probe ID %u (ID %u: %s:%s:%s:%s)", record->header->epid,
				probe->id, probe->provider, probe->module, probe->function, probe->name));
}

/* False if the record is malformed. */
static bool run_actions(struct printer *printer, const struct clause_record *record)
{
	const struct script *script = printer->config.script;
	struct reader data = reader_of(record->data, record->size);
	while (reader_left(&data)) {
		uint64_t index;
		if (!read_u64(&data, &index) || index >= script->actions.count)
			return false;
		const struct action *action = &script->actions.items[index]->action;
		if (action->builtin->action == ACTION_TRACEMEM) {
			if (!run_tracemem(printer, action, &data))
				return false;
			continue;
		}
		if (action->builtin->action == ACTION_PRINTARGV) {
			if (!run_printargv(printer, &data))
				return false;
			continue;
		}
		if (!read_arguments(printer, action, 0, &data))
			return false;
		struct error *error = run_action(printer, record, action);
		if (error)
			report_failure(printer, record, error);
	}
	return true;
}

static struct error *show_record(struct printer *printer, const struct clause_record *record, bool ends_firing)
{
	struct record_heading heading = { record };
	if (printer->config.options->flowindent)
		heading = flows_step(&printer->flows, record, ends_firing);
	printer->layout->begin_record(&printer->page, &heading);
	if (!run_actions(printer, record))
		return error_new("received a malformed record from enabled probe ID %u", record->header->epid);
	printer->layout->end_record(&printer->page);
	stream_flush_if_full(&printer->page.stream);
	return stream_check(&printer->page.stream);
}

static void hold(struct printer *printer, const struct clause_record *record)
{
	printer->is_holding = true;
	printer->held_header = *record->header;
	buf_resize(&printer->held_data, 0);
	buf_add(&printer->held_data, record->data, record->size);
	printer->held = *record;
	printer->held.header = &printer->held_header;
	printer->held.data = printer->held_data.data;
}

/* `next` may be NULL. */
static struct error *release_held(struct printer *printer, const struct clause_record *next)
{
	if (!printer->is_holding)
		return NULL;
	printer->is_holding = false;
	return show_record(printer, &printer->held, !next || !flow_continues(&printer->held, next));
}

static struct printer *printer_of(struct consumer *consumer)
{
	return CONTAINER_OF(consumer, struct printer, consumer);
}

static struct error *on_record(struct consumer *consumer, const struct clause_record *record)
{
	struct printer *printer = printer_of(consumer);
	names_refresh(&printer->names);
	TRY(release_held(printer, record));
	if (!printer->config.options->flowindent || flow_of_probe(record->probe) != FLOW_RETURN)
		return show_record(printer, record, true);
	hold(printer, record);
	return NULL;
}

static struct error *on_aggregate(struct consumer *consumer, const struct aggregate_update *update)
{
	struct printer *printer = printer_of(consumer);
	names_refresh(&printer->names);
	TRY(release_held(printer, NULL));
	return aggregates_update(&printer->aggregates, update);
}

static void on_dropped(struct consumer *consumer, const char *tag, uint64_t count, uint64_t total, const char *message)
{
	struct printer *printer = printer_of(consumer);
	if (printer->layout->dropped)
		printer->layout->dropped(&printer->page, tag, count, total, message);
}

static void on_incomplete(struct consumer *consumer, const char *losses)
{
	struct printer *printer = printer_of(consumer);
	if (printer->config.listener)
		printer->config.listener->is_incomplete = true;
	if (!printer->config.prints_as_dtrace)
		printer->layout->incomplete(&printer->page, losses);
}

static struct error *on_flush(struct consumer *consumer)
{
	struct printer *printer = printer_of(consumer);
	TRY(release_held(printer, NULL));
	stream_flush(&printer->page.stream);
	return stream_check(&printer->page.stream);
}

/* What it prints is a record of its own, as if from one more clause of END. */
static void finish_listening(struct printer *printer, struct listener *listener)
{
	static const struct probe end = { .id = 2, .provider = "dtrace", .module = "", .function = "", .name = "END" };
	struct record_header header = { .timestamp = monotonic_ns() };
	struct clause_record record = { .header = &header, .probe = &end };
	printer->layout->begin_record(&printer->page, &(struct record_heading){ .record = &record });
	listener->finish(listener);
	printer->layout->end_record(&printer->page);
}

static struct error *on_finish(struct consumer *consumer)
{
	struct printer *printer = printer_of(consumer);
	names_refresh(&printer->names);
	TRY(release_held(printer, NULL));
	if (printer->config.listener && printer->config.listener->finish)
		finish_listening(printer, printer->config.listener);
	aggregates_finish(&printer->aggregates);
	return on_flush(consumer);
}

struct printer *printer_new(const struct printer_config *config)
{
	struct printer *printer = NEW(struct printer);
	printer->consumer = (struct consumer){
		.aggregate = on_aggregate,
		.record = on_record,
		.dropped = on_dropped,
		.incomplete = on_incomplete,
		.flush = on_flush,
		.finish = on_finish,
	};
	printer->config = *config;
	printer->layout = text_starts_with(config->options->oformat, "json") ? &layout_json : &layout_text;
	printer->names = (struct names){ .stacks = config->stacks, .target = config->target };
	printer->page = (struct page){
		.options = config->options,
		.names = &printer->names,
		.hides_empty_records = config->listener != NULL,
		.state = xcalloc(1, printer->layout->state_size),
	};
	stream_init(&printer->page.stream, config->fd, config->name);

	const struct program *program = config->script->program;
	origins_init(&printer->origins, program);
	aggregates_init(&printer->aggregates, program, printer->layout, &printer->page);
	printer->aggregates.editor = config->editor;
	if (config->recorder && !(config->listener && config->listener->draws_alone))
		collector_init(&printer->aggregates.collector, config->recorder, config->only, program);
	struct listener *listener = printer->aggregates.listener = config->listener;
	if (listener) {
		listener->page = &printer->page;
		listener->layout = printer->layout;
		listener->editor = config->editor;
		listener->recorder = config->recorder;
		if (listener->start)
			listener->start(listener, config->target);
	}
	return printer;
}

void printer_free(struct printer *printer)
{
	if (!printer)
		return;
	aggregates_deinit(&printer->aggregates);
	flows_deinit(&printer->flows);
	origins_deinit(&printer->origins);
	names_deinit(&printer->names);
	stream_deinit(&printer->page.stream);
	free(printer->page.state);
	vec_deinit(&printer->arguments);
	buf_deinit(&printer->held_data);
	free(printer);
}

struct consumer *printer_consumer(struct printer *printer)
{
	return &printer->consumer;
}
