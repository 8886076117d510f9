#include "trace/provider/async/model.h"

#include "base/text.h"
#include "binary/object/dwarf.h"

static bool has_symbol_with(struct module *module, const char *word)
{
	VEC_FOR (function, symbolizer_functions(module->symbolizer, module->elf)) {
		if (strstr(function->name, word))
			return true;
	}
	return false;
}

static bool has_constant_with(struct module *module, const char *text)
{
	struct reader bytes;
	return elf_section_raw_bytes(module->elf, elf_find_section(module->elf, ".rodata"), &bytes) &&
	       memmem(bytes.at, reader_left(&bytes), text, strlen(text));
}

static bool has_rust_symbols(struct module *module)
{
	return has_symbol_with(module, "4core9panicking") || has_symbol_with(module, "4core3ptr");
}

static void ask(const struct executor *executor, struct module_tasks *tasks)
{
	struct task_model *model = &tasks->model;
	const size_t first_kind = model->kinds.count, first_site = model->sites.count;
	struct error *error = executor->find(model);
	for (size_t i = first_site; i < model->sites.count; i++)
		model->sites.items[i].first_kind = first_kind;
	for (size_t i = first_kind; i < model->kinds.count; i++)
		model->kinds.items[i].first_kind = first_kind;
	if (error || model->kinds.count == first_kind) {
		model->kinds.count = first_kind;
		model->sites.count = first_site;
	}
	if (!tasks->refusal)
		tasks->refusal = TAKE(error);
	error_free(error); /* One reason is enough. */
}

void module_tasks_read(struct module *module, struct notices *notices, struct module_tasks *out)
{
	*out = (struct module_tasks){ .model = { .module = module, .notices = notices } };
	if (!has_rust_symbols(module))
		return;
	out->model.dwarf = symbolizer_open_dwarf(module->symbolizer, module->elf, true);
	for (const struct executor *const *executor = executors; *executor; executor++)
		ask(*executor, out);
}

void module_tasks_deinit(struct module_tasks *tasks)
{
	vec_deinit(&tasks->model.kinds);
	vec_deinit(&tasks->model.sites);
	dwarf_index_free(tasks->model.dwarf);
	error_free(tasks->refusal);
}

enum absence module_tasks_explain(const struct module_tasks *tasks, struct buf *out)
{
	struct module *module = tasks->model.module;
	if (tasks->refusal) {
		buf_puts(out, tasks->refusal->message);
		return ABSENT_REFUSED;
	}
	if (!has_rust_symbols(module)) {
		if (!has_constant_with(module, "library/core/src/")) {
			buf_printf(out, "%s is not a Rust program, and only async Rust has tasks that dowse can follow",
				   module->name);
			return ABSENT_NOT_RUST;
		}
		buf_printf(
			out,
			"%s is stripped, and tasks are found by their symbols\n"
			"Build it with strip = false and debug = 2 in Cargo.toml's profile, or install its debug file.",
			module->name);
		return ABSENT_STRIPPED;
	}
	/* The panic of an async function that is polled once too often. */
	const bool is_async = has_constant_with(module, "`async fn` resumed after");
	buf_printf(out, is_async ? "%s has async functions, but no executor that dowse knows" : "%s has no async tasks",
		   module->name);
	for (const struct executor *const *executor = executors; *executor; executor++)
		buf_printf(out, "%s%s",
			   executor == executors ? "; it follows "
			   : executor[1]	 ? ", "
						 : " and ",
			   (*executor)->name);
	return is_async ? ABSENT_UNKNOWN_EXECUTOR : ABSENT_NOT_ASYNC;
}
