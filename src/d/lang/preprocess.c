/* Runs a program through the system's C preprocessor. Its complaints go straight to the standard error stream. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "d/lang/context.h"

/* The text goes in on standard input, since it was cleaned up. A marker gives cpp the name to complain about. */
static struct error *write_input(int fd, const struct source *source)
{
	AUTO_BUF struct buf input = { 0 };
	buf_puts(&input, "#line 1 \"");
	for (const char *at = source->kind == SOURCE_SCRIPT ? source->name : "<command line>"; *at; at++)
		buf_putc(&input, *at == '"' || *at == '\\' || (unsigned char)*at < ' ' ? '?' : *at);
	buf_printf(&input, "\"\n%s\n", source->text);
	TRY(fd_write_all(fd, "the preprocessor's input", input.data, input.size));
	return lseek(fd, 0, SEEK_SET) < 0 ? error_errno(errno, "cannot rewind the preprocessor's input") : NULL;
}

static char **command_line(struct arena *arena, const struct lang_options *options, const struct source *source)
{
	struct string_list words = { 0 };
	ARENA_PUSH(arena, &words, options->cpp_path ?: "cpp");
	/* `linux` and `unix` are likely words in a probe description. */
	static const char *const fixed[] = { "-Ulinux", "-Uunix", "-D__SUNW_D=1", "-D__dowse__=1" };
	for (size_t i = 0; i < ARRAY_LEN(fixed); i++)
		ARENA_PUSH(arena, &words, fixed[i]);
	ARENA_PUSH(arena, &words, options->ilp32 ? "-D__SUNW_D_32=1" : "-D__SUNW_D_64=1");
	if (source->kind == SOURCE_SCRIPT && path_basename(source->name) != source->name) {
		int length = path_basename(source->name) - source->name;
		ARENA_PUSH(arena, &words, arena_printf(arena, "-iquote%.*s", length, source->name));
	}
	VEC_FOR (word, &options->cpp_arguments)
		ARENA_PUSH(arena, &words, *word);
	ARENA_PUSH(arena, &words, NULL);
	return (char **)words.items;
}

static struct error *start(char **words, int input, int output, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	int code = posix_spawnp(pid, words[0], &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (!code)
		return NULL;
	return error_hint(error_errno(code, "cannot run the preprocessor %s", words[0]),
			  "install the package cpp, or name another with -x cpppath=PATH");
}

static struct error *run(char **words, int input, struct buf *text)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_errno(errno, "cannot make a pipe for the preprocessor");
	pid_t pid;
	struct error *error = start(words, input, ends[1], &pid);
	close(ends[1]);
	if (error) {
		close(ends[0]);
		return error;
	}

	error = fd_read_all(ends[0], "the preprocessor's output", SOURCE_SIZE_MAX, text);
	close(ends[0]);
	if (error)
		kill(pid, SIGKILL);
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return error || status == 0 ? error : error_new("the preprocessor failed to process the program");
}

struct error *preprocess(struct arena *arena, const struct lang_options *options, struct source *source)
{
	AUTO_CLOSE int input = memfd_create("dowse-cpp", MFD_CLOEXEC);
	if (input < 0)
		return error_errno(errno, "cannot make a file for the preprocessor");
	TRY(write_input(input, source));

	AUTO_BUF struct buf text = { 0 };
	TRY(run(command_line(arena, options, source), input, &text));
	source->text = arena_strdup(arena, buf_text(&text));
	source->size = strlen(source->text);
	return NULL;
}
