#include "trace/provider/catalog.h"

#include <fnmatch.h>

#include "base/text.h"
#include "system/kernel/descriptors.h"

struct entry {
	struct probe probe;
	uint32_t last_match; /* So that one match lists a probe once. */
};

void catalog_init(struct probe_catalog *catalog, struct provider_host *host)
{
	*catalog = (struct probe_catalog){ .host = host, .next_id = PROBE_IDS_FRESH };
	for (const struct provider *const *provider = providers; *provider; provider++)
		VEC_PUSH(&catalog->contexts, { host, *provider, xcalloc(1, (*provider)->state_size), catalog });
}

void catalog_deinit(struct probe_catalog *catalog)
{
	VEC_FOR (context, &catalog->contexts) {
		if (context->provider->deinit)
			context->provider->deinit(context);
		free(context->state);
	}
	vec_deinit(&catalog->contexts);
	table_deinit(&catalog->by_name);
	free(catalog->explanation);
}

bool pattern_field_matches(const char *glob, const char *text)
{
	if (!*glob || text_equal(glob, text))
		return true;
	return strpbrk(glob, "*?[\\") && fnmatch(glob, text, 0) == 0;
}

void probe_offer(struct provider_context *context, const struct probe *probe)
{
	const struct probe_pattern *pattern = context->catalog->pattern;
	if (pattern_field_matches(pattern->name, probe->name) &&
	    pattern_field_matches(pattern->function, probe->function) &&
	    pattern_field_matches(pattern->module, probe->module) &&
	    pattern_field_matches(pattern->provider, probe->provider))
		probe_accept(context, probe);
}

static const char *next_field(const char *field)
{
	return field + strlen(field) + 1;
}

/* The table's key is the four fields with a NUL after each, then `data`. It doubles as the probe's copy of them. */
static struct entry *intern(struct provider_context *context, const struct probe *probe)
{
	struct probe_catalog *catalog = context->catalog;
	const char *fields[] = { probe->provider, probe->module, probe->function, probe->name };
	AUTO_BUF struct buf key = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		buf_add(&key, fields[i], strlen(fields[i]) + 1);
	buf_add(&key, &probe->data, sizeof(probe->data));

	struct table_entry *slot = table_insert(&catalog->by_name, key.data, key.size, NULL);
	if (!slot->pointer) {
		struct entry *entry = slot->pointer = ARENA_NEW(context->host->arena, struct entry);
		entry->probe = *probe;
		entry->probe.owner = context->provider;
		entry->probe.provider = slot->key;
		entry->probe.module = next_field(entry->probe.provider);
		entry->probe.function = next_field(entry->probe.module);
		entry->probe.name = next_field(entry->probe.function);
		entry->probe.id = probe->id ? probe->id : catalog->next_id++;
	}
	return slot->pointer;
}

void probe_accept(struct provider_context *context, const struct probe *probe)
{
	struct probe_catalog *catalog = context->catalog;
	struct entry *entry = intern(context, probe);
	if (entry->last_match != catalog->match_number)
		VEC_PUSH(catalog->matches, &entry->probe);
	entry->last_match = catalog->match_number;
}

void probe_explain(struct provider_context *context, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (!context->catalog->explanation)
		context->catalog->explanation = xvasprintf(format, arguments);
	va_end(arguments);
}

struct error *catalog_match(struct probe_catalog *catalog, const struct probe_pattern *pattern,
			    enum catalog_scope scope, struct probe_list *out)
{
	free(TAKE(catalog->explanation));
	catalog->pattern = pattern;
	catalog->matches = out;
	catalog->match_number++;
	VEC_FOR (context, &catalog->contexts) {
		if (scope == CATALOG_ALL || context->provider->dynamic)
			TRY(context->provider->provide(context, pattern));
	}
	/* Providers pass over a file that they cannot open, which is right only if the fault is the file's. */
	return scope == CATALOG_ALL && !out->count ? require_spare_descriptors() : NULL;
}

static const char **pattern_field(struct probe_pattern *pattern, size_t field)
{
	const char **fields[NAME_FIELDS] = { &pattern->provider, &pattern->module, &pattern->function, &pattern->name };
	return fields[field];
}

static bool matches_any(struct probe_catalog *catalog, const struct probe_pattern *pattern, struct probe_list *out)
{
	out->count = 0;
	error_free(catalog_match(catalog, pattern, CATALOG_ALL, out));
	return out->count > 0;
}

