/* What the front end asks of a session: options, probes, their arguments, and the kernel's types and symbols. */
#include <errno.h>

#include "base/text.h"
#include "binary/symbol/kallsyms.h"
#include "d/builtin/builtins.h"
#include "trace/session/state.h"

static struct session *session_of(struct lang_host *host)
{
	return CONTAINER_OF(host, struct session, lang_host);
}

static struct error *set_option(struct lang_host *host, const char *name, const char *value)
{
	struct d_options *options = session_of(host)->options;
	TRY(d_options_set(options, name, value, OPTION_BEFORE_TRACING));
	host->options = options->lang;
	return NULL;
}

struct enabled_probe *enabled_probe_of(const struct session *session, const struct probe *probe)
{
	struct table_entry *entry = table_find(&session->probes, &probe, sizeof(probe));
	return entry ? entry->pointer : NULL;
}

/* As in DTrace, a clause that names a probe twice runs twice. */
static void enable(struct session *session, const struct clause *clause, const struct probe *probe)
{
	struct table_entry *entry = table_insert(&session->probes, &probe, sizeof(probe), NULL);
	if (!entry->pointer)
		entry->pointer =
			arena_copy(&session->arena, &(struct enabled_probe){ probe }, sizeof(struct enabled_probe));
	struct enabled_probe *enabled = entry->pointer;
	ARENA_PUSH(&session->arena, &session->enablings, { clause, probe });
	ARENA_PUSH(&session->arena, &enabled->epids, session->enablings.count);
}

static struct probe_pattern pattern_of(const struct probe_description *description)
{
	return (struct probe_pattern){ description->provider, description->module, description->function,
				       description->name };
}

static bool is_users(struct session *session, const struct probe_pattern *pattern)
{
	const struct script_origin *origin = session->origin;
	if (!origin || !origin->function)
		return !origin || origin->has_operands;
	if (!text_starts_with(pattern->provider, "pid"))
		return false;
	if (!session->users_function)
		session->users_function = pattern->function;
	return text_equal(pattern->function, session->users_function);
}

/* `remark` gets the reason if nothing has matched. */
static struct error *review(struct session *session, const struct probe_pattern *pattern,
			    const struct probe_list *probes, struct buf *remark)
{
	if (!is_users(session, pattern))
		return NULL;
	TRY(catalog_review(&session->catalog, pattern, probes, remark));
	if (probes->count && remark->size)
		table_put(&session->remarks, buf_text(remark), NULL);
	return NULL;
}

static void show_remarks(struct session *session)
{
	for (; session->remarks_shown < session->remarks.entries.count; session->remarks_shown++)
		notice(session->notices, NOTICE_WARNING, "%s",
		       (const char *)session->remarks.entries.items[session->remarks_shown].key);
}

static struct error *no_match_for_tool(const struct script_origin *origin, const struct probe_pattern *pattern,
				       const char *hint)
{
	struct error *error;
	if (hint && !origin->has_operands && text_starts_with(pattern->provider, "async"))
		return error_new("%s", hint);
	if (origin->function) {
		error = error_new("no function matches '%s'", origin->function);
		hint = hint
			       ?: "if the source has it, it may have been inlined, which dowse can tell from a build "
				  "with -g";
	} else if (!origin->has_operands && text_starts_with(pattern->provider, "pid") && !*pattern->function) {
		error = error_new("the program has no functions that can be probed");
	} else {
		error = error_new("no probe matches " PROBE_FORMAT, PROBE_FIELDS(pattern));
	}
	return hint ? error_hint(error, "%s", hint) : error;
}

static struct error *match_pattern(struct session *session, const struct probe_pattern *pattern,
				   struct probe_list *probes, char **hint)
{
	TRY(catalog_match(&session->catalog, pattern, CATALOG_ALL, probes));
	const struct script_origin *origin = session->origin;
	const bool is_required = origin && origin->function && !origin->waits && is_users(session, pattern);
	if (!probes->count && session->lang_host.options.zdefs && !is_required)
		return NULL;
	AUTO_BUF struct buf remark = { 0 };
	TRY(review(session, pattern, probes, &remark));
	if (probes->count)
		return NULL;
	const char *reason = remark.size ? buf_text(&remark)
					 : catalog_explain(&session->catalog, pattern, origin && origin->function);
	if (origin)
		return no_match_for_tool(origin, pattern, reason);
	*hint = reason ? xstrdup(reason) : NULL;
	return NULL;
}

static struct error *match(struct lang_host *host, const struct clause *clause,
			   const struct probe_description *description, size_t *count, char **hint)
{
	struct session *session = session_of(host);
	struct probe_pattern pattern = pattern_of(description);
	AUTO_VEC struct probe_list probes = { 0 };
	const struct probe *numbered = NULL;
	struct error *error = description->id ? catalog_find_id(&session->catalog, description->id, &numbered)
					      : match_pattern(session, &pattern, &probes, hint);
	if (error && session->origin && !session->plain_error)
		session->plain_error = error_new("%s", error->message);
	TRY(error);
	if (numbered)
		VEC_PUSH(&probes, numbered);
	VEC_FOR (probe, &probes)
		enable(session, clause, *probe);
	*count = probes.count;
	return NULL;
}

