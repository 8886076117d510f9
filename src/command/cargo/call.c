#include "command/cargo/call.h"

#include "base/file.h"
#include "base/text.h"
#include "system/process/invoker.h"

enum { OUTPUT_LIMIT = 256 << 20 };

/* sudo leaves root's HOME and PATH, and `sudo cargo` adds the whereabouts of root's toolchain. */
static void adopt_home(const struct invoker_account *user)
{
	static const char *const places[] = { "CARGO", "CARGO_HOME", "RUSTUP_HOME" };
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *place = getenv(places[i]);
		if (place && access(place, X_OK) != 0) {
			unsetenv(places[i]);
			unsetenv("RUSTUP_TOOLCHAIN");
		}
	}
	AUTO_FREE char *path = xasprintf("%s/.cargo/bin:%s", user->home, getenv("PATH") ?: "/usr/bin:/bin");
	setenv("PATH", path, true);
	VEC_FOR (variable, &user->variables)
		putenv((char *)*variable);
}

struct plan {
	const struct call *call;
	const struct invoker_account *user;
};

static void exec_call(const struct child_options *options)
{
	const struct plan *plan = options->context;
	const struct call *call = plan->call;
	VEC_FOR (variable, &call->variables)
		putenv((char *)*variable);
	if (!invoker_become(plan->user) || (call->folder && chdir(call->folder) != 0))
		return;
	if (plan->user && plan->user->home)
		adopt_home(plan->user);
	/* Cargo tells its subcommands which cargo it is, as in `cargo +nightly dowse`. */
	const char *program = call->argv.items[0];
	execvp(text_equal(program, "cargo") ? getenv("CARGO") ?: program : program, (char *const *)call->argv.items);
}

struct error *call_run(const struct call *call)
{
	const char *name = call->argv.items[0];
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	TRY(pipe_open(&read_end, &write_end));
	AUTO(arena_deinit) struct arena arena = { 0 };
	const struct plan plan = { .call = call, .user = invoker_look_up(&arena) };
	const struct child_options options = {
		.input = CHILD_NOWHERE,
		.output = call->output ? &write_end : &(const int){ STDERR_FILENO },
		.errors = call->hide_errors ? CHILD_NOWHERE : NULL,
		.exec = exec_call,
		.context = &plan,
	};
	struct child child;
	int code = child_start(&options, &child);
	if (code)
		return error_errno(code, "cannot run %s", name);
	close(take_fd(&write_end));

	struct error *error = call->output ? fd_read_all(read_end, name, OUTPUT_LIMIT, call->output) : NULL;
	close(take_fd(&read_end));
	if (child_wait(&child) != 0 && !error)
		error = error_new("`%s %s` failed", name, call->argv.items[1]);
	return error;
}
