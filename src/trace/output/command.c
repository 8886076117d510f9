/*
 * system() runs as root, and its arguments often come from a traced process: a file name, or a process's name. Quoting
 * them would be safe only if dowse parsed the command exactly as the shell does. So such text goes in the environment,
 * and the command gets a reference to it, whose value the shell never parses.
 */
#include "trace/output/command.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:@%+,-";

void command_deinit(struct command *command)
{
	VEC_FOR (variable, &command->variables)
		free(*variable);
	vec_deinit(&command->variables);
	buf_deinit(&command->text);
}

/* The quotation mark that is open at the end of the text, or 0. A wrong answer could split a word, and no worse. */
static char open_quote(const char *text)
{
	char quote = 0;
	for (; *text; text++) {
		if (*text == '\\' && quote != '\'' && text[1])
			text++;
		else if (*text == quote)
			quote = 0;
		else if (!quote && (*text == '\'' || *text == '"'))
			quote = *text;
	}
	return quote;
}

void command_protect(struct command *command, size_t start)
{
	const char *added = buf_text(&command->text) + start;
	if (!added[strspn(added, harmless)])
		return;
	size_t number = command->variables.count + 1;
	VEC_PUSH(&command->variables, xasprintf("DOWSE_TEXT_%zu=%s", number, added));
	buf_resize(&command->text, start);

	char quote = open_quote(buf_text(&command->text));
	const char *before = quote == '"' ? "" : quote ? "'\"" : "\"";
	const char *after = quote == '"' ? "" : quote ? "\"'" : "\"";
	buf_printf(&command->text, "%s${DOWSE_TEXT_%zu}%s", before, number, after);
}

/* Not system(3): its child would inherit the signals that tracing blocks. */
struct error *command_run(const struct command *command, int output_fd)
{
	AUTO_VEC VEC(char *) environment = { 0 };
	for (char **variable = environ; *variable; variable++)
		VEC_PUSH(&environment, *variable);
	VEC_FOR (variable, &command->variables)
		VEC_PUSH(&environment, *variable);
	VEC_PUSH(&environment, NULL);

	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);

	pid_t child;
	char *const argv[] = { "sh", "-c", (char *)buf_text(&command->text), NULL };
	int code = posix_spawn(&child, "/bin/sh", &actions, &attributes, argv, environment.items);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (code)
		return error_errno(code, "couldn't run \"%s\"", buf_text(&command->text));
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	return NULL;
}
