/* Asking a test program which tests its arguments choose. */
#include <fcntl.h>

#include "base/text.h"
#include "command/cargo/call.h"
#include "command/cargo/cargo.h"

/*
 * A target with `harness = false` may ignore --list and do its whole job, and cargo does not tell which kind it
 * built. But only the standard harness has the name of this variable in it.
 */
static bool has_standard_harness(const char *path)
{
	static const char mark[] = "RUST_TEST_THREADS";
	char block[64 << 10];
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	/* Blocks overlap, for a mark that straddles two. */
	for (off_t offset = 0; fd >= 0; offset += sizeof(block) - sizeof(mark)) {
		ssize_t size = pread(fd, block, sizeof(block), offset);
		if (size <= 0)
			break;
		if (memmem(block, size, mark, strlen(mark)))
			return true;
	}
	return false;
}

bool cargo_filter_is_empty(const struct cargo_program *program)
{
	if (!has_standard_harness(program->argv.items[0]))
		return false;
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO_BUF struct buf listing = { 0 };
	struct call harness = {
		.variables = program->environment, .folder = program->folder, .output = &listing, .hide_errors = true
	};
	WORDS_APPEND(&arena, &harness.argv, program->argv.items[0], "--list");
	words_append(&arena, &harness.argv, program->argv.items + 1, program->argv.count - 1);
	struct error *error = call_run(&harness);
	/* With --quiet there is no line of totals. */
	bool is_empty = !error && (!listing.size || text_starts_with(buf_text(&listing), "0 tests, 0 benchmarks"));
	error_free(error);
	return is_empty;
}
