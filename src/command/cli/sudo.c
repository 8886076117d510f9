#include "command/cli/sudo.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

#include "system/process/launch.h"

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

/* The terminal's signals reach sudo by themselves. Others are passed on. */
static struct error *wait_for_sudo(struct target *sudo, int *wait_status)
{
	sigset_t set;
	sigemptyset(&set);
	const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
		sigaddset(&set, numbers[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	AUTO_CLOSE int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	TRY(target_release(sudo));

	struct pollfd fds[] = { { .fd = signals, .events = POLLIN }, { .fd = target_fd(sudo), .events = POLLIN } };
	while (!fds[1].revents) {
		poll(fds, ARRAY_LEN(fds), -1);
		struct signalfd_siginfo info;
		if (read(signals, &info, sizeof(info)) == sizeof(info) && info.ssi_code != SI_KERNEL)
			target_signal(sudo, info.ssi_signo);
	}
	*wait_status = target_reap(sudo);
	return NULL;
}

struct error *sudo_run(char *const *argv, int *wait_status)
{
	struct target *sudo;
	struct launch_options launch = { .argv = argv, .hold = HOLD_BEFORE_EXEC };
	TRY(target_launch(&launch, &sudo));
	struct error *error = wait_for_sudo(sudo, wait_status);
	target_close(sudo);
	return error;
}

void sudo_clear_environment(void)
{
	clearenv();
}
