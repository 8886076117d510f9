#include "command/cli/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/file.h"

static struct error *write_pending(struct saver *saver)
{
	if (saver->fd < 0) {
		int fd;
		TRY(destination_begin(saver->destination, &fd));
		saver->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (saver->fd < 0)
			return error_errno(errno, "cannot write %s", saver->name);
	}
	TRY(fd_write_all(saver->fd, saver->name, saver->unwritten.data, saver->unwritten.size));
	buf_resize(&saver->unwritten, 0);
	TRY(destination_commit(saver->destination));
	saver->has_chunk = true;
	return NULL;
}

static void take(struct recording_sink *sink, const struct recording *recording)
{
	struct saver *saver = CONTAINER_OF(sink, struct saver, sink);
	if (saver->failure)
		return;
	recording_write_chunk(&saver->writer, recording, &saver->unwritten);
	if (!saver->has_chunk && !recording->events.count)
		return;
	/* Passing `ulimit -f` is then an error like a full disk. */
	void (*old_action)(int) = signal(SIGXFSZ, SIG_IGN);
	saver->failure = write_pending(saver);
	signal(SIGXFSZ, old_action);
	if (saver->failure && saver->failure->code != EPIPE && !recording->is_over)
		notice(saver->notices, NOTICE_WARNING, "%s; the rest will not be saved", saver->failure->message);
}

void saver_init(struct saver *saver, struct destination *destination, const char *name, struct notices *notices)
{
	*saver = (struct saver){
		.sink.take = take, .destination = destination, .name = name, .notices = notices, .fd = -1
	};
}

void saver_deinit(struct saver *saver)
{
	recording_writer_deinit(&saver->writer);
	buf_deinit(&saver->unwritten);
	close_at_scope_end(&saver->fd);
	error_free(saver->failure);
}

struct error *saver_finish(struct saver *saver)
{
	/* NFS reports a full disk only on close. */
	if (!saver->failure && saver->fd >= 0 && close(take_fd(&saver->fd)) != 0)
		saver->failure = error_errno(errno, "cannot write %s", saver->name);
	if (!saver->failure && !saver->has_chunk)
		return error_new("there are no stacks to save in %s", saver->name);
	if (!saver->has_chunk)
		return TAKE(saver->failure);
	return error_hint(TAKE(saver->failure), "%s opens up to its last whole chunk.", saver->name);
}
