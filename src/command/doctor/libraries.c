#include "command/doctor/libraries.h"

#include <glob.h>

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"

enum { CONFIGURATION_MAX = 1 << 20, INCLUDE_DEPTH_MAX = 4 };

struct search {
	struct arena *arena;
	const struct host *host;
	struct program *program;
	struct string_list system_folders;
	struct table seen; /* Names that were looked for, and the real paths of the files that were found. */
};

static bool is_first_time(struct search *search, const char *name)
{
	bool is_new;
	table_insert(&search->seen, name, strlen(name), &is_new);
	return is_new;
}

/* ld.so.conf lists the folders that the loader's cache is made from. */
static void read_configuration(struct search *search, const char *pattern, unsigned depth)
{
	static const char include[] = "include ";
	glob_t files;
	if (depth > INCLUDE_DEPTH_MAX || glob(pattern, 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		AUTO_BUF struct buf text = { 0 };
		error_free(file_read_all(files.gl_pathv[i], CONFIGURATION_MAX, &text));
		for (char *rest = text.data; rest;) {
			char *line = strsep(&rest, "\n");
			if (line[0] == '/') {
				ARENA_PUSH(search->arena, &search->system_folders,
					   arena_strndup(search->arena, line, strcspn(line, " \t#")));
			} else if (text_starts_with(line, include)) {
				const char *more = line + strlen(include);
				read_configuration(
					search, arena_printf(search->arena, "%s%s", *more == '/' ? "" : "/etc/", more),
					depth + 1);
			}
		}
	}
	globfree(&files);
}

static const char *folder_of(struct arena *arena, const struct binary *file)
{
	AUTO_FREE char *real = realpath(file->path, NULL);
	return real ? arena_strndup(arena, real, path_basename(real) - real - 1) : ".";
}

static const char *expand(struct search *search, const struct binary *user, const char *path)
{
	static const char *const marks[] = { "@executable_path", "@loader_path", "$ORIGIN", "${ORIGIN}" };
	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		if (text_starts_with(path, marks[i])) {
			const char *folder = folder_of(search->arena, i == 0 ? search->program->file : user);
			return arena_printf(search->arena, "%s%s", folder, path + strlen(marks[i]));
		}
	}
	return path;
}

/* The loader passes over a file for another CPU, and stops at one that is broken. */
static bool try_file(struct search *search, const char *path)
{
	struct program *program = search->program;
	AUTO_FREE char *real = realpath(path, NULL);
	if (!real)
		return false;
	if (table_find(&search->seen, real, strlen(real)))
		return true;
	struct binary_request request = { search->host, path, .root = -1, .measure = true };
	struct binary *library;
	struct error *error = binary_read(search->arena, &request, &library);
	if (!error && !library->is_measured)
		return false;
	is_first_time(search, real);
	program_add_library(search->arena, program, library, error);
	return true;
}

/* `folders` has colons between them. */
static bool try_folders(struct search *search, const struct binary *user, const char *folders, const char *name)
{
	for (char *rest = folders ? arena_strdup(search->arena, folders) : NULL; rest;) {
		const char *folder = expand(search, user, strsep(&rest, ":"));
		if (try_file(search, arena_printf(search->arena, "%s/%s", *folder ? folder : ".", name)))
			return true;
	}
	return false;
}

static bool try_list(struct search *search, const struct binary *user, const struct string_list *list, const char *name)
{
	VEC_FOR (folders, list) {
		if (try_folders(search, user, *folders, name))
			return true;
	}
	return false;
}

static bool try_inherited_paths(struct search *search, const struct binary *user, const char *name)
{
	const struct binary *main = search->program->file;
	return user->passes_run_paths_on &&
	       (try_list(search, user, &user->run_paths, name) ||
		(main->passes_run_paths_on && try_list(search, main, &main->run_paths, name)));
}

static bool find_elf(struct search *search, const struct binary *user, const char *name)
{
	/* musl's loader is its C library too. */
	const char *loader = search->program->file->interpreter;
	if (loader && strstr(loader, "ld-musl") && text_starts_with(name, "libc."))
		return true;
	if (strchr(name, '/'))
		return try_file(search, expand(search, user, name));
	return try_inherited_paths(search, user, name) || try_folders(search, user, getenv("LD_LIBRARY_PATH"), name) ||
	       try_list(search, user, &user->run_paths, name) || try_list(search, user, &search->system_folders, name);
}

static bool find_macho(struct search *search, const struct binary *user, const char *name)
{
	static const char run_path[] = "@rpath/";
	/* The system's own libraries are not files: they are in dyld's shared cache. */
	if (text_starts_with(name, "/usr/lib/") || text_starts_with(name, "/System/") ||
	    text_starts_with(name, "@rpath/libswift"))
		return true;
	if (text_starts_with(name, run_path))
		return try_inherited_paths(search, user, name + strlen(run_path));
	return try_file(search, expand(search, user, name));
}

static void find_libraries_of(struct search *search, const struct binary *user)
{
	VEC_FOR (name, &user->libraries) {
		if (!table_find(&search->seen, *name, strlen(*name)) &&
		    !(user->format == BINARY_ELF ? find_elf : find_macho)(search, user, *name))
			ARENA_PUSH(search->arena, &search->program->missing, *name);
		is_first_time(search, *name);
	}
}

void program_find_libraries(struct arena *arena, const struct host *host, struct program *program)
{
	struct search search = { arena, host, program };
	read_configuration(&search, "/etc/ld.so.conf", 0);
	/* Those that are built into the loaders: Debian's, and everyone else's. */
	const char *cpu = binary_has_cpu(program->file, "arm64") ? "aarch64" : "x86_64";
	ARENA_PUSH(arena, &search.system_folders,
		   arena_printf(arena, "/lib/%s-linux-gnu:/usr/lib/%s-linux-gnu", cpu, cpu));
	ARENA_PUSH(arena, &search.system_folders, "/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib");

	find_libraries_of(&search, program->file);
	/* The list grows as it is gone through. */
	for (size_t i = 0; i < program->libraries.count; i++)
		find_libraries_of(&search, program->libraries.items[i]);
	const char *loader = program->file->interpreter;
	if (loader && !try_file(&search, loader))
		ARENA_PUSH(arena, &program->missing, loader);
	table_deinit(&search.seen);
}
