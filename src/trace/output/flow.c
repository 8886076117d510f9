#include "trace/output/flow.h"

#include "base/text.h"

struct thread_flow {
	const struct probe *probe; /* Whose arrow was the last thing shown, if any. */
	uint32_t clause;
	unsigned depth;
};

void flows_deinit(struct flows *flows)
{
	TABLE_FOR (entry, &flows->threads)
		free(entry->pointer);
	table_deinit(&flows->threads);
}

enum flow flow_of_probe(const struct probe *probe)
{
	const char *dash = strrchr(probe->name, '-');
	const char *last_word = dash ? dash + 1 : probe->name;
	return text_equal(last_word, "entry") ? FLOW_ENTRY : text_equal(last_word, "return") ? FLOW_RETURN : FLOW_NONE;
}

bool flow_continues(const struct clause_record *record, const struct clause_record *next)
{
	return next->header->tid == record->header->tid && next->probe == record->probe &&
	       next->clause->id > record->clause->id;
}

struct record_heading flows_step(struct flows *flows, const struct clause_record *record, bool is_last)
{
	struct table_entry *entry = table_insert(&flows->threads, &record->header->tid, sizeof(uint32_t), NULL);
	if (!entry->pointer)
		entry->pointer = NEW(struct thread_flow);
	struct thread_flow *thread = entry->pointer;

	enum flow flow = flow_of_probe(record->probe);
	bool has_arrow = thread->probe == record->probe && record->clause->id > thread->clause;
	if (has_arrow || (flow == FLOW_RETURN && !is_last))
		flow = FLOW_NONE;
	thread->probe = has_arrow || flow != FLOW_NONE ? record->probe : NULL;
	thread->clause = record->clause->id;

	if (flow == FLOW_RETURN && thread->depth > 0)
		thread->depth--;
	struct record_heading heading = { record, flow, thread->depth };
	if (flow == FLOW_ENTRY)
		thread->depth++;
	return heading;
}
