/*
 * A report is a run of NUL-terminated fields, each starting with a letter: F for the folder, which comes first, then A
 * for each argument and E for each variable. Cargo calls the runner once for each program that it would run.
 */
#include "command/cargo/runner.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/reader.h"
#include "base/text.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

#define REPORT_VARIABLE "DOWSE_CARGO_REPORT"
#define RUNNER_VARIABLE "DOWSE_CARGO_RUNNER"

enum { REPORT_LIMIT = 64 << 20 };

bool cargo_is_runner(void)
{
	return getenv(REPORT_VARIABLE);
}

static void add_field(struct buf *report, char letter, const char *text)
{
	buf_putc(report, letter);
	buf_add(report, text, strlen(text) + 1);
}

struct error *cargo_runner_report(char **arguments)
{
	AUTO_BUF struct buf report = { 0 };
	AUTO_FREE char *folder = getcwd(NULL, 0);
	if (!folder)
		return error_errno(errno, "cannot find the current folder");
	add_field(&report, 'F', folder);
	for (char **argument = arguments; *argument; argument++)
		add_field(&report, 'A', *argument);
	for (char **variable = environ; *variable; variable++)
		add_field(&report, 'E', *variable);
	int fd = (int)strtol(getenv(REPORT_VARIABLE) ?: "-1", NULL, 10);
	return fd_write_all(fd, "the runner's report", report.data, report.size);
}

const char *cargo_variable(struct arena *arena, const char *table, const char *name, const char *key)
{
	char *variable = arena_printf(arena, "CARGO_%s_%s_%s", table, name, key);
	for (char *at = variable; *at; at++)
		*at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
	return variable;
}

static struct error *find_host(struct arena *arena, const char **out)
{
	static const char label[] = "\nhost: ";
	AUTO_BUF struct buf version = { 0 };
	struct call cargo = { .output = &version };
	WORDS_APPEND(arena, &cargo.argv, "cargo", "-vV");
	TRY(call_run(&cargo));
	const char *line = strstr(buf_text(&version), label);
	if (!line)
		return error_new("`cargo -vV` does not name the host");
	line += strlen(label);
	*out = arena_strndup(arena, line, strcspn(line, "\n"));
	return NULL;
}

struct error *runner_install(struct arena *arena, const struct cargo_request *request, struct runner *runner,
			     struct call *cargo)
{
	const char *triple = request->triple ?: getenv("CARGO_BUILD_TARGET");
	if (!triple)
		TRY(find_host(arena, &triple));
	runner->report = tmpfile();
	if (!runner->report || fcntl(fileno(runner->report), F_SETFD, 0) != 0)
		return error_errno(errno, "cannot make a temporary file");

	/* Cargo splits a runner at blanks. env(1) puts a variable's value in one word, whatever it holds. */
	bool is_plain = !strpbrk(request->runner, " \t\n'");
	const char *command = is_plain ? request->runner : "/usr/bin/env -S${" RUNNER_VARIABLE "}";
	/* The variable outranks any runner of the user's. The setting serves a target named by build.target. */
	WORDS_APPEND(arena, &runner->variables, arena_printf(arena, REPORT_VARIABLE "=%d", fileno(runner->report)),
		     arena_printf(arena, RUNNER_VARIABLE "=%s", request->runner),
		     arena_printf(arena, "%s=%s", cargo_variable(arena, "target", triple, "runner"), command));
	words_append(arena, &cargo->variables, runner->variables.items, runner->variables.count);
	WORDS_APPEND(arena, &cargo->argv, "--config", arena_printf(arena, "target.'cfg(all())'.runner='%s'", command));
	return NULL;
}

static bool is_for_runner(const struct runner *runner, const char *variable)
{
	VEC_FOR (own, &runner->variables) {
		if (text_equal(*own, variable))
			return true;
	}
	return false;
}

struct error *runner_collect(struct arena *arena, const struct runner *runner, struct cargo_program *out)
{
	AUTO_BUF struct buf report = { 0 };
	lseek(fileno(runner->report), 0, SEEK_SET);
	TRY(fd_read_all(fileno(runner->report), "the runner's report", REPORT_LIMIT, &report));

	*out = (struct cargo_program){ 0 };
	struct reader reader = reader_of(report.data, report.size);
	for (const char *field; read_string(&reader, &field) && *field;) {
		const char *text = arena_strdup(arena, field + 1);
		if (*field == 'F' && out->folder)
			return error_hint(error_new("several packages have a target of that name"),
					  "choose one with -p");
		if (*field == 'F')
			out->folder = text;
		else if (*field == 'A')
			WORDS_APPEND(arena, &out->argv, text);
		else if (!is_for_runner(runner, text))
			WORDS_APPEND(arena, &out->environment, text);
	}
	if (!out->argv.count)
		return error_hint(
			error_new("cargo gave dowse no program to profile"),
			"if its configuration sets build.target and a runner for it, name that target with --target");
	return NULL;
}

void runner_deinit(struct runner *runner)
{
	if (runner->report)
		fclose(runner->report);
}
