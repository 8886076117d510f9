#include "binary/symbol/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/clock.h"
#include "binary/object/untrusted.h"
#include "binary/symbol/debug_file.h"

struct library {
	void *(*begin)(void);
	void (*set_progressfn)(void *client, int (*report)(void *client, long done, long total));
	const char *(*get_url)(void *client);
	int (*find_debuginfo)(void *client, const unsigned char *build_id, int size, char **path);
	void (*end)(void *client);
};

struct transfer {
	struct debuginfod_request *request;
	struct library library;
	long received;
	uint64_t heard_at;
	bool has_given_up;
};

/* The library's callback can reach its own data only by a function of the library, which is found through this. */
static _Thread_local struct transfer *current;

bool debuginfod_is_set(void)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	return servers && servers[strspn(servers, " ")];
}

/* As debuginfod-find(1) describes it. */
static char *cache_path(struct reader build_id)
{
	const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME") ?: "";
	AUTO_FREE char *legacy = xasprintf("%s/.debuginfod_client_cache", home);
	AUTO_BUF struct buf path = { 0 };
	if (chosen || access(legacy, F_OK) == 0)
		buf_printf(&path, "%s/", chosen ?: legacy);
	else
		buf_printf(&path, "%s%s/debuginfod_client/", caches ?: home, caches ? "" : "/.cache");
	for (uint8_t byte; read_u8(&build_id, &byte);)
		buf_printf(&path, "%02x", byte);
	buf_puts(&path, "/debuginfo");
	return buf_take(&path);
}

/* Takes over `fd`. */
static struct elf_file *file_with_id(int fd, const char *path, struct reader build_id)
{
	AUTO_ELF struct elf_file *file = NULL;
	error_free(elf_file_from_fd(fd, path, &file));
	return file && debug_file_has_id(file, build_id) ? TAKE(file) : NULL;
}

struct elf_file *debuginfod_cached(struct reader build_id)
{
	AUTO_FREE char *path = cache_path(build_id);
	int fd = -1;
	error_free(untrusted_open(-1, path, LINKS_INSIDE_ROOT, &fd));
	return fd < 0 ? NULL : file_with_id(fd, path, build_id);
}

/* The library brings curl and TLS with it, so it is loaded only here. Returns why it cannot be, or NULL. */
static const char *load(struct library *out)
{
	void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
	if (!handle)
		return dlerror() ?: "libdebuginfod.so.1 cannot be loaded";
	*out = (struct library){
		.begin = dlsym(handle, "debuginfod_begin"),
		.set_progressfn = dlsym(handle, "debuginfod_set_progressfn"),
		.get_url = dlsym(handle, "debuginfod_get_url"),
		.find_debuginfo = dlsym(handle, "debuginfod_find_debuginfo"),
		.end = dlsym(handle, "debuginfod_end"),
	};
	dlclose(handle);
	bool is_whole = out->begin && out->set_progressfn && out->get_url && out->find_debuginfo && out->end;
	return is_whole ? NULL : "libdebuginfod.so.1 is too old";
}

/* Until a server answers there is no URL, and `done` only counts these calls. */
static int note_progress(void *client, long done, UNUSED long total)
{
	if (current->library.get_url(client) && done != current->received) {
		current->received = done;
		current->heard_at = monotonic_ns();
	}
	current->has_given_up |= current->request->should_give_up(current->request, monotonic_ns() - current->heard_at);
	return current->has_given_up;
}

/* Some releases take a request that was given up for a "not found", and remember that by an empty file. */
static void forget_absence(struct reader build_id)
{
	AUTO_FREE char *path = cache_path(build_id);
	struct stat status;
	if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
		unlink(path);
}

static struct error *ask(struct transfer *transfer, struct elf_file **out)
{
	struct reader build_id = transfer->request->build_id;
	void *client = transfer->library.begin();
	if (!client)
		return error_new("libdebuginfod cannot start");
	transfer->library.set_progressfn(client, note_progress);
	transfer->heard_at = monotonic_ns();
	AUTO_FREE char *path = NULL;
	current = transfer;
	int fd = transfer->library.find_debuginfo(client, build_id.at, reader_left(&build_id), &path);
	current = NULL;
	transfer->library.end(client);
	if (fd >= 0) {
		*out = file_with_id(fd, path, build_id);
		return NULL;
	}
	if (transfer->has_given_up) {
		forget_absence(build_id);
		return error_new("gave up waiting for the servers in DEBUGINFOD_URLS");
	}
	return fd == -ENOENT || fd == -EFBIG ? NULL : error_errno(-fd, "a request failed");
}

/* Under --root the cache is in the user's home, where root should leave no files. Only this thread changes its ids. */
struct error *debuginfod_ask(struct debuginfod_request *request, struct elf_file **out)
{
	struct transfer transfer = { .request = request };
	const char *problem = load(&transfer.library);
	if (problem)
		return error_new("%s", problem);
	const char *home = getenv("HOME");
	struct stat status;
	if (geteuid() != 0 || !home || stat(home, &status) < 0)
		return ask(&transfer, out);
	gid_t group = setfsgid(status.st_gid);
	uid_t user = setfsuid(status.st_uid);
	struct error *error = ask(&transfer, out);
	setfsuid(user);
	setfsgid(group);
	return error;
}
