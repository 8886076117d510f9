#include "trace/provider/user/callee.h"

#include "base/text.h"
#include "binary/symbol/unnamed.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/functions.h"

/* Returns its symbol. `out` is NULL unless it is in this module. */
static const char *find_callee(struct module *module, const struct instruction *call,
			       const struct function_symbol **out)
{
	struct plt_stub stub;
	Elf64_Rela slot;
	struct elf_symbol imported;
	struct reader bytes;
	uint64_t target = call->target;
	*out = NULL;
	if (target && find_plt_stub(module->elf, target, &stub))
		return stub.callee ?: "";
	if (!target && call->reference && elf_find_relocation(module->elf, call->reference, &slot)) {
		if (elf_dynamic_symbol(module->elf, ELF64_R_SYM(slot.r_info), &imported))
			return imported.name;
		target = slot.r_addend;
	} else if (!target && call->reference &&
		   (!elf_bytes_at(module->elf, call->reference, &bytes) || !read_u64(&bytes, &target))) {
		return "";
	}
	*out = target ? module_function_at(module, target) : NULL;
	return *out ? (*out)->name : "";
}

const char *callee_name(struct module *module, const struct instruction *call)
{
	const struct function_symbol *function;
	return find_callee(module, call, &function);
}

static bool can_return(struct module *module, const struct instruction *call)
{
	static const char *const final[] = { "_Unwind_Resume", "abort", "exit", "_exit", "__stack_chk_fail" };
	const struct function_symbol *function;
	const char *name = find_callee(module, call, &function);
	for (size_t i = 0; i < ARRAY_LEN(final); i++) {
		if (text_equal(name, final[i]))
			return false;
	}
	if (!function)
		return !strstr(name, "4core9panicking");
	AUTO(body_deinit) struct body body;
	body_read(module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		struct condition when;
		if (body_is_left_by(&body, instruction, &when))
			return true;
	}
	return body.doubt;
}

bool callee_returns(struct module *module, const struct instruction *call, struct table *known)
{
	const uint64_t key = call->target ?: call->reference;
	bool is_new;
	struct table_entry *entry = table_insert(known, &key, sizeof(key), &is_new);
	if (is_new)
		entry->number = can_return(module, call);
	return entry->number;
}
