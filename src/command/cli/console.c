#include "command/cli/console.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"

/* A progress line that wrapped could not be erased. */
static void fit_to_terminal(struct buf *line, size_t start)
{
	struct winsize window;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col && line->size - start >= window.ws_col)
		buf_resize(line, start + window.ws_col - 1);
}

static void show(struct notices *notices, enum notice_kind kind, const char *message)
{
	struct console *console = CONTAINER_OF(notices, struct console, notices);
	bool progress = kind == NOTICE_PROGRESS;
	if ((kind == NOTICE_INFO && console->quiet) || (kind == NOTICE_DETAIL && !console->verbose) ||
	    (progress && !console->is_terminal))
		return;

	AUTO_BUF struct buf line = { 0 };
	if (console->showing_progress)
		buf_puts(&line, "\r\033[K");
	console->showing_progress = progress && *message;
	if (*message) {
		size_t start = line.size;
		buf_printf(&line, "%s: ", console->name);
		text_add_printable_lines(&line, message, strlen(message));
		if (progress)
			fit_to_terminal(&line, start);
		else
			buf_putc(&line, '\n');
	}
	/* There is nowhere left to report a failure of stderr. */
	error_free(fd_write_all(STDERR_FILENO, "stderr", line.data, line.size));
}

void console_init(struct console *console, const char *name)
{
	*console = (struct console){ .notices.show = show, .name = name, .is_terminal = isatty(STDERR_FILENO) };
}

int console_fail(struct console *console, struct error *error)
{
	if (!error)
		return EXIT_SUCCESS;
	int status = error->usage ? EXIT_USAGE : EXIT_FAILURE;
	notice_error(&console->notices, error);
	return status;
}

int exit_status_of(int wait_status)
{
	enum { SIGNAL_STATUS_BASE = 128 };
	return WIFSIGNALED(wait_status) ? SIGNAL_STATUS_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