struct error *host_check(struct session *session)
{
	struct error *error = lang_check(session_lang(session), &session->program);
	if (!error)
		show_remarks(session);
	if (!session->plain_error)
		return error;
	error_free(error);
	return TAKE(session->plain_error);
}

struct error *match_new_probes(struct session *session)
{
	VEC_FOR (clause, &session->program->clauses) {
		VEC_FOR (description, &(*clause)->descriptions) {
			struct probe_pattern pattern = pattern_of(description);
			AUTO_VEC struct probe_list probes = { 0 };
			if (!description->id)
				TRY(catalog_match(&session->catalog, &pattern, CATALOG_DYNAMIC, &probes));
			AUTO_BUF struct buf remark = { 0 };
			struct error *refusal = probes.count ? review(session, &pattern, &probes, &remark) : NULL;
			if (refusal) {
				table_put(&session->remarks, refusal->message, NULL);
				error_free(refusal);
				continue;
			}
			VEC_FOR (probe, &probes) {
				const struct table_entry *known = table_find(&session->probes, probe, sizeof(*probe));
				if (!known || (size_t)(known - session->probes.entries.items) >= session->probes_hooked)
					enable(session, *clause, *probe);
			}
		}
	}
	show_remarks(session);
	return NULL;
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? text_equal(a, b) : a == b;
}

static bool same_argument(const struct probe_argument *a, const struct probe_argument *b)
{
	return a->index == b->index && a->native_btf_id == b->native_btf_id && same_text(a->native, b->native) &&
	       same_text(a->translated, b->translated);
}

static struct error *argument_of(struct session *session, const struct probe *probe, uint32_t n,
				 struct probe_argument *out)
{
	struct probe_arguments arguments;
	TRY(catalog_arguments(&session->catalog, probe, &arguments));
	if (n < arguments.count) {
		*out = arguments.items[n];
		return NULL;
	}
	struct error *error = error_new(PROBE_FORMAT " has %zu typed argument%s", PROBE_FIELDS(probe), arguments.count,
					plural(arguments.count));
	error->code = ERANGE;
	return error;
}

/* The clause's enablings are the last ones, since it is checked as soon as it is matched. */
static struct error *probe_argument(struct lang_host *host, const struct clause *clause, uint32_t n,
				    struct probe_argument *out)
{
	struct session *session = session_of(host);
	const struct probe *first = NULL;
	for (size_t i = session->enablings.count; i--;) {
		const struct enabling *enabling = &session->enablings.items[i];
		if (enabling->clause->id < clause->id)
			break;
		if (enabling->clause != clause)
			continue;
		struct probe_argument argument = { 0 };
		TRY(argument_of(session, enabling->probe, n, &argument));
		if (first && !same_argument(out, &argument))
			return error_new("its type in " PROBE_FORMAT " is not the one in " PROBE_FORMAT,
					 PROBE_FIELDS(enabling->probe), PROBE_FIELDS(first));
		first = enabling->probe;
		*out = argument;
	}
	return first ? NULL : error_new("no probe matches yet, so its type is unknown: use arg%u", n);
}

static struct error *kernel_types(struct lang_host *host, const struct btf **out)
{
	return kernel_btf_get(&session_of(host)->btf, out);
}

static struct error *kernel_symbol(struct lang_host *host, const char *module, const char *name, uint64_t *address)
{
	struct kallsyms *kallsyms = session_of(host)->provider_host.kallsyms;
	TRY(kallsyms_check(kallsyms));
	size_t count;
	const struct kernel_symbol *symbols = kallsyms_all(kallsyms, &count);
	for (size_t i = 0; i < count; i++) {
		if (text_equal(symbols[i].name, name) && (!*module || text_equal(symbols[i].module, module))) {
			*address = symbols[i].address;
			return NULL;
		}
	}
	/* Every kernel has this variable. */
	if (!kallsyms_named(kallsyms, "init_task"))
		return error_new(
			"Unknown symbol name (this kernel lists only its functions: it lacks CONFIG_KALLSYMS_ALL)");
	return error_new("Unknown symbol name");
}

void host_init(struct session *session, const struct session_config *config)
{
	struct lang_host *host = &session->lang_host;
	*host = (struct lang_host){
		.library = embedded_dlib,
		.set_option = set_option,
		.match = match,
		.probe_argument = probe_argument,
		.kernel_btf = kernel_types,
		.kernel_symbol = kernel_symbol,
	};
	session->origin = config->origin;
	builtins_list(&host->builtins);
	for (size_t i = 0; i < config->macro_argument_count; i++)
		ARENA_PUSH(&session->arena, &host->arguments, config->macro_arguments[i]);
}
