/*
 * Drives system/process/launch.h: launcher [pause] [before-exec] COMMAND
 * It prints the names of the files that the held process has mapped. `pause` never releases the program.
 */
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "system/process/launch.h"

static void print_held(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", pid);
	AUTO_BUF struct buf maps = { 0 };
	error_free(file_read_all(path, 1 << 20, &maps));
	printf("held %d", pid);
	for (char *rest = maps.data; rest;) {
		const char *line = strsep(&rest, "\n");
		if (strstr(line, " r-xp ") && strchr(line, '/'))
			printf(" %s", path_basename(line));
	}
	printf("\n");
}

static bool has_word(char **argv, const char *word)
{
	while (*argv && !text_equal(*argv, word))
		argv++;
	return *argv;
}

static struct error *run(int argc, char **argv, struct target **target)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	char **words;
	TRY(launch_split_words(&arena, argv[argc - 1], &words));
	struct launch_options options = {
		.argv = words,
		.hold = has_word(argv, "before-exec") ? HOLD_BEFORE_EXEC : HOLD_AT_LIBRARIES,
	};
	TRY(target_launch(&options, target));
	print_held(target_pid(*target));
	if (has_word(argv, "pause"))
		pause();
	TRY(target_release(*target));
	printf("exited %d\n", target_reap(*target));
	return NULL;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	struct target *target = NULL;
	struct error *error = run(argc, argv, &target);
	target_close(target);
	if (!error)
		return 0;
	fprintf(stderr, "%s\n", error->message);
	error_free(error);
	return 1;
}
