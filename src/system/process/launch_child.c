/* Forking and exec. dowse has threads, so all that needs memory or a lock is prepared before the fork. */
#include "system/process/launch_steps.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/text.h"
#include "binary/object/elf.h"
#include "system/process/invoker.h"

enum { EXIT_NOT_RUN = 127, FILE_HEAD_SIZE = 256 };

struct exec_plan {
	struct arena arena;
	const char *path;
	struct string_list argv;
	struct string_list environment;
	const char *folder;
	const struct invoker_account *user; /* NULL to stay as we are. */
	bool ignores_children;
	int gate, parents_end;
};

/* What the child sends back when it cannot go on. */
struct exec_failure {
	enum { FAILED_TO_CHANGE_FOLDER, FAILED_TO_CHANGE_USER, FAILED_TO_EXEC } step;
	int code;
};

static size_t read_head(const char *path, char head[static FILE_HEAD_SIZE])
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? 0 : read(fd, head, FILE_HEAD_SIZE - 1);
	head[MAX(size, 0)] = '\0';
	return MAX(size, 0);
}

/* Text with no #! line is for the shell, as it is to execvp(). */
static void plan_arguments(struct exec_plan *plan, const char *path, char *const *argv)
{
	char head[FILE_HEAD_SIZE];
	size_t size = read_head(path, head);
	bool needs_shell =
		size > 0 && strlen(head) == size && !text_starts_with(head, "#!") && !text_starts_with(head, ELFMAG);
	plan->path = needs_shell ? "/bin/sh" : path;
	if (needs_shell)
		ARENA_PUSH(&plan->arena, &plan->argv, plan->path);
	ARENA_PUSH(&plan->arena, &plan->argv, needs_shell ? path : argv[0]);
	while (*argv++)
		ARENA_PUSH(&plan->arena, &plan->argv, *argv);
}

/* "NAME=VALUE" sets, and "NAME" removes. */
static void change_variable(struct exec_plan *plan, const char *change)
{
	size_t length = strcspn(change, "=");
	size_t kept = 0;
	VEC_FOR (variable, &plan->environment) {
		if (strncmp(*variable, change, length) != 0 || (*variable)[length] != '=')
			plan->environment.items[kept++] = *variable;
	}
	plan->environment.count = kept;
	if (change[length] == '=')
		ARENA_PUSH(&plan->arena, &plan->environment, change);
}

static void plan_environment(struct exec_plan *plan, const struct launch_options *options)
{
	for (char **variable = environ; variable && *variable; variable++)
		ARENA_PUSH(&plan->arena, &plan->environment, *variable);
	plan->user = options->as_invoking_user ? invoker_look_up(&plan->arena) : NULL;
	for (size_t i = 0; plan->user && i < plan->user->variables.count; i++)
		change_variable(plan, plan->user->variables.items[i]);
	if (plan->folder)
		change_variable(plan, arena_printf(&plan->arena, "PWD=%s", plan->folder));
	for (size_t i = 0; options->environment && i < options->environment->count; i++)
		change_variable(plan, options->environment->items[i]);
	ARENA_PUSH(&plan->arena, &plan->environment, NULL);
}

