/* --root on macOS and FreeBSD. */
#ifndef __linux__

#include "command/cli/sudo.h"

#include <errno.h>

#include "command/doctor/running.h"

extern char **environ;

/* mkstemp() gives the file to its owner alone. */
struct error *sudo_file_open(struct sudo_file *out)
{
	const char *folder = getenv("TMPDIR");
	AUTO_FREE char *path = xasprintf("%s/dowse-XXXXXX", folder && *folder ? folder : "/tmp");
	out->fd = mkstemp(path);
	if (out->fd < 0)
		return error_errno(errno, "cannot save the environment in %s", path);
	out->path = TAKE(path);
	return NULL;
}

void sudo_file_close(struct sudo_file *file)
{
	if (file->path)
		unlink(file->path);
	close_at_scope_end(&file->fd);
	free(file->path);
}

struct error *sudo_find_self(struct arena *arena, const char **out)
{
	struct running self;
	TRY(running_describe(arena, getpid(), &self));
	*out = self.path;
	return self.path ? NULL : error_new("the system does not say");
}

void sudo_clear_environment(void)
{
	environ[0] = NULL;
}

#endif
