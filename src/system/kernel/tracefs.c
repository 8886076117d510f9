#include "system/kernel/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/alloc.h"

static int open_mounted(void)
{
	AUTO_CLOSE int root = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs status;

	return root >= 0 && fstatfs(root, &status) == 0 && status.f_type == TRACEFS_MAGIC ? take_fd(&root) : -1;
}

static struct error *open_detached(int *root)
{
	AUTO_CLOSE int context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		*root = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	return *root < 0 ? error_errno(errno, "tracefs is not mounted at /sys/kernel/tracing, and cannot be opened")
			 : NULL;
}

struct error *tracefs_open(const char *path, int *out)
{
	AUTO_CLOSE int root = open_mounted();

	if (root < 0)
		TRY(open_detached(&root));
	*out = openat(root, path, O_RDONLY | O_CLOEXEC);
	return *out < 0 ? error_errno(errno, "failed to open %s in tracefs", path) : NULL;
}