/* A signal that was ignored when dowse started stays so, as nohup intends. */
static void reset_signals(const struct exec_plan *plan)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 &&
		    (action.sa_handler != SIG_IGN || number == SIGPIPE || number == SIGXFSZ))
			signal(number, SIG_DFL);
	}
	if (plan->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Returns the step that failed. */
static int become_program(const struct exec_plan *plan)
{
	if (plan->folder && chdir(plan->folder) < 0)
		return FAILED_TO_CHANGE_FOLDER;
	if (!invoker_become(plan->user))
		return FAILED_TO_CHANGE_USER;
	execve(plan->path, (char *const *)plan->argv.items, (char *const *)plan->environment.items);
	return FAILED_TO_EXEC;
}

static int run_child(void *argument)
{
	const struct exec_plan *plan = argument;
	close(plan->parents_end);
	reset_signals(plan);
	char go;
	if (TEMP_FAILURE_RETRY(read(plan->gate, &go, 1)) != 1)
		return EXIT_NOT_RUN;

	struct exec_failure failure = { .step = become_program(plan) };
	failure.code = errno;
	send(plan->gate, &failure, sizeof(failure), MSG_NOSIGNAL);
	return EXIT_NOT_RUN;
}

struct error *gated_fork(const struct launch_options *options, struct gated_child *out)
{
	*out = (struct gated_child){ .gate = -1 };
	AUTO_FREE char *folder = options->folder ? realpath(options->folder, NULL) : NULL;
	if (options->folder && !folder)
		return error_errno(errno, "cannot change to %s", options->folder);
	const char *name = options->argv[0];
	AUTO_FREE char *in_folder =
		folder && *name != '/' && strchr(name, '/') ? xasprintf("%s/%s", folder, name) : NULL;
	TRY(launch_find_program(in_folder ?: name, &out->path));
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(errno, "cannot start %s", out->path);
	out->gate = ends[0];
	AUTO_CLOSE int child_end = ends[1];

	struct exec_plan plan = { .folder = folder, .gate = child_end, .parents_end = out->gate };
	plan_arguments(&plan, out->path, options->argv);
	plan_environment(&plan, options);
	/* With SIGCHLD ignored, the kernel would throw the exit status away. */
	struct sigaction on_child;
	plan.ignores_children = sigaction(SIGCHLD, NULL, &on_child) == 0 && on_child.sa_handler == SIG_IGN;
	if (plan.ignores_children)
		signal(SIGCHLD, SIG_DFL);

	int code = child_fork(run_child, &plan, &out->process);
	arena_deinit(&plan.arena);
	return code ? error_errno(code, "cannot start %s", out->path) : NULL;
}

void gated_open_gate(struct gated_child *child)
{
	send(child->gate, "", 1, MSG_NOSIGNAL);
}

/* The kernel's "no such file" and "exec format error" mislead when it is the interpreter or the machine. */
static struct error *explain_exec(const char *path, int code)
{
	char head[FILE_HEAD_SIZE];
	read_head(path, head);
	if (code == ENOENT && text_starts_with(head, "#!")) {
		char *interpreter = head + 2 + strspn(head + 2, " \t");
		interpreter[strcspn(interpreter, " \t\n")] = '\0';
		if (text_ends_with(interpreter, "\r"))
			return error_new("failed to execute %s: its #! line ends in CRLF, not in a plain newline",
					 path);
		return error_new("failed to execute %s: its interpreter %s does not exist", path, interpreter);
	}
	AUTO_ELF struct elf_file *file = NULL;
	error_free(elf_file_open(path, &file));
	if (file && code == ENOENT && file->interpreter)
		return error_new("failed to execute %s: its loader %s does not exist", path, file->interpreter);
	struct error *error = error_errno(code, "failed to execute %s", path);
	if (file && code == ENOEXEC)
		return error_hint(error, "It is %s for %s.", file->is_cut ? "a cut file" : "built",
				  elf_machine_name(file->machine));
	return error;
}

struct error *gated_exec_result(struct gated_child *child)
{
	struct exec_failure failure;
	if (TEMP_FAILURE_RETRY(read(child->gate, &failure, sizeof(failure))) != sizeof(failure))
		return NULL;
	if (failure.step == FAILED_TO_CHANGE_FOLDER)
		return error_errno(failure.code, "cannot change to the folder in which %s is to start", child->path);
	if (failure.step == FAILED_TO_CHANGE_USER)
		return error_errno(failure.code, "cannot run %s as the user who called sudo", child->path);
	return explain_exec(child->path, failure.code);
}

void gated_deinit(struct gated_child *child)
{
	if (child->gate >= 0)
		close(child->gate);
	free(child->path);
}
