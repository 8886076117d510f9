#include "system/process/utility.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"

enum { OUTPUT_MAX = 1 << 20 };

void words_append(struct arena *arena, struct string_list *list, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (words[i])
			ARENA_PUSH(arena, list, words[i]);
	}
	ARENA_PUSH(arena, list, NULL);
	list->count--;
}

struct error *utility_spawn(const char *const *argv, const int *output, const int *errors, struct child *out)
{
	static const char *const system_folders[] = { "/usr/bin", "/usr/sbin", "/sbin" };
	struct child_options options = {
		.argv = argv, .input = CHILD_NOWHERE, .output = output, .errors = errors, .has_own_group = true
	};
	int code = child_start(&options, out);
	for (size_t i = 0; code == ENOENT && !strchr(argv[0], '/') && i < ARRAY_LEN(system_folders); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", system_folders[i], argv[0]);
		options.path = path;
		code = child_start(&options, out);
	}
	return code ? error_errno(code, "cannot run %s", argv[0]) : NULL;
}

struct error *utility_start(const char *const *argv, struct utility *out)
{
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	TRY(pipe_open(&read_end, &write_end));
	TRY(utility_spawn(argv, &write_end, &write_end, &out->child));
	out->output = take_fd(&read_end);
	return NULL;
}

struct error *utility_finish(struct utility *utility, struct buf *output)
{
	struct error *error = fd_read_all(utility->output, "a utility's output", OUTPUT_MAX, output);
	close(take_fd(&utility->output));
	int status = child_wait(&utility->child);
	while (output->size && output->data[output->size - 1] == '\n')
		buf_resize(output, output->size - 1);
	if (error || status == 0)
		return error;
	return output->size ? error_new("%s", output->data) : child_status_error(status);
}

struct error *utility_run(const char *const *argv, struct buf *output)
{
	struct utility utility;
	TRY(utility_start(argv, &utility));
	return utility_finish(&utility, output);
}
