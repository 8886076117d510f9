#include "command/cli/sudo.h"

#include <errno.h>
#include <sys/mman.h>

/* It is in memory only. Root opens it through /proc. */
struct error *sudo_file_open(struct sudo_file *out)
{
	out->fd = memfd_create("environment", MFD_CLOEXEC);
	if (out->fd < 0)
		return error_errno(errno, "cannot save the environment");
	out->path = xasprintf("/proc/%d/fd/%d", getpid(), out->fd);
	return NULL;
}

void sudo_file_close(struct sudo_file *file)
{
	close_at_scope_end(&file->fd);
	free(file->path);
}

struct error *sudo_find_self(struct arena *arena, const char **out)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	if (!self)
		return error_errno(errno, "cannot follow /proc/self/exe");
	*out = arena_strdup(arena, self);
	return NULL;
}

void sudo_clear_environment(void)
{
	clearenv();
}
