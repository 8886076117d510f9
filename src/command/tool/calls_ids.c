#include "command/tool/calls_ids.h"

#include "trace/session/session.h"

const char *script_by_ids(struct arena *arena, const char *text)
{
	static const char definition[] = "inline int stands_alone = ";
	char *changed = arena_strdup(arena, text);
	strstr(changed, definition)[strlen(definition)] = '0';
	return changed;
}

const struct probe *probe_names_find(struct probe_names *names, struct listener *listener, uint64_t id)
{
	static const struct probe unknown = { .provider = "", .module = "", .function = "", .name = "" };
	if (!names->by_id.entries.count) {
		VEC_FOR (enabling, session_enablings(listener->session)) {
			const uint64_t key = enabling->probe->id;
			table_insert(&names->by_id, &key, sizeof(key), NULL)->pointer = (void *)enabling->probe;
		}
	}
	const struct table_entry *entry = table_find(&names->by_id, &id, sizeof(id));
	return entry ? entry->pointer : &unknown;
}

void probe_names_key(const struct probe *probe, struct buf *out)
{
	const struct value keys[] = { value_of_string(probe->module), value_of_string(probe->function) };
	out->size = 0;
	value_store(out, &keys[0]);
	value_store(out, &keys[1]);
}

void probe_names_deinit(struct probe_names *names)
{
	table_deinit(&names->by_id);
}
