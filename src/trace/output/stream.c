#include "trace/output/stream.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

static void use(struct stream *stream, int fd, char *path)
{
	if (stream->path)
		close(stream->fd);
	free(stream->path);
	stream->path = path;
	stream->fd = fd;
	stream->is_terminal = isatty(fd);
}

void stream_init(struct stream *stream, int fd, const char *name)
{
	*stream = (struct stream){ .home_fd = fd, .home_name = name };
	use(stream, fd, NULL);
}

void stream_deinit(struct stream *stream)
{
	use(stream, stream->home_fd, NULL);
	buf_deinit(&stream->text);
	error_free(stream->failure);
}

void stream_flush(struct stream *stream)
{
	if (!stream->failure)
		stream->failure = fd_write_all(stream->fd, stream->path ? stream->path : stream->home_name,
					       stream->text.data, stream->text.size);
	buf_resize(&stream->text, 0);
}

struct error *stream_check(struct stream *stream)
{
	return TAKE(stream->failure);
}

struct error *stream_redirect(struct stream *stream, const char *path)
{
	stream_flush(stream);
	if (!*path) {
		use(stream, stream->home_fd, NULL);
		return NULL;
	}
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
	if (fd < 0)
		return error_errno(errno, "couldn't freopen() \"%s\"", path);
	use(stream, fd, xstrdup(path));
	return NULL;
}

void stream_truncate(struct stream *stream)
{
	stream_flush(stream);
	/* A pipe or a terminal cannot be truncated, and DTrace says nothing of it. */
	if (ftruncate(stream->fd, 0) == 0)
		lseek(stream->fd, 0, SEEK_SET);
}
