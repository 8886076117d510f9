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

static void add_known_executors(struct buf *out)
{
	for (const struct executor *const *executor = executors; *executor; executor++) {
		const char *before = executor[1] ? ", " : " and ";
		buf_printf(out, "%s%s", executor == executors ? "; dowse follows " : before, (*executor)->name);
	}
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
	buf_printf(out, is_async ? "%s has async functions, but no known executor" : "%s has no async tasks",
		   module->name);
	add_known_executors(out);
	return is_async ? ABSENT_UNKNOWN_EXECUTOR : ABSENT_NOT_ASYNC;
}

void module_tasks_tell_of_gaps(const struct module_tasks *tasks, struct notices *marking)
{
	const struct task_model *model = &tasks->model;
	if (tasks->refusal) {
		notice(marking, NOTICE_WARNING, "%s", tasks->refusal->message);
		return;
	}
	VEC_FOR (kind, &model->kinds) {
		if (kind->class != TASK_BLOCK_ON)
			return;
	}
	/* An unknown executor is usually started by a block_on that is known. */
	AUTO_BUF struct buf known = { 0 };
	add_known_executors(&known);
	notice(model->notices, NOTICE_WARNING,
	       "%s spawns nothing on a known executor, so its only tasks are its calls of block_on%s",
	       model->module->name, buf_text(&known));
}
