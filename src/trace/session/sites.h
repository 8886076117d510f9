/* A hook's site table (src/abi/firing.h): which probe each site is, and which clauses it runs. */
#pragma once

#include "trace/session/state.h"

struct site_table {
	struct link_resolver resolver; /* For the table, and for what else is known of the hook. */
	struct hook *hook;
	struct shared_array array;
	struct clause_ids clauses;
	struct clause_ids error_clauses;
	uint32_t arguments_used;

	uint64_t site_count;
	uint64_t site_size;
	uint64_t site_enablings; /* In a row. */
};

/* Also fills in what the hook's provider may want to know before it attaches. */
MUST_USE struct error *site_table_init(struct site_table *table, const struct session *session, struct hook *hook);
/* A program that was linked with the table keeps it alive. */
void site_table_deinit(struct site_table *table);
