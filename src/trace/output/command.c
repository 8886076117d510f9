/*
 * system() runs as root, and its arguments often come from a traced process: a file name, or a process's name. Quoting
 * them would be safe only if dowse parsed the command exactly as the shell does. So such text goes in the environment,
 * and the command gets a reference to it, whose value the shell never parses.
 */
#include "trace/output/command.h"

#include <string.h>

#include "system/process/child.h"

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

struct error *command_run(const struct command *command, int output_fd)
{
	AUTO_VEC struct string_list environment = { 0 };
	for (char **variable = environ; *variable; variable++)
		VEC_PUSH(&environment, *variable);
	VEC_FOR (variable, &command->variables)
		VEC_PUSH(&environment, *variable);
	VEC_PUSH(&environment, NULL);

	const char *const argv[] = { "sh", "-c", buf_text(&command->text), NULL };
	struct child_options options = {
		.argv = argv, .path = "/bin/sh", .environment = environment.items, .output = &output_fd
	};
	struct child shell;
	int code = child_start(&options, &shell);
	if (code)
		return error_errno(code, "couldn't run \"%s\"", buf_text(&command->text));
	child_wait(&shell);
	return NULL;
}
