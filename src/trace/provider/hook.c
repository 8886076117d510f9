#include "base/text.h"
#include "trace/provider/provider.h"

struct hook *hook_get(struct provider_context *context, struct hook_list *hooks, const struct hook_type *type,
		      const char *key)
{
	/* Newest first, since the probes of a hook mostly come together. */
	for (size_t i = hooks->count; i--;) {
		if (hooks->items[i]->type == type && text_equal(hooks->items[i]->key, key))
			return hooks->items[i];
	}
	struct hook *hook = ARENA_NEW(context->host->arena, struct hook);
	*hook = (struct hook){ .type = type, .key = arena_strdup(context->host->arena, key), .context = context };
	VEC_PUSH(hooks, hook);
	return hook;
}

void hook_add_site(struct hook *hook, uint32_t index, const struct probe *probe, const void *data)
{
	struct arena *arena = hook->context->host->arena;
	ARENA_PUSH(arena, &hook->sites,
		   { index, probe, data ? arena_copy(arena, data, hook->type->site_data_size) : NULL });
}

void hook_keep(struct hook *hook, int fd)
{
	ARENA_PUSH(hook->context->host->arena, &hook->links, fd);
}

bool hook_take_back(struct hook *hook, int fd)
{
	VEC_FOR (link, &hook->links) {
		if (*link == fd) {
			*link = hook->links.items[--hook->links.count];
			return true;
		}
	}
	return false;
}
