/* fbt:MODULE:FUNCTION:entry and :return, for every kernel function that BTF describes. */
#include "trace/provider/fbt.h"

#include "base/file.h"
#include "system/kernel/kprobe.h"
#include "system/kernel/privilege.h"
#include "system/kernel/tracefs.h"

enum { FUNCTION_LIST_LIMIT = 256 << 20 };

/* Without privilege there is no telling, and the probes can still be listed. */
static bool is_ruled_out(struct provider_context *context)
{
	struct error *unprivileged = privilege_check_tracing();
	bool ruled_out = !unprivileged && !kprobes_exist() && fbt_fentry_refusal(context);

	error_free(unprivileged);
	return ruled_out;
}

/* BTF also describes functions that were inlined, freed after boot or marked notrace. ftrace lists the others. */
static void read_traceable(struct fbt *fbt)
{
	static const char name[] = "available_filter_functions";
	AUTO_BUF struct buf text = { 0 };
	AUTO_CLOSE int fd = -1;

	if (fbt->traceable_read)
		return;
	fbt->traceable_read = true;
	struct error *error = tracefs_open(name, &fd);
	if (!error)
		error = fd_read_all(fd, name, FUNCTION_LIST_LIMIT, &text);
	for (const char *line = error ? "" : buf_text(&text); *line; line += strspn(line, "\n")) {
		table_insert(&fbt->traceable, line, strcspn(line, " \n"), NULL)->number++;
		line += strcspn(line, "\n");
	}
	error_free(error);
}

static bool is_traceable(struct fbt *fbt, const char *name)
{
	read_traceable(fbt);
	return !fbt->traceable.entries.count || table_find(&fbt->traceable, name, strlen(name));
}

static bool fits_register(const struct kernel_module *module, uint32_t type_id)
{
	return type_id && btf__resolve_size(module->btf, type_id) <= (long)sizeof(uint64_t);
}

static struct fbt_function *describe(struct arena *arena, const struct kernel_module *module, uint32_t id)
{
	struct fbt_function *function = ARENA_NEW(arena, struct fbt_function);
	const struct btf_type *prototype = kernel_type_resolve(module, btf__type_by_id(module->btf, id)->type);
	int simple = 0;

	while (simple < btf_vlen(prototype) && fits_register(module, btf_params(prototype)[simple].type))
		simple++;
	*function = (struct fbt_function){ module, id, prototype, simple };
	return function;
}

static void offer_functions(struct provider_context *context, const struct probe_pattern *pattern,
			    const struct kernel_module *module)
{
	static const char *const names[] = { "entry", "return" };
	struct fbt *fbt = context->state;
	uint32_t next_id = PROBE_IDS_FBT;

	for (uint32_t type_id = module->first_id; type_id < module->end_id; type_id++) {
		const struct btf_type *type = btf__type_by_id(module->btf, type_id);
		if (!btf_is_func(type))
			continue;
		next_id += ARRAY_LEN(names);
		const char *name = btf__name_by_offset(module->btf, type->name_off);
		bool by_name = text_equal(pattern->function, name);
		if (!by_name && !(pattern_field_matches(pattern->function, name) && is_traceable(fbt, name)))
			continue;

		struct fbt_function *function = describe(context->host->arena, module, type_id);
		function->by_name = by_name;
		for (size_t i = 0; i < ARRAY_LEN(names); i++) {
			if (!pattern_field_matches(pattern->name, names[i]))
				continue;
			uint32_t id = kernel_module_is_core(module) && next_id < PROBE_IDS_FRESH
					      ? next_id - ARRAY_LEN(names) + i
					      : 0;
			probe_accept(context, &(struct probe){ "fbt", module->name, name, names[i], id, function });
			fbt->offered++;
		}
	}
}

static struct error *provide(struct provider_context *context, const struct probe_pattern *pattern)
{
	struct fbt *fbt = context->state;

	if (!pattern_field_matches(pattern->provider, "fbt") ||
	    !(pattern_field_matches(pattern->name, "entry") || pattern_field_matches(pattern->name, "return")))
		return NULL;
	if (is_ruled_out(context)) {
		if (*pattern->provider)
			probe_explain(context,
				      "this kernel allows neither fentry nor kprobes, so fbt has no probes\n"
				      "%s, and it was built without CONFIG_KPROBE_EVENTS\n"
				      "its tracepoints still work: `-l -P sdt` lists them",
				      fbt->fentry_refusal->message);
		return NULL;
	}

	kernel_modules_list(&fbt->modules);
	VEC_FOR (module, &fbt->modules.list) {
		if (pattern_field_matches(pattern->module, module->name)) {
			TRY(kernel_module_read(module, context->host->btf));
			offer_functions(context, pattern, module);
		}
	}
	return NULL;
}

static struct error *arguments(struct provider_context *context, const struct probe *probe, struct probe_arguments *out)
{
	const struct fbt_function *function = probe->data;
	const struct btf_type *prototype = function->prototype;
	struct arena *arena = context->host->arena;

	if (fbt_is_return(probe)) {
		out->items[out->count++] = (struct probe_argument){ .index = 0, .native = "int" };
		if (fits_register(function->module, prototype->type))
			out->items[out->count++] = (struct probe_argument){
				.index = 1, .native = kernel_type_name(arena, function->module, prototype->type)
			};
		return NULL;
	}
	out->count = MIN(function->simple_parameters, FIRING_ARGS);
	for (uint32_t i = 0; i < out->count; i++)
		out->items[i] = (struct probe_argument){
			.index = i, .native = kernel_type_name(arena, function->module, btf_params(prototype)[i].type)
		};
	return NULL;
}

static void deinit(struct provider_context *context)
{
	struct fbt *fbt = context->state;

	kernel_modules_deinit(&fbt->modules);
	error_free(fbt->fentry_refusal);
	table_deinit(&fbt->traceable);
}

const struct provider provider_fbt = {
	.name = "fbt",
	.state_size = sizeof(struct fbt),
	.provide = provide,
	.arguments = arguments,
	.enable = fbt_enable,
	.deinit = deinit,
};
