#include "command/doctor/program.h"

#include <sys/stat.h>

#include "base/text.h"
#include "system/process/launch.h"

/* Linux follows this many #! lines. */
enum { SCRIPT_DEPTH_MAX = 4 };

static struct error *locate(struct arena *arena, const char *name, bool may_be_here, const char **out)
{
	struct stat status;
	*out = name;
	if (strchr(name, '/') || (may_be_here && stat(name, &status) == 0 && S_ISREG(status.st_mode)))
		return NULL;
	AUTO_FREE char *path = NULL;
	error_free(launch_find_program(name, &path));
	if (!path)
		return error_hint(error_new("there is no program called %s in PATH", name), "give its path");
	*out = arena_strdup(arena, path);
	return NULL;
}

/* Of a Mac's interpreter, when this is no Mac, all that is known is that the system's own are universal. */
static struct binary *unseen_interpreter(struct arena *arena, const char *path)
{
	struct binary *binary = ARENA_NEW(arena, struct binary);
	*binary = (struct binary){ .path = path, .name = path_basename(path), .format = BINARY_HIDDEN };
	return binary;
}

struct error *program_open(struct arena *arena, const struct host *host, const char *name, bool measure,
			   struct program *out)
{
	struct binary_request request = { host, .root = -1, .measure = measure, .is_program = true };
	struct binary *file;
	TRY(locate(arena, name, true, &request.path));
	TRY(binary_read(arena, &request, &file));
	while (file->format == BINARY_SCRIPT) {
		const char *script = file->path, *interpreter = file->interpreter;
		if (out->scripts.count == SCRIPT_DEPTH_MAX)
			return error_hint(error_new("the #! lines of %s lead only to more scripts", name),
					  "name a program in one of them");
		ARENA_PUSH(arena, &out->scripts, script);
		struct error *error = locate(arena, interpreter, false, &request.path);
		error = error ? error : binary_read(arena, &request, &file);
		if (host->system == SYSTEM_MACOS && host_here()->system != SYSTEM_MACOS &&
		    (error || file->format == BINARY_ELF)) {
			error_free(TAKE(error));
			file = unseen_interpreter(arena, interpreter);
		}
		TRY(error_wrap(error, "the interpreter of %s", script));
	}
	out->file = file;
	return NULL;
}

void program_add_library(struct arena *arena, struct program *program, const struct binary *library,
			 struct error *error)
{
	if (error)
		ARENA_PUSH(arena, &program->broken,
			   arena_strndup(arena, error->message, strcspn(error->message, "\n")));
	else if (library->is_measured)
		ARENA_PUSH(arena, &program->libraries, library);
	error_free(error);
}
