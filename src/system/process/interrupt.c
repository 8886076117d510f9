#include "system/process/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"

static const int signals[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };

struct interrupts {
	int pipe[2];
	struct sigaction before[ARRAY_LEN(signals)];
};

/* A handler takes no argument. Blocking the signals instead would have to be done in every thread. */
static volatile sig_atomic_t write_end;
static atomic_bool allows_force;
static _Atomic uint64_t first_signal_ns;

static void on_signal(int number, siginfo_t *info, UNUSED void *context)
{
	int saved = errno;
	/* timeout(1) and sudo deliver one request twice, so counting signals would not do. */
	uint64_t now = monotonic_ns(), first = 0;
	if (!atomic_compare_exchange_strong(&first_signal_ns, &first, now) && allows_force &&
	    now > first + NS_PER_SECOND) {
		signal(number, SIG_DFL);
		raise(number);
	}
	const struct interrupt interrupt = { .time = now,
					     .signal = number,
					     .has_reached_group = number != SIGHUP && info->si_code > 0 };
	(void)!write(write_end, &interrupt, sizeof(interrupt));
	errno = saved;
}

struct error *interrupts_catch(struct interrupts **out)
{
	AUTO_FREE struct interrupts *interrupts = NEW(struct interrupts);
	if (pipe(interrupts->pipe))
		return error_errno(errno, "failed to catch signals");
	for (size_t i = 0; i < ARRAY_LEN(interrupts->pipe); i++) {
		fcntl(interrupts->pipe[i], F_SETFD, FD_CLOEXEC);
		fcntl(interrupts->pipe[i], F_SETFL, O_NONBLOCK);
	}
	write_end = interrupts->pipe[1];
	interrupts_set_force(false);
	const struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO };
	for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
		sigaction(signals[i], NULL, &interrupts->before[i]);
		if (signals[i] != SIGHUP || interrupts->before[i].sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	}
	*out = TAKE(interrupts);
	return NULL;
}

bool interrupts_take(struct interrupts *interrupts, struct interrupt *out)
{
	return read(interrupts->pipe[0], out, sizeof(*out)) == sizeof(*out);
}

void interrupts_set_force(bool is_allowed)
{
	first_signal_ns = 0;
	allows_force = is_allowed;
}

int interrupts_fd(const struct interrupts *interrupts)
{
	return interrupts->pipe[0];
}

void interrupts_release(struct interrupts *interrupts)
{
	if (!interrupts)
		return;
	for (size_t i = 0; i < ARRAY_LEN(signals); i++)
		sigaction(signals[i], &interrupts->before[i], NULL);
	close(interrupts->pipe[0]);
	close(interrupts->pipe[1]);
	free(interrupts);
}
