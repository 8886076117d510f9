/* The probes of one session: matching descriptions against the providers, and numbering what they offer. */
#pragma once

#include "trace/provider/provider.h"

struct probe_list VEC_OF(const struct probe *);

struct probe_catalog {
	struct provider_host *host;
	VEC(struct provider_context) contexts;
	struct table by_name;
	uint32_t next_id;

	/* The match under way. */
	const struct probe_pattern *pattern;
	struct probe_list *matches;
	uint32_t match_number;
	char *explanation;
};

void catalog_init(struct probe_catalog *catalog, struct provider_host *host);
void catalog_deinit(struct probe_catalog *catalog);

enum catalog_scope { CATALOG_ALL, CATALOG_DYNAMIC };

/* Adds each matching probe to `out` once. */
MUST_USE struct error *catalog_match(struct probe_catalog *catalog, const struct probe_pattern *pattern,
				     enum catalog_scope scope, struct probe_list *out);
/* The providers' `review` of a match. */
MUST_USE struct error *catalog_review(struct probe_catalog *catalog, const struct probe_pattern *pattern,
				      const struct probe_list *matches, struct buf *remark);
/*
 * After a match that found nothing: a provider's reason, or what was probably meant, or NULL. `names_function` says
 * that the user wrote only a function, and no description.
 */
const char *catalog_explain(struct probe_catalog *catalog, const struct probe_pattern *pattern, bool names_function);
/* NULL if no provider numbers a probe so. */
MUST_USE struct error *catalog_find_id(struct probe_catalog *catalog, uint32_t id, const struct probe **out);

struct provider_context *catalog_context(struct probe_catalog *catalog, const struct provider *provider);
MUST_USE struct error *catalog_arguments(struct probe_catalog *catalog, const struct probe *probe,
					 struct probe_arguments *out);
