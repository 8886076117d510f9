/* Runs a program through the system's C preprocessor. Its complaints go straight to the standard error stream. */
#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "d/lang/context.h"
#include "system/process/child.h"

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

static const char **command_line(struct arena *arena, const struct lang_options *options, const struct source *source)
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
	return words.items;
}

static struct error *run(const char *const *words, int input, struct buf *text)
{
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	TRY(pipe_open(&read_end, &write_end));
	struct child cpp;
	int code = child_start(&(struct child_options){ .argv = words, .input = &input, .output = &write_end }, &cpp);
	if (code)
		return error_hint(error_errno(code, "cannot run the preprocessor %s", words[0]),
				  "install the package cpp, or name another with -x cpppath=PATH");
	close(take_fd(&write_end));

	struct error *error = fd_read_all(read_end, "the preprocessor's output", SOURCE_SIZE_MAX, text);
	if (error)
		child_kill(&cpp);
	return error || child_wait(&cpp) == 0 ? error : error_new("the preprocessor failed to process the program");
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
