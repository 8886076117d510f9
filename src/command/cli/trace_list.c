#include "command/cli/trace_list.h"

#include "base/text.h"
#include "trace/output/field.h"

static void add_column(struct buf *out, const char *text, int width)
{
	buf_putc(out, ' ');
	size_t start = out->size;
	text_add_printable(out, text, strlen(text));
	field_pad(out, start, width);
}

static void add_names(struct buf *out, const struct probe *probe)
{
	add_column(out, probe->provider, 10);
	add_column(out, probe->module, 17);
	add_column(out, probe->function, 33);
	add_column(out, probe->name, 0);
	buf_putc(out, '\n');
}

static void add_arguments(struct buf *out, struct probe_catalog *catalog, const struct probe *probe)
{
	struct probe_arguments arguments = { 0 };
	struct error *error = catalog_arguments(catalog, probe, &arguments);
	buf_puts(out, "\n\tArgument Types\n");
	if (error) {
		buf_puts(out, "\t\tUnknown: ");
		text_add_printable(out, error->message, strcspn(error->message, "\n"));
		buf_puts(out, "\n\n");
		error_free(error);
		return;
	}
	for (size_t i = 0; i < arguments.count; i++) {
		const struct probe_argument *argument = &arguments.items[i];
		const char *type = argument->translated ? argument->translated : argument->native;
		buf_printf(out, "\t\targs[%zu]:", i);
		add_column(out, type ? type : "(unknown)", 0);
		buf_putc(out, '\n');
	}
	buf_puts(out, arguments.count ? "\n" : "\t\tNone\n\n");
}

/* Each once, however many clauses it has. */
static void find_enabled(const struct session *session, struct probe_list *out)
{
	AUTO(table_deinit) struct table seen = { 0 };
	VEC_FOR (enabling, session_enablings(session)) {
		if (table_insert(&seen, &enabling->probe, sizeof(enabling->probe), NULL)->number++ == 0)
			VEC_PUSH(out, enabling->probe);
	}
}

struct error *trace_list(struct tracer *tracer, bool with_arguments, struct buf *out)
{
	struct probe_catalog *catalog = session_catalog(tracer->session);
	AUTO_VEC struct probe_list probes = { 0 };
	if (tracer->job->programs.count)
		find_enabled(tracer->session, &probes);
	else
		TRY(catalog_match(catalog, &(struct probe_pattern){ "", "", "", "" }, CATALOG_ALL, &probes));

	buf_puts(out, "   ID");
	add_names(out, &(struct probe){ "PROVIDER", "MODULE", "FUNCTION", "NAME" });
	VEC_FOR (probe, &probes) {
		field_unsigned(out, (*probe)->id, 5);
		add_names(out, *probe);
		if (with_arguments)
			add_arguments(out, catalog, *probe);
	}
	return NULL;
}
