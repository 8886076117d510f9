/*
 * --root: running dowse again under sudo.
 *
 * sudo strips the environment, even with -E (PATH and LD_LIBRARY_PATH go), yet the command must get the one that it
 * would have had. Arguments would show its secrets to `ps` and to sudo's log, and sudo closes descriptors. So it stays
 * in a private file of the first dowse, which root can open. So do its limits, which sudo resets. Portable.
 */
#include "command/cli/root.h"

#include <string.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"
#include "command/cli/console.h"
#include "command/cli/sudo.h"
#include "system/process/child.h"
#include "system/process/launch.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it. */

#define FIELD(name) offsetof(struct root_options, name)

const struct option_spec root_specs[] = {
	{ "root", 0, option_optional_text, FIELD(sudo_flags), "[SUDO_FLAGS]",
	  "Record as root, by way of sudo. The command still runs as you" },
	{ "as-root", 0, option_flag, FIELD(as_root), NULL, "The same, but run the command as root too" },
	{ "environment", 0, option_text, FIELD(environment), "FILE", NULL },
	{ 0 },
};

static struct error *restore_environment(const char *path)
{
	static const char *const kept[] = { "SUDO_UID", "SUDO_GID", "SUDO_USER" };
	AUTO_BUF struct buf saved = { 0 };
	TRY(file_read_all(path, 1 << 26, &saved));
	struct rlimit limits[RLIM_NLIMITS];
	if (saved.size < sizeof(limits))
		return error_new("%s is not a saved environment", path);
	memcpy(limits, saved.data, sizeof(limits));
	for (int i = 0; i < RLIM_NLIMITS; i++)
		setrlimit(i, &limits[i]);
	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		const char *value = getenv(kept[i]);
		if (value)
			buf_printf(&saved, "%s=%s%c", kept[i], value, '\0');
	}
	sudo_clear_environment();
	for (size_t at = sizeof(limits); at < saved.size;) {
		char *value = saved.data + at;
		at += strlen(value) + 1;
		const char *name = strsep(&value, "=");
		if (value)
			setenv(name, value, true);
	}
	return NULL;
}

static struct error *rerun(const char *sudo_flags, const char *subcommand, char *const *arguments, int *wait_status)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(sudo_file_close) struct sudo_file environment = { .fd = -1 };
	const char *self;
	TRY(error_wrap(sudo_find_self(&arena, &self), "--root cannot find dowse's own file"));
	TRY(sudo_file_open(&environment));
	struct rlimit limits[RLIM_NLIMITS];
	for (int i = 0; i < RLIM_NLIMITS; i++)
		getrlimit(i, &limits[i]);
	TRY(fd_write_all(environment.fd, "the environment", limits, sizeof(limits)));
	for (char **variable = environ; *variable; variable++)
		TRY(fd_write_all(environment.fd, "the environment", *variable, strlen(*variable) + 1));

	char **sudo_words;
	TRY(launch_split_words(&arena, arena_printf(&arena, "sudo %s --", sudo_flags), &sudo_words));
	struct string_list words = { 0 };
	while (*sudo_words)
		ARENA_PUSH(&arena, &words, *sudo_words++);
	ARENA_PUSH(&arena, &words, self);
	if (subcommand)
		ARENA_PUSH(&arena, &words, subcommand);
	ARENA_PUSH(&arena, &words, arena_printf(&arena, "--environment=%s", environment.path));
	while (*arguments)
		ARENA_PUSH(&arena, &words, *arguments++);
	ARENA_PUSH(&arena, &words, NULL);

	AUTO_FREE char *sudo = NULL;
	TRY(error_wrap(launch_find_program(words.items[0], &sudo), "--root"));
	int code = child_run_in_foreground(&(struct child_options){ .argv = words.items, .path = sudo }, wait_status);
	return code ? error_errno(code, "--root: failed to execute %s", sudo) : NULL;
}

struct error *root_acquire(const struct root_options *options, const char *subcommand, char *const *arguments,
			   bool *is_done, int *status)
{
	*is_done = !options->environment && (options->sudo_flags || options->as_root) && geteuid() != 0;
	if (!*is_done)
		return options->environment ? restore_environment(options->environment) : NULL;
	int wait_status = 0;
	TRY(rerun(options->sudo_flags ?: "", subcommand, arguments, &wait_status));
	*status = exit_status_of(wait_status);
	return NULL;
}
