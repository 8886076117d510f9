#include "binary/object/untrusted.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"

/* O_PATH runs none of a device's or a FIFO's code, so the file can be looked at before it is really opened. */
static int locate(int root, const char *path, enum link_policy links)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_NO_MAGICLINKS | (root >= 0 ? RESOLVE_IN_ROOT : 0) |
			   (links == LINKS_REFUSED ? RESOLVE_NO_SYMLINKS : 0),
	};
	int fd = syscall(SYS_openat2, root >= 0 ? root : AT_FDCWD, path, &how, sizeof(how));
	/* Some sandboxes lack openat2(). In our own root, open() can do nearly the same. */
	if (fd < 0 && (errno == ENOSYS || errno == EPERM) && root < 0)
		fd = open(path, O_PATH | O_CLOEXEC | (links == LINKS_REFUSED ? O_NOFOLLOW : 0));
	return fd;
}

struct error *untrusted_open(int root, const char *path, enum link_policy links, int *out)
{
	AUTO_CLOSE int place = locate(root, path, links);
	struct stat status;
	if (place < 0 || fstat(place, &status) < 0)
		return error_errno(errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_new("%s is not a regular file", path);

	char link[sizeof("/proc/self/fd/2147483647")];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", place);
	/* O_NONBLOCK, or a lease on the file could hold us up. */
	*out = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return *out < 0 ? error_errno(errno, "cannot open %s", path) : NULL;
}

bool is_our_root(int root)
{
	struct statx theirs;
	struct statx ours;
	unsigned wanted = STATX_INO | STATX_MNT_ID;
	return statx(root, "", AT_EMPTY_PATH, wanted, &theirs) == 0 && statx(AT_FDCWD, "/", 0, wanted, &ours) == 0 &&
	       theirs.stx_ino == ours.stx_ino && theirs.stx_mnt_id == ours.stx_mnt_id;
}
