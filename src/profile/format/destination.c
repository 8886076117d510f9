/*
 * The output goes to a new file beside the old one, and is renamed over it only when whole, so a full disk or a crash
 * costs nothing. dowse is often root while a less trusted program runs in the same folder. So the folder is opened
 * before that program starts and all later steps go through its descriptor, and a link or FIFO is used only if its
 * owner gains nothing by it.
 */
#include "profile/format/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "system/process/invoker.h"

enum { MOST_LINKS = 40, TEMPORARY_TRIES = 100 };

/* A folder may be writable and not readable. */
#ifdef O_PATH
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)
#else
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#endif

struct destination {
	char *path; /* As given, for messages. */
	int folder; /* -1 for a descriptor that was inherited. */
	char *name; /* In the folder, after following links. */
	bool exists;
	struct stat old; /* If it exists. */
	char *temporary;
	int fd;
	int stream_flags; /* O_TRUNC or O_APPEND, for a file that is written in place. */
};

static struct error *failure(const struct destination *destination, int code)
{
	return error_errno(code, "cannot write %s", destination->path);
}

/* The descriptor that a path such as /dev/stdout stands for, or -1. Opening it afresh would lose `>>`. */
static int inherited_fd(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	if (text_equal(path, "-") || text_equal(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (text_equal(path, "/dev/stderr"))
		return STDERR_FILENO;
	for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
		if (!text_starts_with(path, folders[i]))
			continue;
		const char *digits = path + strlen(folders[i]);
		char *end;
		long fd = strtol(digits, &end, 10);
		if (end != digits && !*end && fd >= 0 && fd <= INT_MAX)
			return fd;
	}
	return -1;
}

static struct error *use_descriptor(struct destination *destination, int fd)
{
	destination->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (destination->fd < 0)
		return failure(destination, errno);
	return (fcntl(destination->fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? failure(destination, EBADF) : NULL;
}

/* Moves to `path`, which is relative to the present folder, and looks at what is there. */
static struct error *move_to(struct destination *destination, const char *path)
{
	const char *name = path_basename(path);
	if (!*name)
		return failure(destination, *path ? EISDIR : ENOENT);
	AUTO_FREE char *folder_path = name == path ? xstrdup(".") : xstrndup(path, name - path);
	AUTO_CLOSE int from = take_fd(&destination->folder);
	destination->folder = openat(from < 0 ? AT_FDCWD : from, folder_path, FOLDER_FLAGS);
	if (destination->folder < 0)
		return failure(destination, errno);
	free(destination->name);
	destination->name = xstrdup(name);
	destination->exists = fstatat(destination->folder, name, &destination->old, AT_SYMLINK_NOFOLLOW) == 0;
	return destination->exists || errno == ENOENT ? NULL : failure(destination, errno);
}

static bool is_ours(uid_t owner)
{
	return owner == 0 || owner == geteuid();
}

/* Whether `owner` could have replaced the present file without our help. */
static bool owns_place(const struct destination *destination, uid_t owner)
{
	struct stat folder;
	return fstat(destination->folder, &folder) == 0 && folder.st_uid == owner;
}

static struct error *follow_link(struct destination *destination)
{
	char target[PATH_MAX];
	uid_t owner = destination->old.st_uid;
	ssize_t length = readlinkat(destination->folder, destination->name, target, sizeof(target) - 1);
	if (length < 0)
		return failure(destination, errno);
	target[length] = '\0';
	if (is_ours(owner) && inherited_fd(target) >= 0 && target[0] == '/') {
		close(take_fd(&destination->folder));
		destination->exists = false;
		return use_descriptor(destination, inherited_fd(target));
	}
	TRY(move_to(destination, target));
	if (is_ours(owner) || owns_place(destination, owner))
		return NULL;
	return error_hint(error_new("will not write %s: it is a link, made by user %u, into another user's folder",
				    destination->path, (unsigned)owner),
			  "Name the file itself, or remove the link.");
}

static bool needs_new_file(const struct destination *destination)
{
	return destination_is_file(destination) && !(destination->exists && destination->stream_flags);
}

static struct error *check_access(const struct destination *destination)
{
	const struct stat *old = &destination->old;
	struct invoker invoker;
	if (destination->exists && S_ISDIR(old->st_mode))
		return failure(destination, EISDIR);
	if (destination->exists && S_ISFIFO(old->st_mode) && !is_ours(old->st_uid) &&
	    !(invoker_find(&invoker) && invoker.uid == old->st_uid))
		return error_new("will not write %s: it is a FIFO that user %u made", destination->path,
				 (unsigned)old->st_uid);
	if (destination->exists && faccessat(destination->folder, destination->name, W_OK, AT_EACCESS) != 0)
		return failure(destination, errno);
	if (needs_new_file(destination) && faccessat(destination->folder, ".", W_OK | X_OK, AT_EACCESS) != 0)
		return error_errno(errno, "cannot write %s: cannot make files in its folder", destination->path);
	return NULL;
}

static struct error *resolve(struct destination *destination, const char *path)
{
	if (inherited_fd(path) >= 0)
		return use_descriptor(destination, inherited_fd(path));
	TRY(move_to(destination, path));
	for (int links = 0; destination->exists && S_ISLNK(destination->old.st_mode); links++)
		TRY(links < MOST_LINKS ? follow_link(destination) : failure(destination, ELOOP));
	return check_access(destination);
}

static struct error *destination_new(const char *path, int stream_flags, struct destination **out)
{
	struct destination *destination = NEW(struct destination);
	destination->path = xstrdup(text_equal(path, "-") ? "stdout" : path);
	destination->folder = destination->fd = -1;
	destination->stream_flags = stream_flags;
	struct error *error = resolve(destination, path);
	if (error)
		destination_close(destination);
	else
		*out = destination;
	return error;
}

struct error *destination_open(const char *path, struct destination **out)
{
	return destination_new(path, 0, out);
}

void destination_close(struct destination *destination)
{
	if (!destination)
		return;
	if (destination->temporary)
		unlinkat(destination->folder, destination->temporary, 0);
	close_at_scope_end(&destination->fd);
	close_at_scope_end(&destination->folder);
	free(destination->temporary);
	free(destination->name);
	free(destination->path);
	free(destination);
}

bool destination_is_file(const struct destination *destination)
{
	return destination->folder >= 0 && (!destination->exists || S_ISREG(destination->old.st_mode));
}

bool destination_is_terminal(const struct destination *destination)
{
	return destination->fd >= 0 && isatty(destination->fd);
}

/* Of the file, or if there is none yet, of its folder. */
static struct stat identity_of(const struct destination *destination)
{
	struct stat status = destination->old;
	if (!destination->exists &&
	    fstat(destination->folder >= 0 ? destination->folder : destination->fd, &status) != 0)
		return (struct stat){ 0 };
	return status;
}

bool destination_is_same(const struct destination *a, const struct destination *b)
{
	struct stat first = identity_of(a);
	struct stat second = identity_of(b);
	if (first.st_dev != second.st_dev || first.st_ino != second.st_ino)
		return false;
	return !S_ISDIR(first.st_mode) || (a->name && b->name && text_equal(a->name, b->name));
}

static struct error *open_in_place(struct destination *destination)
{
	struct stat now;
	destination->fd = openat(destination->folder, destination->name,
				 O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC | (destination->stream_flags & O_APPEND));
	if (destination->fd < 0 || fstat(destination->fd, &now) != 0)
		return failure(destination, errno);
	if (now.st_dev != destination->old.st_dev || now.st_ino != destination->old.st_ino)
		return error_new("will not write %s: something else has taken its place", destination->path);
	if (S_ISREG(now.st_mode) && destination->stream_flags & O_TRUNC && ftruncate(destination->fd, 0) != 0)
		return failure(destination, errno);
	return NULL;
}

/* Some file systems have no owners or modes, and the output is worth having all the same. */
static void set_owner_and_mode(const struct destination *destination)
{
	struct invoker owner = { destination->old.st_uid, destination->old.st_gid };
	if (destination->exists)
		fchmod(destination->fd, destination->old.st_mode & ACCESSPERMS);
	struct invoker invoker;
	bool under_sudo = invoker_find(&invoker);
	if (under_sudo)
		owner = invoker;
	if (under_sudo || destination->exists) {
		UNUSED int status = fchown(destination->fd, owner.uid, owner.gid);
	}
}

static struct error *open_temporary(struct destination *destination)
{
	for (int tries = 0; tries < TEMPORARY_TRIES; tries++) {
		AUTO_FREE char *name = xasprintf(".dowse-%ld-%llx", (long)getpid(), (unsigned long long)monotonic_ns());
		destination->fd = openat(
			destination->folder, name,
			O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | (destination->stream_flags & O_APPEND), DEFFILEMODE);
		if (destination->fd >= 0) {
			destination->temporary = TAKE(name);
			set_owner_and_mode(destination);
			return NULL;
		}
		if (errno != EEXIST)
			return failure(destination, errno);
	}
	return failure(destination, EEXIST);
}

struct error *destination_begin(struct destination *destination, int *fd)
{
	if (destination->fd < 0)
		TRY(needs_new_file(destination) ? open_temporary(destination) : open_in_place(destination));
	*fd = destination->fd;
	return NULL;
}

struct error *destination_commit(struct destination *destination)
{
	if (!destination->temporary)
		return NULL;
	/* NFS reports a full disk only on close. */
	if (close(take_fd(&destination->fd)) != 0 ||
	    renameat(destination->folder, destination->temporary, destination->folder, destination->name) != 0)
		return failure(destination, errno);
	free(TAKE(destination->temporary));
	return NULL;
}

static struct error *begin_stream(struct destination *destination, int *out)
{
	int fd;
	TRY(destination_begin(destination, &fd));
	if (destination->exists && destination_is_file(destination) && destination->stream_flags & O_TRUNC)
		set_owner_and_mode(destination);
	AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return failure(destination, errno);
	TRY(destination_commit(destination));
	*out = take_fd(&copy);
	return NULL;
}

struct error *destination_open_stream(const char *path, enum stream_mode mode, int *out)
{
	struct destination *destination;
	TRY(destination_new(path, mode == STREAM_APPEND ? O_APPEND : O_TRUNC, &destination));
	struct error *error = begin_stream(destination, out);
	destination_close(destination);
	return error;
}
