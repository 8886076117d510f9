#include "binary/symbol/debug_file.h"

#include <lzma.h>
#include <zlib.h>

#include "base/text.h"
#include "binary/object/untrusted.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

enum { EMBEDDED_SIZE_MAX = 256 << 20, INFLATE_STEP = 1 << 16 };

/* What is looked for. A stale debug file gives wrong names, so a candidate must match the id, or else the checksum. */
struct wanted {
	int root;
	struct reader build_id;
	uint32_t checksum;
	enum link_policy links;
	struct elf_test *test; /* If there is one, it alone decides. */
	bool has_names;	       /* Another stripped copy will not do. */
};

bool debug_file_has_id(const struct elf_file *file, struct reader build_id)
{
	size_t size = reader_left(&build_id);
	return reader_left(&file->build_id) == size && memcmp(file->build_id.at, build_id.at, size) == 0;
}

static bool matches(const struct wanted *wanted, struct elf_file *candidate)
{
	if (wanted->test)
		return wanted->test->passes(wanted->test, candidate);
	if (wanted->has_names && !elf_find_section(candidate, ".symtab") &&
	    !elf_find_section(candidate, ".debug_info") && !elf_find_section(candidate, ".zdebug_info"))
		return false;
	if (reader_left(&wanted->build_id) == 0)
		return crc32_z(0, candidate->bytes.at, reader_left(&candidate->bytes)) == wanted->checksum;
	return debug_file_has_id(candidate, wanted->build_id);
}

static struct elf_file *open_in_root(const struct wanted *wanted, int root, const char *path)
{
	int fd = -1;
	AUTO_ELF struct elf_file *candidate = NULL;
	error_free(untrusted_open(root, path, wanted->links, &fd));
	if (fd >= 0)
		error_free(elf_file_from_fd(fd, path, &candidate));
	if (!candidate || !matches(wanted, candidate))
		return NULL;
	/* A program can have thousands of .dwo files, and they lead to no others. */
	if (wanted->test)
		elf_file_close_fd(candidate);
	else
		elf_file_set_root(candidate, root);
	return TAKE(candidate);
}

PRINTF_LIKE(2, 3) static struct elf_file *try_path(const struct wanted *wanted, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *path = xvasprintf(format, arguments);
	va_end(arguments);
	struct elf_file *found = wanted->root >= 0 ? open_in_root(wanted, wanted->root, path) : NULL;
	return found ? found : open_in_root(wanted, -1, path);
}

static struct elf_file *try_debug_folders(const struct wanted *wanted, const char *path)
{
	const char *extra = getenv("DOWSE_DEBUG_DIRS");
	AUTO_FREE char *folders = xasprintf("%s:" SYSTEM_DEBUG_FOLDER, extra ? extra : "");
	struct elf_file *found = NULL;
	for (char *rest = folders; rest && !found;) {
		const char *folder = strsep(&rest, ":");
		if (folder[0])
			found = try_path(wanted, "%s/%s", folder, path);
	}
	return found;
}

static struct elf_file *find_by_build_id(const struct wanted *wanted)
{
	size_t size = reader_left(&wanted->build_id);
	if (size < 2)
		return NULL;
	AUTO_BUF struct buf path = { 0 };
	buf_printf(&path, ".build-id/%02x/", wanted->build_id.at[0]);
	for (size_t i = 1; i < size; i++)
		buf_printf(&path, "%02x", wanted->build_id.at[i]);
	buf_puts(&path, ".debug");
	return try_debug_folders(wanted, path.data);
}

static struct elf_file *find_by_link(struct elf_file *file, struct wanted *wanted)
{
	struct reader link;
	const char *name = NULL;
	if (!elf_section_bytes(file, elf_find_section(file, ".gnu_debuglink"), &link) || !read_string(&link, &name) ||
	    !reader_seek(&link, align_up(reader_offset(&link), 4)) || !read_u32(&link, &wanted->checksum) ||
	    strchr(name, '/'))
		return NULL;
	int folder = file->name - file->path;
	/* The file's folder may be anyone's, and a link there could lead root to what its maker may not read. */
	struct wanted nearby = *wanted;
	nearby.links = geteuid() == 0 ? LINKS_REFUSED : LINKS_INSIDE_ROOT;
	struct elf_file *found = NULL;
	if (!text_equal(name, file->name))
		found = try_path(&nearby, "%.*s%s", folder, file->path, name);
	if (!found)
		found = try_path(&nearby, "%.*s.debug/%s", folder, file->path, name);
	AUTO_FREE char *beside = xasprintf("%.*s%s", folder, file->path, name);
	return found ? found : try_debug_folders(wanted, beside);
}

