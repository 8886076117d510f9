#include "trace/provider/stable.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/text.h"
#include "system/kernel/tracepoint.h"

const struct probe_argument thread_arguments[] = {
	{ 0, "struct task_struct *", .translated = "lwpsinfo_t *" },
	{ 0, "struct task_struct *", .translated = "psinfo_t *" },
	{ 0 },
};

static const struct stable_provider *table_of(const struct provider_context *context)
{
	return CONTAINER_OF(context->provider, const struct stable_provider, provider);
}

struct error *stable_provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	const struct stable_provider *table = table_of(context);

	if (!pattern_field_matches(pattern->provider, table->provider.name))
		return NULL;
	for (const struct stable_probe *probe = table->probes; probe->name; probe++)
		probe_offer(context, &(struct probe){ table->provider.name, "vmlinux", "", probe->name,
						      table->first_id + (probe - table->probes), probe });
	return NULL;
}

struct error *stable_arguments(UNUSED struct provider_context *context, const struct probe *probe,
			       struct probe_arguments *out)
{
	const struct stable_probe *row = probe->data;

	for (const struct probe_argument *argument = row->arguments; argument && argument->native; argument++)
		out->items[out->count++] = *argument;
	return NULL;
}

static void add_site(struct provider_context *context, struct hook_list *hooks, const struct stable_source *source,
		     const struct probe *probe)
{
	const struct stable_probe *row = probe->data;
	hook_add_site(hook_get(context, hooks, &source->type, context->provider->name), row->site, probe, NULL);
}

struct error *stable_enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	const struct stable_probe *row = probe->data;
	struct stable_state *state = context->state;

	if (!row->source && !state->switch_in)
		state->switch_in = switch_in_source(context->host);
	add_site(context, hooks, row->source ? row->source : state->switch_in, probe);
	for (size_t i = 0; i < ARRAY_LEN(row->helpers) && row->helpers[i]; i++)
		add_site(context, hooks, row->helpers[i], probe);
	return NULL;
}

void stable_deinit(struct provider_context *context)
{
	struct stable_state *state = context->state;
	if (state->has_memory)
		close(state->memory);
}

struct error *stable_attach(struct provider_context *context, struct hook *hook, int program_fd)
{
	const struct stable_source *source = CONTAINER_OF(hook->type, const struct stable_source, type);
	int link;

	TRY(error_wrap(tracepoint_attach(source->tracepoint, program_fd, &link), "cannot enable %s:::%s",
		       context->provider->name, hook->sites.items[0].probe->name));
	hook_keep(hook, link);
	return NULL;
}

static struct error *make_memory(const struct stable_provider *table, struct stable_state *state)
{
	state->memory = bpf_map_create(table->memory.type, table->provider.name, table->memory.key_size,
				       table->memory.value_size, table->memory.entries, NULL);
	if (state->memory < 0)
		return error_errno(errno, "failed to create a map for the %s provider", table->provider.name);
	state->has_memory = true;
	return NULL;
}

struct error *stable_resolve(struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out)
{
	struct stable_state *state = context->state;

	if (text_equal(name, "enabled_sites")) {
		*out = link_constant(0);
		VEC_FOR (site, &hook->sites)
			out->value |= 1ULL << site->index;
	} else if (text_equal(name, "page_size")) {
		*out = link_constant(sysconf(_SC_PAGESIZE));
	} else if (text_equal(name, "provider_memory")) {
		if (!state->has_memory)
			TRY(make_memory(table_of(context), state));
		*out = link_map(state->memory);
	}
	return NULL;
}
