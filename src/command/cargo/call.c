#include "command/cargo/call.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "system/process/invoker.h"

enum { OUTPUT_LIMIT = 256 << 20 };

/* sudo leaves root's HOME and PATH, and `sudo cargo` adds the whereabouts of root's toolchain. */
static void adopt_home(const struct passwd *user)
{
	static const char *const places[] = { "CARGO", "CARGO_HOME", "RUSTUP_HOME" };
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *place = getenv(places[i]);
		if (place && access(place, X_OK) != 0) {
			unsetenv(places[i]);
			unsetenv("RUSTUP_TOOLCHAIN");
		}
	}
	AUTO_FREE char *path = xasprintf("%s/.cargo/bin:%s", user->pw_dir, getenv("PATH") ?: "/usr/bin:/bin");
	setenv("PATH", path, true);
	setenv("HOME", user->pw_dir, true);
	setenv("USER", user->pw_name, true);
	setenv("LOGNAME", user->pw_name, true);
}

static bool become_invoker(void)
{
	struct invoker invoker;
	if (!invoker_find(&invoker))
		return true;
	if (!invoker_become())
		return false;
	const struct passwd *user = getpwuid(invoker.uid);
	if (user)
		adopt_home(user);
	return true;
}

/* Returns only on failure, with errno set. */
static void exec_child(const struct call *call, int output)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(call->output ? output : STDERR_FILENO, STDOUT_FILENO) < 0 ||
	    (call->hide_errors && dup2(null, STDERR_FILENO) < 0))
		return;
	VEC_FOR (variable, &call->variables)
		putenv((char *)*variable);
	if (!become_invoker() || (call->folder && chdir(call->folder) != 0))
		return;
	/* Cargo tells its subcommands which cargo it is, as in `cargo +nightly dowse`. */
	const char *program = call->argv.items[0];
	execvp(text_equal(program, "cargo") ? getenv("CARGO") ?: program : program, (char *const *)call->argv.items);
}

struct channel {
	int read_end;
	int write_end;
};

static void channel_deinit(const struct channel *channel)
{
	close_at_scope_end(&channel->read_end);
	close_at_scope_end(&channel->write_end);
}

struct error *call_run(const struct call *call)
{
	const char *name = call->argv.items[0];
	AUTO(channel_deinit) struct channel output = { -1, -1 };
	AUTO(channel_deinit) struct channel failure = { -1, -1 };
	TRY(pipe_open(&output.read_end, &output.write_end));
	TRY(pipe_open(&failure.read_end, &failure.write_end));
	pid_t pid = fork();
	if (pid < 0)
		return error_errno(errno, "cannot start %s", name);
	if (pid == 0) {
		exec_child(call, output.write_end);
		int code = errno;
		_exit(write(failure.write_end, &code, sizeof(code)) < 0 ? 126 : 127);
	}
	close(take_fd(&output.write_end));
	close(take_fd(&failure.write_end));

	int code = 0;
	struct error *error = NULL;
	if (read(failure.read_end, &code, sizeof(code)) == sizeof(code))
		error = error_errno(code, "cannot run %s", name);
	else if (call->output)
		error = fd_read_all(output.read_end, name, OUTPUT_LIMIT, call->output);
	close(take_fd(&output.read_end));
	int status = 0;
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	if (!error && status != 0)
		error = error_new("`%s %s` failed", name, call->argv.items[1]);
	return error;
}
