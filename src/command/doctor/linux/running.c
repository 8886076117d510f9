#include "command/doctor/running.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"
#include "binary/object/untrusted.h"
#include "system/process/proc_maps.h"

enum { STATUS_MAX = 1 << 20 };

static struct error *read_entry(pid_t pid, const char *entry, size_t limit, struct buf *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, entry);
	return file_read_all(path, limit, out);
}

/* The kernel escapes a newline in the process's name, so no field can be forged. */
static pid_t status_pid(const struct buf *status, const char *field)
{
	const char *line = strstr(buf_text(status), field);
	return line ? strtol(line + strlen(field), NULL, 10) : 0;
}

struct error *running_describe(struct arena *arena, pid_t pid, struct running *out)
{
	AUTO_BUF struct buf status = { 0 };
	error_free(read_entry(pid, "status", STATUS_MAX, &status));
	const char *name = strchr(buf_text(&status), '\t');
	if (!name)
		return error_errno(ESRCH, "cannot examine pid %d", pid);
	*out = (struct running){
		.parent = status_pid(&status, "\nPPid:"),
		.name = arena_strndup(arena, name + 1, strcspn(name + 1, "\n")),
		.route = arena_printf(arena, "/proc/%d/exe", pid),
	};
	char path[PATH_MAX];
	ssize_t length = readlink(out->route, path, sizeof(path));
	if (length > 0)
		out->path = arena_strndup(arena, path, length);
	return NULL;
}

int running_open_root(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* map_files leads even to a deleted file, but only for root. Others go by the path, as the process would. */
static void add_library(struct arena *arena, struct binary_request *request, const char *range, struct program *program)
{
	AUTO_CLOSE int fd = -1;
	struct error *error = NULL;
	request->route = arena_printf(arena, "/proc/%d/map_files/%s", program->pid, range);
	if (access(request->route, R_OK) != 0) {
		error = untrusted_open(request->root, request->path, LINKS_INSIDE_ROOT, &fd);
		request->route = arena_printf(arena, "/proc/self/fd/%d", fd);
	}
	struct binary *library = NULL;
	error = error ? error : binary_read(arena, request, &library);
	program_add_library(arena, program, library, error);
}

static bool is_anonymous(const char *path)
{
	return !*path || text_starts_with(path, "[anon") || text_starts_with(path, "/dev/zero") ||
	       text_starts_with(path, "/memfd:");
}

void running_complete(struct arena *arena, const struct host *host, int root, struct program *program)
{
	AUTO_BUF struct buf status = { 0 };
	AUTO(table_deinit) struct table seen = { 0 };
	error_free(read_entry(program->pid, "status", STATUS_MAX, &status));
	program->tracer = status_pid(&status, "\nTracerPid:");

	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	error_free(proc_maps_read(program->pid, &maps));
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);) {
		if (!mapped.is_executable)
			continue;
		struct binary_request request = { .host = host, .path = mapped.path, .root = root, .measure = true };
		bool is_new;
		table_insert(&seen, request.path, strlen(request.path), &is_new);
		if (is_anonymous(request.path))
			program->makes_code = true;
		else if (is_new && request.path[0] == '/' && !text_equal(request.path, program->file->path))
			add_library(arena, &request,
				    arena_printf(arena, "%" PRIx64 "-%" PRIx64, mapped.start, mapped.end), program);
	}
}
