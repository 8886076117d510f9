/*
 * Drives binary/symbol/symbolizer.h: namer FILE, with addresses in hex on stdin. For each it prints function+offset,
 * and then each frame as function@file:line, with tabs between.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "binary/symbol/symbolizer.h"
#include "command/cli/console.h"

static void print_name(const struct code_name *name)
{
	printf("%s+%" PRIu64, name->function, name->offset);
	for (size_t i = 0; i < name->frame_count; i++) {
		const struct source_frame *frame = &name->frames[i];
		printf("\t%s@%s:%u", frame->function, frame->file ? path_basename(frame->file) : "", frame->line);
	}
	printf("\n");
}

int main(int argc, char **argv)
{
	struct console console;
	console_init(&console, "namer");
	setlinebuf(stdout);
	AUTO_ELF struct elf_file *file = NULL;
	struct error *error = elf_file_open(argv[argc - 1], &file);
	if (error)
		return console_fail(&console, error);

	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){
		.inlines = true, .lines = !getenv("NO_LINES"), .notices = &console.notices });
	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		uint64_t offset;
		if (elf_address_to_offset(file, strtoull(line, NULL, 16), &offset))
			print_name(symbolizer_name(symbolizer, file, offset));
		else
			printf("unmapped\n");
	}
	symbolizer_free(symbolizer);
	return 0;
}