/* What else could stand in one field, given the others. A provider is never left open: that would list the world. */
static const char *suggest_field(struct probe_catalog *catalog, struct probe_pattern pattern, size_t field)
{
	AUTO_VEC struct probe_list candidates = { 0 };
	struct suggestion suggestion = { .name = *pattern_field(&pattern, field) };
	if (field == NAME_PROVIDER) {
		VEC_FOR (context, &catalog->contexts)
			suggestion_offer(&suggestion, context->provider->name);
		pattern.provider = suggestion.best;
		return suggestion.best && matches_any(catalog, &pattern, &candidates) ? suggestion.best : NULL;
	}
	*pattern_field(&pattern, field) = "";
	if (!*pattern.provider)
		pattern.provider = field == NAME_NAME ? "dtrace" : "syscall";
	matches_any(catalog, &pattern, &candidates);
	VEC_FOR (probe, &candidates)
		suggestion_offer(&suggestion, probe_field(*probe, field));
	return suggestion.best;
}

/* NULL if they are in several. */
static const char *common_function(const struct probe_list *probes)
{
	const char *function = probes->items[0]->function;
	VEC_FOR (probe, probes) {
		if (!text_equal((*probe)->function, function))
			return NULL;
	}
	return function;
}

/* A Rust or C++ function may have been written without its path, or with dots where its name has colons. */
static const char *suggest_function(struct probe_catalog *catalog, struct probe_pattern pattern)
{
	AUTO_VEC struct probe_list probes = { 0 };
	const char *name = pattern.function;
	pattern.function = arena_printf(catalog->host->arena, "*.%s", name);
	if (*pattern.provider && matches_any(catalog, &pattern, &probes))
		return common_function(&probes) ?: pattern.function;

	pattern.function = name;
	const char *better = suggest_field(catalog, pattern, NAME_FUNCTION);
	if (better || !strchr(name, '.'))
		return better;
	AUTO_BUF struct buf with_colons = { 0 };
	for (const char *at = name; *at; at++)
		buf_add(&with_colons, *at == '.' ? "::" : at, *at == '.' ? 2 : 1);
	pattern.function = buf_text(&with_colons);
	return suggest_field(catalog, pattern, NAME_FUNCTION);
}

/* The target may be gone by the time that a hint is read, so its id is of no use. */
static const char *with_target_macro(const struct provider_host *host, const char *provider)
{
	if (!host->targets.count)
		return provider;
	const char *digits = arena_printf(host->arena, "%d", host->targets.items[0]);
	if (!text_ends_with(provider, digits))
		return provider;
	return arena_printf(host->arena, "%.*s$target", (int)(strlen(provider) - strlen(digits)), provider);
}

struct error *catalog_review(struct probe_catalog *catalog, const struct probe_pattern *pattern,
			     const struct probe_list *matches, struct buf *remark)
{
	VEC_FOR (context, &catalog->contexts) {
		if (context->provider->review)
			TRY(context->provider->review(context, pattern, matches, remark));
	}
	return NULL;
}

const char *catalog_explain(struct probe_catalog *catalog, const struct probe_pattern *pattern, bool names_function)
{
	if (catalog->explanation)
		return catalog->explanation;
	struct probe_pattern meant = *pattern;
	for (size_t field = NAME_FIELDS; field--;) {
		const char **text = pattern_field(&meant, field);
		if (!**text)
			continue;
		const char *better = field == NAME_FUNCTION ? suggest_function(catalog, meant)
							    : suggest_field(catalog, meant, field);
		if (better && names_function)
			return arena_printf(catalog->host->arena, "did you mean '%s'?", better);
		if (better) {
			*text = better;
			return arena_printf(catalog->host->arena, "did you mean %s:%s:%s:%s?",
					    with_target_macro(catalog->host, meant.provider), meant.module,
					    meant.function, meant.name);
		}
	}
	return NULL;
}

struct error *catalog_find_id(struct probe_catalog *catalog, uint32_t id, const struct probe **out)
{
	const char *provider = id < PROBE_IDS_PROFILE	? "dtrace"
			       : id < PROBE_IDS_STABLE	? "profile"
			       : id < PROBE_IDS_SYSCALL ? ""
			       : id < PROBE_IDS_SDT	? "syscall"
			       : id < PROBE_IDS_FBT	? "sdt"
							: "";
	AUTO_VEC struct probe_list probes = { 0 };
	TRY(catalog_match(catalog, &(struct probe_pattern){ provider, "", "", "" }, CATALOG_ALL, &probes));
	*out = NULL;
	VEC_FOR (probe, &probes) {
		if ((*probe)->id == id)
			*out = *probe;
	}
	return NULL;
}

struct provider_context *catalog_context(struct probe_catalog *catalog, const struct provider *provider)
{
	struct provider_context *context = catalog->contexts.items;
	while (context->provider != provider)
		context++;
	return context;
}

struct error *catalog_arguments(struct probe_catalog *catalog, const struct probe *probe, struct probe_arguments *out)
{
	*out = (struct probe_arguments){ 0 };
	return probe->owner->arguments ? probe->owner->arguments(catalog_context(catalog, probe->owner), probe, out)
				       : NULL;
}
