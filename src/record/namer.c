#include "record/namer.h"

#include <sys/stat.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/table.h"
#include "binary/object/untrusted.h"
#include "binary/symbol/symbolizer.h"

enum { MOST_FILES_KEPT = 2048 };

struct file_namer {
	struct namer namer;
	struct symbolizer *symbolizer;
	bool seeks_files; /* Then the symbolizer is its own. */
	struct notices *notices;
	struct table sought;  /* From a module's id to its file, or NULL. Reading one again would be slow. */
	struct table missing; /* The paths that the user has heard of. */
};

static struct file_namer *whole(struct namer *namer)
{
	return CONTAINER_OF(namer, struct file_namer, namer);
}

static struct elf_file *find_by_build_id(struct file_namer *namer, const char *path, const char *hex)
{
	AUTO_BUF struct buf id = { 0 };
	for (; hex[0] && hex[1]; hex += 2)
		buf_putc(&id, (char)strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16));
	return symbolizer_find(namer->symbolizer, path, reader_of(id.data, id.size));
}

static struct elf_file *find_unchanged(const char *path, const struct recorded_module *module)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct elf_file *file = NULL;
	/* Whatever the cause, the caller reports the file as missing. */
	error_free(untrusted_open(-1, path, LINKS_INSIDE_ROOT, &fd));
	if (fd >= 0 && fstat(fd, &status) == 0 && (uint64_t)status.st_size == module->size &&
	    (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec == module->modified)
		error_free(elf_file_from_fd(take_fd(&fd), path, &file));
	return file;
}

static void report_missing(struct file_namer *namer, const char *path, const char *build_id)
{
	enum { MOST_WARNINGS = 5 };
	bool is_new = false;
	table_insert(&namer->missing, path, strlen(path), &is_new);
	size_t count = namer->missing.entries.count;
	if (!is_new)
		return;
	notice(namer->notices, count <= MOST_WARNINGS ? NOTICE_INFO : NOTICE_DETAIL,
	       "%s is gone or has changed, so it has only the symbols that were saved%s%s%s", path,
	       *build_id ? "; DOWSE_DEBUG_DIRS or DEBUGINFOD_URLS can supply build id " : "", build_id,
	       count == MOST_WARNINGS ? "\n-v lists any more such files." : "");
}

static struct elf_file *seek(struct file_namer *namer, const struct recording *recording,
			     const struct recorded_module *module)
{
	const char *path = recording->strings.items[module->path], *id = recording->strings.items[module->build_id];
	/* The vDSO, and a file that could not be read even then. */
	if (*path == '[' || !module->size)
		return NULL;
	struct elf_file *file = *id ? find_by_build_id(namer, path, id) : find_unchanged(path, module);
	if (file)
		elf_file_close_fd(file);
	else
		report_missing(namer, path, id);
	return file;
}

static void forget_files(struct file_namer *namer)
{
	TABLE_FOR (entry, &namer->sought)
		elf_file_unref(entry->pointer);
	table_deinit(&namer->sought);
}

static struct elf_file *seek_once(struct file_namer *namer, const struct recording *recording,
				  const struct recorded_module *module)
{
	if (namer->sought.entries.count == MOST_FILES_KEPT) {
		forget_files(namer);
		symbolizer_release_unused(namer->symbolizer);
	}
	bool is_new = false;
	struct table_entry *entry = table_insert(&namer->sought, &module->id, sizeof(module->id), &is_new);
	if (is_new)
		entry->pointer = seek(namer, recording, module);
	return entry->pointer;
}

static struct elf_file *open_module(struct namer *namer, const struct recording *recording,
				    const struct recorded_module *module)
{
	struct elf_file *file = whole(namer)->seeks_files ? seek_once(whole(namer), recording, module) : module->file;
	return file ? elf_file_ref(file) : NULL;
}

static bool awaits(struct namer *namer, struct elf_file *file)
{
	return symbolizer_awaits(whole(namer)->symbolizer, file);
}

static void wait_for_downloads(struct namer *namer)
{
	symbolizer_finish_downloads(whole(namer)->symbolizer);
}

static size_t name_address(struct namer *namer, struct elf_file *file, uint64_t address,
			   const struct source_frame **out, uint64_t *offset)
{
	const struct code_name *name = symbolizer_name_address(whole(namer)->symbolizer, file, address);
	*out = name->frames;
	*offset = name->offset;
	return name->has_symbol ? name->frame_count : 0;
}

static void free_namer(struct namer *part)
{
	struct file_namer *namer = whole(part);
	forget_files(namer);
	if (namer->seeks_files)
		symbolizer_free(namer->symbolizer);
	table_deinit(&namer->missing);
	free(namer);
}

struct namer *namer_for_lent_files(struct symbolizer *symbolizer)
{
	struct file_namer *namer = NEW(struct file_namer);
	namer->symbolizer = symbolizer;
	namer->namer = (struct namer){ .open = open_module,
				       .close = elf_file_unref,
				       .awaits = awaits,
				       .wait = wait_for_downloads,
				       .name = name_address,
				       .free = free_namer };
	return &namer->namer;
}

struct namer *namer_for_saved_files(const struct namer_options *options)
{
	struct namer *namer =
		namer_for_lent_files(symbolizer_new(&(struct symbolizer_options){ .inlines = options->inlines,
										  .lines = options->lines,
										  .notices = options->notices,
										  .downloads = DOWNLOAD_AND_WAIT }));
	whole(namer)->seeks_files = true;
	whole(namer)->notices = options->notices;
	return namer;
}
