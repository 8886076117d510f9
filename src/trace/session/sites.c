/* After the rows of the sites come one for ERROR, one that enables nothing, and the probes' names. */
#include "trace/session/sites.h"

#include "base/text.h"
#include "trace/provider/dtrace.h"

enum { EXTRA_ROWS = 2 };

/* A place in the program: a clause, or its second and later runs for a probe that it names several times. */
struct slot {
	uint32_t clause;
	uint32_t repeat;
};

struct slot_list VEC_OF(struct slot);

static int compare_slots(const void *left, const void *right)
{
	const struct slot *a = left;
	const struct slot *b = right;
	return a->clause != b->clause ? COMPARE(a->clause, b->clause) : COMPARE(a->repeat, b->repeat);
}

/* Moves `slot` on to the one for the probe's next enabling. */
static void advance(struct slot *slot, const struct session *session, const struct enabled_probe *enabled, size_t i)
{
	uint32_t clause = session->enablings.items[enabled->epids.items[i] - 1].clause->id;
	*slot = (struct slot){ clause, i && slot->clause == clause ? slot->repeat + 1 : 0 };
}

static void add_slots(struct table *seen, struct slot_list *slots, const struct session *session,
		      const struct enabled_probe *enabled)
{
	struct slot slot = { 0 };
	for (size_t i = 0; enabled && i < enabled->epids.count; i++) {
		bool added;
		advance(&slot, session, enabled, i);
		table_insert(seen, &slot, sizeof(slot), &added);
		if (added)
			VEC_PUSH(slots, slot);
	}
}

static const struct enabled_probe *error_probe_of(const struct session *session)
{
	TABLE_FOR (entry, &session->probes) {
		const struct enabled_probe *enabled = entry->pointer;
		if (enabled->probe->id == PROBE_ERROR)
			return enabled;
	}
	return NULL;
}

struct filler {
	const struct session *session;
	struct buf rows;
	struct buf names;
	struct table name_offsets;
};

static void filler_deinit(struct filler *filler)
{
	buf_deinit(&filler->rows);
	buf_deinit(&filler->names);
	table_deinit(&filler->name_offsets);
}

static uint32_t name_offset(struct filler *filler, const char *name)
{
	bool added;
	struct table_entry *entry = table_insert(&filler->name_offsets, name, strlen(name), &added);
	if (added) {
		entry->number = filler->rows.size + filler->names.size;
		buf_add(&filler->names, name, strlen(name) + 1);
	}
	return entry->number;
}

/* Returns the arguments that the probe's clauses use. */
static uint32_t fill_row(struct filler *filler, struct site_row *row, uint32_t *epids, const struct slot_list *slots,
			 const struct enabled_probe *enabled)
{
	row->probe_id = enabled->probe->id;
	for (size_t field = 0; field < NAME_FIELDS; field++)
		row->names[field] = name_offset(filler, probe_field(enabled->probe, field));

	uint32_t arguments_used = 0;
	struct slot slot = { 0 };
	for (size_t i = 0; i < enabled->epids.count; i++) {
		advance(&slot, filler->session, enabled, i);
		const struct slot *found = bsearch(&slot, slots->items, slots->count, sizeof(slot), compare_slots);
		epids[found - slots->items] = enabled->epids.items[i];
		arguments_used |= compiled_clause_of(filler->session, enabled->epids.items[i])->arguments_used;
	}
	return arguments_used;
}

