/*
 * sdt:MODULE::NAME, every tracepoint of the kernel, with the arguments that the kernel's source gives it.
 *
 * Each tracepoint has a typedef in BTF, so listing them needs neither tracefs nor any privilege. perf and bpftrace
 * name one by its subsystem, as in sched:sched_switch. Only tracefs knows those, and it is asked only when the module
 * field names no module.
 */
#include "base/text.h"
#include "system/kernel/modules.h"
#include "system/kernel/tracefs.h"
#include "system/kernel/tracepoint.h"
#include "trace/provider/provider.h"

static const char typedef_prefix[] = "btf_trace_";

struct tracepoint {
	const struct kernel_module *module;
	const struct btf_type *prototype; /* Its first parameter is the tracepoint's own. */
};

/* Spares `BEGIN`, `tick-1s` and `write:entry` the reading of BTF: a tracepoint's name is an identifier. */
static bool may_name_tracepoint(const struct probe_pattern *pattern)
{
	static const char *const taken[] = { "BEGIN", "END", "ERROR", "entry", "return" };

	if (!pattern_field_matches(pattern->provider, "sdt") || !pattern_field_matches(pattern->function, ""))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		if (text_equal(pattern->name, taken[i]))
			return false;
	return !strchr(pattern->name, '-') || strchr(pattern->name, '[');
}

/* With a `subsystem`, offers only the tracepoints that it holds. */
static void offer_tracepoints(struct provider_context *context, const struct probe_pattern *pattern,
			      const struct kernel_module *module, int subsystem)
{
	uint32_t id = PROBE_IDS_SDT - 1;

	for (uint32_t type_id = module->first_id; type_id < module->end_id; type_id++) {
		const struct btf_type *type = btf__type_by_id(module->btf, type_id);
		const char *name = btf_is_typedef(type) ? btf__name_by_offset(module->btf, type->name_off) : "";
		if (!text_starts_with(name, typedef_prefix))
			continue;
		name += strlen(typedef_prefix);
		id++;
		if (!pattern_field_matches(pattern->name, name) ||
		    (subsystem >= 0 && faccessat(subsystem, name, F_OK, 0) != 0))
			continue;

		struct tracepoint *tracepoint = ARENA_NEW(context->host->arena, struct tracepoint);
		tracepoint->module = module;
		tracepoint->prototype = kernel_type_resolve(module, kernel_type_resolve(module, type_id)->type);
		bool is_numbered = kernel_module_is_core(module) && id < PROBE_IDS_FBT;
		probe_accept(context,
			     &(struct probe){ "sdt", module->name, "", name, is_numbered ? id : 0, tracepoint });
	}
}

static int open_subsystem(struct provider_context *context, const struct probe_pattern *pattern)
{
	AUTO_FREE char *path = xasprintf("events/%s", pattern->module);
	int subsystem = -1;
	struct error *error = tracefs_open(path, &subsystem);

	if (error)
		probe_explain(context, "%s is neither a kernel module nor a subsystem: %s", pattern->module,
			      error->message);
	error_free(error);
	return subsystem;
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	struct kernel_modules *modules = context->state;
	bool names_module = false;

	if (!may_name_tracepoint(pattern))
		return NULL;
	kernel_modules_list(modules);
	VEC_FOR (module, &modules->list)
		names_module |= pattern_field_matches(pattern->module, module->name);

	AUTO_CLOSE int subsystem = !names_module && *pattern->provider ? open_subsystem(context, pattern) : -1;
	VEC_FOR (module, &modules->list) {
		if (subsystem >= 0 || pattern_field_matches(pattern->module, module->name)) {
			TRY(kernel_module_read(module, context->host->btf));
			offer_tracepoints(context, pattern, module, subsystem);
		}
	}
	return NULL;
}

static size_t argument_count(const struct tracepoint *tracepoint)
{
	return MIN(btf_vlen(tracepoint->prototype) - 1, FIRING_ARGS);
}

static struct error *arguments(struct provider_context *context, const struct probe *probe, struct probe_arguments *out)
{
	const struct tracepoint *tracepoint = probe->data;
	const struct btf_param *parameters = btf_params(tracepoint->prototype) + 1;

	out->count = argument_count(tracepoint);
	for (size_t i = 0; i < out->count; i++) {
		out->items[i].native = kernel_type_name(context->host->arena, tracepoint->module, parameters[i].type);
		out->items[i].index = i;
	}
	return NULL;
}

static struct error *resolve(UNUSED struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out)
{
	if (text_equal(name, "argument_count"))
		*out = link_constant(argument_count(hook->sites.items[0].probe->data));
	return NULL;
}

static struct error *attach(UNUSED struct provider_context *context, struct hook *hook, int program_fd)
{
	int link;
	TRY(tracepoint_attach(hook->sites.items[0].probe->name, program_fd, &link));
	hook_keep(hook, link);
	return NULL;
}

static const struct hook_type tracepoint_hook = {
	.entry = "sdt_tracepoint",
	.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
	.attach = attach,
	.resolve = resolve,
};

static struct error *enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	const char *key = arena_printf(context->host->arena, "%s:%s", probe->module, probe->name);
	hook_add_site(hook_get(context, hooks, &tracepoint_hook, key), 0, probe, NULL);
	return NULL;
}

static void deinit(struct provider_context *context)
{
	kernel_modules_deinit(context->state);
}

const struct provider provider_sdt = {
	.name = "sdt",
	.state_size = sizeof(struct kernel_modules),
	.provide = provide,
	.arguments = arguments,
	.enable = enable,
	.deinit = deinit,
};
