#include "stack/overlay.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/text.h"
#include "binary/object/untrusted.h"
#include "stack/mapped_inode.h"

enum { MOUNTINFO_MAX = 64 << 20 };

bool is_on_overlay(int fd)
{
	struct statfs system;
	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* The kernel writes a space as \040. */
static char *unescape(char *text)
{
	char *out = text;
	for (const char *at = text; *at; at++) {
		bool is_octal = *at == '\\' && strspn(at + 1, "01234567") >= 3;
		*out++ = is_octal ? (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0')) : *at;
		at += is_octal ? 3 : 0;
	}
	*out = '\0';
	return text;
}

/* Whoever mounted it chose these paths, so a file counts only once it proves to be the mapped one. */
static int open_in_layers(char *options, const char *path, const struct mapped_file *mapped)
{
	for (char *option; (option = strsep(&options, ","));) {
		if (!text_starts_with(strsep(&option, "="), "lowerdir"))
			continue;
		for (char *layer; (layer = strsep(&option, ":"));) {
			AUTO_FREE char *candidate = xasprintf("%s/%s", unescape(layer), path);
			AUTO_CLOSE int fd = -1;
			error_free(untrusted_open(-1, candidate, LINKS_INSIDE_ROOT, &fd));
			if (fd >= 0 && is_mapped_inode(fd, mapped))
				return take_fd(&fd);
		}
	}
	return -1;
}

int overlay_open_lower(int fd, const char *path, const struct mapped_file *mapped)
{
	struct statx status;
	if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) != 0)
		return -1;
	AUTO_FREE char *list = xasprintf("/proc/%d/mountinfo", mapped->pid);
	AUTO_BUF struct buf mounts = { 0 };
	error_free(file_read_all(list, MOUNTINFO_MAX, &mounts));
	/* id parent device root mount-point ... options */
	for (char *rest = mounts.data, *line; (line = strsep(&rest, "\n"));) {
		char *fields[5] = { 0 };
		for (size_t i = 0; i < ARRAY_LEN(fields); i++)
			fields[i] = strsep(&line, " ");
		char *options = line ? strrchr(line, ' ') : NULL;
		if (!options || strtoull(fields[0], NULL, 10) != status.stx_mnt_id ||
		    !text_starts_with(path, unescape(fields[4])))
			continue;
		const char *below = path + strlen(fields[4]);
		AUTO_FREE char *inside = xasprintf("%s%s%s", unescape(fields[3]), *below ? "/" : "", below);
		return open_in_layers(options + 1, inside, mapped);
	}
	return -1;
}
