/* All that the pid and USDT providers read from a file: notes, names and code. */
#include "trace/provider/user/body.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/functions.h"

static void read_function(struct module *module, const struct function_symbol *function)
{
	AUTO(body_deinit) struct body body;
	body_read(module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		struct condition when;
		if (body_is_left_by(&body, instruction, &when))
			body_loops_to_entry(&body, body_entry(&body), instruction);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO_ELF struct elf_file *elf = NULL;
	struct error *error = elf_file_from_memory(data, size, "input", &elf);
	if (error) {
		error_free(error);
		return 0;
	}
	struct module module = { .elf = elf,
				 .arena = &arena,
				 .symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 }) };
	VEC_FOR (note, module_notes(&module)) {
		uint64_t other;
		confirm_note(&module, note);
		if (usdt_semaphore_double(elf, note->semaphore, 4096, &other))
			module_function_at(&module, note->address);
	}
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_functions(&module, "shop.Cart.total", &functions);
	module_match_functions(&module, "*", &functions);
	VEC_FOR (function, &functions)
		read_function(&module, *function);
	symbolizer_free(module.symbolizer);
	return 0;
}
