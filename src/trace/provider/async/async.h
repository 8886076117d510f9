/* The async provider, as the provider of probes in programs sees it. */
#pragma once

#include "trace/provider/user/user.h"

void async_provide(struct provider_context *context, const struct place *place, const struct probe_pattern *pattern);
/* Says why none of the modules that `glob` covers has tasks. */
void async_explain(struct provider_context *context, const struct module_list *modules, const char *glob);
void async_arguments(const struct probe *probe, struct probe_arguments *out);
void async_foresee(struct async_tasks *tasks, struct probe_needs needs);
void async_enable(struct hook *hook, const struct probe *probe, struct hook_list *hooks);

/* These accept NULL. */
MUST_USE struct error *async_resolve(struct async_tasks *tasks, struct hook *hook, const char *name,
				     struct link_value *out);
/* Probes fire from now on. */
void async_begin(struct async_tasks *tasks);
void async_end(struct async_tasks *tasks);
void async_free(struct async_tasks *tasks);
