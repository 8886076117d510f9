/* Finds out which of the functions of `dowse latency` are async, before there is a process, and adds their clauses. */
#include "base/embedded.h"
#include "base/text.h"
#include "command/tool/arguments.h"
#include "command/tool/latency_async.h"
#include "system/process/launch.h"

static void close_modules(struct modules *modules)
{
	modules_deinit(modules);
	symbolizer_free(modules->symbolizer);
}

static struct module *open_program(struct modules *modules, const char *program)
{
	AUTO_FREE char *path = NULL;
	struct module *module = NULL;
	modules->symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 });
	/* Launching it will report these. */
	if (program)
		error_free(launch_find_program(program, &path));
	if (path)
		error_free(modules_open(modules, path, &module));
	return module;
}

bool latency_program_has_rust(const char *program)
{
	AUTO(close_modules) struct modules modules = { 0 };
	struct module *module = open_program(&modules, program);
	return module && module_has_rust(module);
}

/* A function of the same name only builds the future, and must not be timed as if that were the work. */
static void sort_plain_functions(struct module *module, const char *field, const struct async_functions *async,
				 struct arena *arena, struct async_choice *out)
{
	AUTO(table_deinit) struct table names = { 0 };
	AUTO_VEC struct function_matches functions = { 0 };
	AUTO_BUF struct buf test = { 0 };
	VEC_FOR (function, async)
		table_put(&names, (*function)->name, NULL);
	module_match_functions(module, field, &functions);
	VEC_FOR (function, &functions) {
		const char *name = function_name(module, *function);
		struct table_entry *builder = table_find(&names, name, strlen(name));
		out->has_plain |= !builder && !async_functions_have_body(async, *function);
		if (builder && !builder->number++ && !strpbrk(name, "\"\\\n$"))
			buf_printf(&test, " || probefunc == \"%s\"", name);
	}
	out->is_builder = arena_printf(arena, "0%s", out->has_plain ? buf_text(&test) : "");
}

static const char *add_clauses(struct arena *arena, const char *steps)
{
	static const char placeholder[] = "$steps";
	AUTO_BUF struct buf text = { 0 };
	buf_printf(&text, "%s\n", embedded_find(embedded_tools, "latency.d")->data);
	const char *rest = embedded_find(embedded_tools, "latency-async.d")->data;
	for (const char *found; (found = strstr(rest, placeholder)); rest = found + strlen(placeholder))
		buf_printf(&text, "%.*s%s", (int)(found - rest), rest, steps);
	return arena_printf(arena, "%s%s", buf_text(&text), rest);
}

struct async_choice latency_choose_async(const char *program, const char *module_field, const char *function_field,
					 struct arena *arena)
{
	struct async_choice choice = { .has_plain = true, .is_builder = "0" };
	AUTO(close_modules) struct modules modules = { 0 };
	struct module *module = open_program(&modules, program);
	AUTO_VEC struct async_functions async = { 0 };
	if (module && (module_matches(module, module_field) || strchr(module_field, '/')))
		async_functions_match(module, function_field, &async);
	if (!async.count)
		return choice;
	choice.has_plain = false;
	sort_plain_functions(module, function_field, &async, arena, &choice);
	choice.script = add_clauses(arena, arena_printf(arena, "pid$target:%s:%s:step",
							*module_field ? module_field : "a.out", function_field));
	return choice;
}