static struct error *fill(struct site_table *table, const struct session *session, const struct slot_list *slots,
			  const struct slot_list *error_slots)
{
	AUTO(filler_deinit) struct filler filler = { session };
	buf_repeat(&filler.rows, 0, (table->site_count + EXTRA_ROWS) * table->site_size);
	VEC_FOR (site, &table->hook->sites) {
		char *row = filler.rows.data + site->index * table->site_size;
		site->arguments_used = fill_row(&filler, (void *)row, (void *)(row + table->site_enablings), slots,
						enabled_probe_of(session, site->probe));
		table->arguments_used |= site->arguments_used;
		if (site->data)
			memcpy(row + sizeof(struct site_row), site->data, table->hook->type->site_data_size);
	}
	if (error_slots->count) {
		char *row = filler.rows.data + table->site_count * table->site_size;
		fill_row(&filler, (void *)row, (uint32_t *)(row + table->site_enablings) + slots->count, error_slots,
			 error_probe_of(session));
	}

	TRY(shared_array_init(&table->array, "sites", filler.rows.size + filler.names.size,
			      table->site_size + session->maps.layout.strsize));
	memcpy(table->array.data, filler.rows.data, filler.rows.size);
	memcpy(table->array.data + filler.rows.size, buf_text(&filler.names), filler.names.size);
	return NULL;
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct site_table *table = CONTAINER_OF(resolver, struct site_table, resolver);
	struct hook *hook = table->hook;
	const struct {
		const char *name;
		struct link_value value;
	} symbols[] = {
		{ "sites", link_map_value(table->array.fd, 0) },
		{ "sites_mask", link_constant(table->array.mask) },
		{ "site_count", link_constant(table->site_count) },
		{ "site_size", link_constant(table->site_size) },
		{ "site_enablings", link_constant(table->site_enablings) },
		{ "error_site", link_constant(table->site_count * table->site_size) },
		{ "no_enablings", link_constant((table->site_count + 1) * table->site_size + table->site_enablings) },
		{ "uses_args", link_constant(table->arguments_used) },
		{ "only_pid", link_constant(hook->only_pid) },
		{ "gated", link_constant(hook->type != &dtrace_hook) },
	};
	for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
		if (text_equal(name, symbols[i].name)) {
			*out = symbols[i].value;
			return NULL;
		}
	}
	return hook->type->resolve ? hook->type->resolve(hook->context, hook, name, out) : NULL;
}

static pid_t only_pid_of(const struct session *session, const struct clause_ids *clauses)
{
	pid_t pid = clauses->count ? session->compiled.clauses.items[clauses->items[0]].only_pid : 0;
	VEC_FOR (id, clauses) {
		if (session->compiled.clauses.items[*id].only_pid != pid)
			return 0;
	}
	return pid;
}

struct error *site_table_init(struct site_table *table, const struct session *session, struct hook *hook)
{
	AUTO(table_deinit) struct table seen = { 0 };
	AUTO_VEC struct slot_list slots = { 0 };
	AUTO_VEC struct slot_list error_slots = { 0 };
	/* If every probe was refused there is one empty row, since Linux 6.1 cannot bound an index into none. */
	*table = (struct site_table){ .resolver.resolve = resolve, .hook = hook, .site_count = 1 };
	VEC_FOR (site, &hook->sites) {
		add_slots(&seen, &slots, session, enabled_probe_of(session, site->probe));
		table->site_count = MAX(table->site_count, site->index + 1);
	}
	VEC_SORT(&slots, compare_slots);
	table_deinit(&seen);
	add_slots(&seen, &error_slots, session, error_probe_of(session));

	VEC_FOR (slot, &slots)
		VEC_PUSH(&table->clauses, slot->clause);
	VEC_FOR (slot, &error_slots)
		VEC_PUSH(&table->error_clauses, slot->clause);
	hook->only_pid = only_pid_of(session, &table->clauses);
	table->site_enablings = sizeof(struct site_row) + align_up(hook->type->site_data_size, 8);
	table->site_size = align_up(table->site_enablings + sizeof(uint32_t) * (slots.count + error_slots.count), 8);
	return fill(table, session, &slots, &error_slots);
}

void site_table_deinit(struct site_table *table)
{
	shared_array_deinit(&table->array);
	vec_deinit(&table->clauses);
	vec_deinit(&table->error_clauses);
}