/* A debug file or an unstripped copy, at the top of a debug folder. */
static struct elf_file *find_by_name(const struct wanted *wanted, const char *name)
{
	if (reader_left(&wanted->build_id) == 0)
		return NULL;
	AUTO_FREE char *with_suffix = xasprintf("%s.debug", name);
	return try_debug_folders(wanted, with_suffix) ?: try_debug_folders(wanted, name);
}

struct elf_file *debug_file_find(struct elf_file *file)
{
	struct wanted wanted = { .root = file->root, .build_id = file->build_id, .has_names = true };
	return find_by_build_id(&wanted) ?: find_by_link(file, &wanted) ?: find_by_name(&wanted, file->name);
}

struct elf_file *debug_file_find_any(const char *path, struct reader build_id)
{
	struct wanted wanted = { .root = -1, .build_id = build_id };
	if (reader_left(&build_id) == 0)
		return NULL;
	return open_in_root(&wanted, -1, path) ?: find_by_build_id(&wanted) ?: find_by_name(&wanted, path_basename(path));
}

struct elf_file *debug_file_find_shared(struct elf_file *file, const char *path, struct reader build_id)
{
	struct wanted wanted = { .root = file->root, .build_id = build_id };
	int folder = path[0] == '/' ? 0 : file->name - file->path;
	struct elf_file *found = find_by_build_id(&wanted);
	return found ? found : try_path(&wanted, "%.*s%s", folder, file->path, path);
}

static struct elf_file *find_package(const struct wanted *wanted, const struct elf_file *file)
{
	int length = strlen(file->path) - (text_ends_with(file->path, ".debug") ? strlen(".debug") : 0);
	AUTO_FREE char *path = xasprintf("%.*s.dwp", length, file->path);
	struct elf_file *found = try_path(wanted, "%s", path) ?: try_debug_folders(wanted, path);
	return found ?: try_debug_folders(wanted, path_basename(path));
}

struct elf_file *debug_file_find_split(const struct elf_file *file, const struct elf_file *debug, const char *folder,
				       const char *name, struct elf_test *test)
{
	struct wanted wanted = { .root = file->root, .test = test };
	struct elf_file *found = find_package(&wanted, file);
	if (!found && debug)
		found = find_package(&wanted, debug) ?: try_path(&wanted, "%s.dwp", debug->path);
	if (found)
		return found;
	AUTO_FREE char *written = folder && name[0] != '/' ? xasprintf("%s/%s", folder, name) : xstrdup(name);
	found = try_path(&wanted, "%s", written);
	/* The build's folder may have moved, or have been given as a relative one. */
	int own = file->name - file->path;
	const char *const names[] = { name, path_basename(name) };
	for (size_t i = 0; !found && i < ARRAY_LEN(names); i++)
		found = try_path(&wanted, "%.*s%s", own, file->path, names[i]) ?: try_debug_folders(&wanted, names[i]);
	return found;
}

static bool inflate_xz(struct reader packed, struct buf *out)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, EMBEDDED_SIZE_MAX, 0);
	stream.next_in = packed.at;
	stream.avail_in = reader_left(&packed);
	while (result == LZMA_OK && out->size < EMBEDDED_SIZE_MAX) {
		stream.next_out = (uint8_t *)buf_reserve(out, INFLATE_STEP);
		stream.avail_out = INFLATE_STEP;
		result = lzma_code(&stream, LZMA_FINISH);
		buf_resize(out, stream.total_out);
	}
	lzma_end(&stream);
	return result == LZMA_STREAM_END;
}

struct elf_file *debug_file_embedded(struct elf_file *file)
{
	struct reader packed;
	AUTO_BUF struct buf bytes = { 0 };
	struct elf_file *embedded = NULL;
	if (elf_section_bytes(file, elf_find_section(file, ".gnu_debugdata"), &packed) && inflate_xz(packed, &bytes))
		error_free(elf_file_from_memory(bytes.data, bytes.size, file->path, &embedded));
	return embedded;
}
