/*
 * Drives binary/symbol/symbolizer.h: namer FILE, with addresses in hex on stdin. For each it prints function+offset,
 * and then each frame as function@file:line, with tabs between. With BUILD_ID set, FILE is only where
 * that file once was, as in a recording.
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

static struct error *find(struct symbolizer *symbolizer, const char *path, const char *hex, struct elf_file **out)
{
	AUTO_BUF struct buf id = { 0 };
	for (; hex[0] && hex[1]; hex += 2)
		buf_putc(&id, (char)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16));
	*out = symbolizer_find(symbolizer, path, reader_of(buf_text(&id), id.size));
	return *out ? NULL : error_new("not found");
}

int main(int argc, char **argv)
{
	struct console console;
	console_init(&console, "namer");
	setlinebuf(stdout);
	struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){
		.inlines = true, .lines = !getenv("NO_LINES"), .notices = &console.notices });
	const char *id = getenv("BUILD_ID");
	AUTO_ELF struct elf_file *file = NULL;
	struct error *error = id ? find(symbolizer, argv[argc - 1], id, &file) : elf_file_open(argv[argc - 1], &file);

	for (char line[32]; !error && fgets(line, sizeof(line), stdin);) {
		uint64_t address = strtoull(line, NULL, 16), offset;
		if (id)
			print_name(symbolizer_name_address(symbolizer, file, address));
		else if (elf_address_to_offset(file, address, &offset))
			print_name(symbolizer_name(symbolizer, file, offset));
		else
			printf("unmapped\n");
	}
	symbolizer_free(symbolizer);
	return error ? console_fail(&console, error) : 0;
}
