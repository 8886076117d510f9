/*
 * Where the pid and USDT providers would put probes in a file, for either machine, without tracing anything.
 * A line for each function and note: name, address, why not or "ok", and its instructions.
 */
#include <inttypes.h>
#include <stdio.h>

#include "command/cli/console.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/functions.h"

static void print_function(struct module *module, const struct function_symbol *function)
{
	AUTO(body_deinit) struct body body;
	body_read(module, function->address, function->size, &body);
	printf("%s\t%" PRIx64 "\t%s\t", function->name, function->address, body.doubt ?: "ok");
	VEC_FOR (instruction, &body.instructions)
		printf("%" PRIx64 "%s ", instruction->address, instruction->flow == FLOW_RETURN ? "r" : "");
	printf("\n");
}

static void print_sites(struct elf_file *elf)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct module module = { .elf = elf,
				 .is_go = elf_find_section(elf, ".go.buildinfo"),
				 .arena = &arena,
				 .symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 }) };
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_functions(&module, "*", &functions);
	VEC_FOR (function, &functions)
		print_function(&module, *function);
	VEC_FOR (note, module_notes(&module))
		printf("%s:%s\t%" PRIx64 "\t%s\t\n", note->provider, note->name, note->address,
		       confirm_note(&module, note) ?: "ok");
	symbolizer_free(module.symbolizer);
}

static struct error *survey(const char *path)
{
	AUTO_ELF struct elf_file *elf = NULL;
	TRY(elf_file_open(path, &elf));
	print_sites(elf);
	return NULL;
}

int main(int argc, char **argv)
{
	struct console console;
	console_init(&console, "survey");
	struct error *error = argc < 2 ? error_new("name a file") : survey(argv[1]);
	return error ? console_fail(&console, error) : 0;
}
