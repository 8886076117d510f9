/* From the text of a command to its words and its program. Portable. */
#include "system/process/launch.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"

static const char blanks[] = " \t\r\n";

/* Moves `*cursor` from an opening quote to the closing one. */
static struct error *read_quoted(const char **cursor, struct buf *word)
{
	char quote = **cursor;
	const char *at = *cursor + 1;
	for (; *at != quote; at++) {
		if (*at == '\0')
			return error_usage("the command has a %c that is never closed", quote);
		if (quote == '"' && at[0] == '\\' && at[1] != '\0' && strchr("\"\\$`", at[1]))
			at++;
		buf_putc(word, *at);
	}
	*cursor = at;
	return NULL;
}

struct error *launch_split_words(struct arena *arena, const char *command, char ***out)
{
	VEC(char *) words = { 0 };
	for (const char *at = command + strspn(command, blanks); *at; at += strspn(at, blanks)) {
		AUTO_BUF struct buf word = { 0 };
		for (; *at && !strchr(blanks, *at); at++) {
			if (*at == '\'' || *at == '"') {
				TRY(read_quoted(&at, &word));
				continue;
			}
			if (at[0] == '\\' && at[1] != '\0')
				at++;
			buf_putc(&word, *at);
		}
		ARENA_PUSH(arena, &words, arena_strdup(arena, buf_text(&word)));
	}
	if (words.count == 0)
		return error_usage("the command is empty");
	ARENA_PUSH(arena, &words, NULL);
	*out = words.items;
	return NULL;
}

/* 0, or the errno that says why not. */
static int can_run(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

static struct error *refusal(const char *path, int code)
{
	struct error *error = error_errno(code, "failed to execute %s", path);
	struct stat status;
	if (code == EACCES && stat(path, &status) == 0 && S_ISREG(status.st_mode) && !(status.st_mode & S_IXUSR))
		return error_hint(error, "It is not marked executable: chmod +x %s", path);
	return error;
}

struct error *launch_find_program(const char *name, char **out)
{
	if (strchr(name, '/') || name[0] == '\0') {
		int code = can_run(name);
		if (code)
			return refusal(name, code);
		*out = xstrdup(name);
		return NULL;
	}

	const char *search = getenv("PATH");
	AUTO_FREE char *folders = xstrdup(search ? search : "/usr/local/bin:/usr/bin:/bin");
	AUTO_FREE char *forbidden = NULL;
	for (char *rest = folders; rest;) {
		const char *folder = strsep(&rest, ":");
		AUTO_FREE char *path = xasprintf("%s/%s", folder[0] ? folder : ".", name);
		int code = can_run(path);
		if (code == 0) {
			*out = TAKE(path);
			return NULL;
		}
		if (code == EACCES && !forbidden && access(path, F_OK) == 0)
			forbidden = TAKE(path);
	}
	if (forbidden)
		return refusal(forbidden, EACCES);
	struct error *error = refusal(name, ENOENT);
	return can_run(name) == 0 ? error_hint(error, "It is not in PATH. Did you mean ./%s?", name) : error;
}
