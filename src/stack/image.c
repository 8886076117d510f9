#include "stack/image.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "binary/object/untrusted.h"
#include "binary/unwind/deduce.h"
#include "stack/mapped_inode.h"
#include "stack/overlay.h"
#include "stack/perf_map.h"
#include "system/kernel/descriptors.h"
#include "system/process/proc.h"

/* Past this many, a file is held by its mapping alone, and must be reopened to see whether it has changed. */
enum { MAX_OPEN_FILES = 256 };
enum { MAX_ROOTS = 32, UNUSED_IMAGES_KEPT = 64 };

#define DELETED " (deleted)"

struct image *image_kernel(void)
{
	static struct image kernel = { .kind = IMAGE_KERNEL };
	return &kernel;
}

void image_ref(struct image *image)
{
	if (image->kind != IMAGE_KERNEL)
		image->references++;
}

void image_unref(struct image *image)
{
	if (image->kind != IMAGE_KERNEL)
		image->references--;
}

struct unwind_info *image_unwind_info(struct image *image)
{
	if (!image->unwind) {
		image->unwind = unwind_info_open(image->elf);
		image->deductions = NEW(struct deductions);
	}
	return image->unwind;
}

void image_share(struct image *image)
{
	image_ref(image);
	if (image->elf)
		image_unwind_info(image);
}

void image_report_damage(struct image *image, struct notices *notices)
{
	if (image->is_reported)
		return;
	if (image->problem)
		notice(notices, NOTICE_WARNING, "stacks stop at %s: %s", image->path, image->problem->message);
	else if (image->elf && image->elf->is_cut)
		notice(notices, NOTICE_WARNING, "%s is cut short, so stacks may stop at its frames", image->path);
	else if (image->unwind && unwind_info_is_corrupt(image->unwind))
		notice(notices, NOTICE_WARNING, "%s has corrupt unwind information, so stacks may stop at its frames",
		       image->path);
	else
		return;
	image->is_reported = true;
}

static struct image *add_image(struct images *images, enum image_kind kind, const char *path)
{
	struct image *image = NEW(struct image);
	image->kind = kind;
	image->id = ++images->latest_id;
	table_insert(&images->by_id, &image->id, sizeof(image->id), NULL)->pointer = image;
	image->path = xstrdup(path);
	return image;
}

static void free_image(struct images *images, struct image *image)
{
	if (image->deductions)
		deductions_deinit(image->deductions);
	free(image->deductions);
	unwind_info_close(image->unwind);
	images->open_count -= image->elf && image->elf->fd >= 0;
	elf_file_unref(image->elf);
	error_free(image->problem);
	perf_map_free(image->perf_map);
	free(image->path);
	free(image);
}

void images_deinit(struct images *images)
{
	TABLE_FOR (entry, &images->by_id)
		free_image(images, entry->pointer);
	perf_map_watcher_free(images->perf_maps);
	VEC_FOR (root, &images->roots)
		close(*root);
	vec_deinit(&images->roots);
	table_deinit(&images->by_id);
	table_deinit(&images->by_mapping);
	table_deinit(&images->by_file);
}

struct image *images_by_id(const struct images *images, uint64_t id)
{
	const struct table_entry *entry = table_find(&images->by_id, &(uint32_t){ id }, sizeof(uint32_t));
	return entry && id <= UINT32_MAX ? entry->pointer : NULL;
}

struct image *images_add_generated(struct images *images, pid_t pid, struct notices *notices)
{
	struct image *image = add_image(images, IMAGE_JIT, "[jit]");
	if (!images->perf_maps)
		images->perf_maps = perf_map_watcher_new();
	image->perf_map = perf_map_new(images->perf_maps, pid, notices);
	return image;
}

static void forget_dropped(const struct images *images, struct table *table)
{
	for (size_t i = table->entries.count; i--;)
		if (!images_by_id(images, table->entries.items[i].number))
			table_remove(table, &table->entries.items[i]);
}

static bool may_be_run_again(const struct image *image)
{
	struct stat status;
	return image->is_vdso || (image->elf && fstat(image->elf->fd, &status) == 0 && status.st_nlink &&
				  !elf_file_has_changed(image->elf));
}

static int compare_idleness(const void *a, const void *b)
{
	return COMPARE((*(struct image *const *)a)->idle_sweeps, (*(struct image *const *)b)->idle_sweeps);
}

void images_drop_unused(struct images *images)
{
	AUTO_VEC VEC(struct image *) unused = { 0 };
	TABLE_FOR (entry, &images->by_id) {
		struct image *image = entry->pointer;
		image->idle_sweeps = image->references ? 0 : image->idle_sweeps + 1;
		if (image->idle_sweeps)
			VEC_PUSH(&unused, image);
	}
	VEC_SORT(&unused, compare_idleness);
	size_t kept = 0;
	VEC_FOR (image, &unused) {
		if (kept < UNUSED_IMAGES_KEPT && may_be_run_again(*image)) {
			kept++;
			continue;
		}
		if (images->watcher)
			images->watcher->forget(images->watcher, *image);
		table_remove(&images->by_id, table_find(&images->by_id, &(*image)->id, sizeof((*image)->id)));
		free_image(images, *image);
	}
	if (kept < unused.count) {
		forget_dropped(images, &images->by_mapping);
		forget_dropped(images, &images->by_file);
		file_cache_drop_unused(images->files);
	}
}

/* Every 64-bit process has the same vDSO as dowse. */
static struct image *find_vdso(struct images *images)
{
	struct image *image = images_by_id(images, images->vdso);
	if (image)
		return image;
	image = add_image(images, IMAGE_FILE, "[vdso]");
	images->vdso = image->id;
	image->is_vdso = true;
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	image->problem = !header ? error_new("dowse itself has no vDSO")
				 : elf_file_from_memory(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr),
							image->path, &image->elf);
	return image;
}

static bool is_same_place(const struct statx *a, int fd, const char *path)
{
	struct statx b;
	return statx(fd, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &b) == 0 && a->stx_ino == b.stx_ino &&
	       a->stx_mnt_id == b.stx_mnt_id;
}

/* The process's root folder, or -1 if it is ours or the process has gone. It stays the set's. */
static int find_root(struct images *images, pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root", pid);
	AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statx place;
	if (root < 0 || statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &place) != 0 ||
	    is_same_place(&place, AT_FDCWD, "/"))
		return -1;
	VEC_FOR (known, &images->roots)
		if (is_same_place(&place, *known, ""))
			return *known;
	if (images->roots.count == MAX_ROOTS) {
		close(images->roots.items[0]);
		memmove(images->roots.items, images->roots.items + 1, --images->roots.count * sizeof(int));
	}
	return *VEC_PUSH(&images->roots, take_fd(&root));
}

static bool is_memfd(const char *path)
{
	return text_starts_with(path, "/memfd:");
}

/* Whether a file's time stamp is from before the mapping was made. */
static bool precedes(struct timespec stamp, const struct mapped_file *mapped)
{
	uint64_t mapped_at = mapped->time ? clock_ns(CLOCK_REALTIME) - (monotonic_ns() - mapped->time)
					  : process_start_ns(mapped->pid);
	return (uint64_t)stamp.tv_sec * NS_PER_SECOND + stamp.tv_nsec <= mapped_at;
}

/* Devices are not compared, nor the high bits of the inode, because overlayfs and btrfs give stat() their own. */
static bool has_mapped_number(const struct stat *status, const struct mapped_file *mapped)
{
	return (uint32_t)status->st_ino == (uint32_t)mapped->inode;
}

static bool may_have_been_copied_up(int fd, const struct mapped_file *mapped)
{
	struct stat status;
	if (!is_on_overlay(fd) || fstat(fd, &status) != 0)
		return false;
	/* Files are stamped by a clock that lags by up to a tick. */
	status.st_ctim.tv_sec++;
	return !precedes(status.st_ctim, mapped);
}

/* A rebuilt program often gets the inode of the old one, so a file that was written after it was mapped is not that
 * file. */
static bool is_the_mapped_file(int fd, const struct mapped_file *mapped)
{
	struct stat status;
	if (fstat(fd, &status) != 0 || (mapped->time && !precedes(status.st_mtim, mapped)))
		return false;
	if (has_mapped_number(&status, mapped) && !may_have_been_copied_up(fd, mapped))
		return true;
	return is_on_overlay(fd) && is_mapped_inode(fd, mapped);
}

/* A link in /proc leads to the very file, even a deleted one. It is looked at before it is opened: it may be a device.
 */
static int open_through_proc(const char *link, const struct mapped_file *mapped)
{
	AUTO_CLOSE int place = open(link, O_PATH | O_CLOEXEC);
	struct stat status;
	if (place < 0 || fstat(place, &status) != 0 || !S_ISREG(status.st_mode) ||
	    (!has_mapped_number(&status, mapped) && !is_on_overlay(place)))
		return -1;
	AUTO_FREE char *again = xasprintf("/proc/self/fd/%d", place);
	AUTO_CLOSE int fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && is_the_mapped_file(fd, mapped) ? take_fd(&fd) : -1;
}

/* A library in a memfd has no path, but the process usually keeps the descriptor. */
static int open_through_descriptors(const struct mapped_file *mapped)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", mapped->pid);
	DIR *folder = opendir(path);
	int fd = -1;
	for (const struct dirent *entry; folder && fd < 0 && (entry = readdir(folder));) {
		char target[PATH_MAX] = "";
		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) < 0 || !is_memfd(target))
			continue;
		AUTO_FREE char *link = xasprintf("%s/%s", path, entry->d_name);
		fd = open_through_proc(link, mapped);
	}
	if (folder)
		closedir(folder);
	return fd;
}

static struct error *open_in_root(int root, const char *path, const struct mapped_file *mapped, int *out)
{
	AUTO_CLOSE int fd = -1;
	TRY(untrusted_open(root, path, LINKS_INSIDE_ROOT, &fd));
	if (!is_the_mapped_file(fd, mapped))
		return error_new("it was replaced before it could be read");
	*out = take_fd(&fd);
	return NULL;
}

static struct error *open_mapped_file(struct images *images, const struct mapped_file *mapped, const char *path,
				      int root, int *out)
{
	struct error *error = open_in_root(root, path, mapped, out);
	if (!error)
		return NULL;
	AUTO_FREE char *range =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->pid, mapped->start, mapped->end);
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", mapped->pid);
	*out = open_through_proc(range, mapped);
	if (*out < 0)
		*out = is_memfd(path) ? open_through_descriptors(mapped) : open_through_proc(program, mapped);
	for (size_t i = 0; *out < 0 && i <= images->roots.count; i++)
		error_free(open_in_root(i < images->roots.count ? images->roots.items[i] : -1, path, mapped, out));
	if (*out < 0)
		return error;
	error_free(error);
	return NULL;
}

/*
 * For a file that overlayfs has copied up since it was mapped. If the lower one is out of reach, the upper can still
 * give names, provided that it has not been written to.
 */
static int open_original(const struct mapped_file *mapped, const char *path, int root, bool *is_copy)
{
	AUTO_CLOSE int upper = -1;
	error_free(untrusted_open(root, path, LINKS_INSIDE_ROOT, &upper));
	struct stat status;
	if (upper < 0 || !is_on_overlay(upper) || fstat(upper, &status) != 0)
		return -1;
	int lower = overlay_open_lower(upper, path, mapped);
	*is_copy = lower < 0 && has_mapped_number(&status, mapped) && precedes(status.st_mtim, mapped);
	return *is_copy ? take_fd(&upper) : lower;
}

/* Takes over `fd`. NULL if the file is not ELF: some runtimes keep generated code in a file. */
static struct image *image_of_file(struct images *images, int fd, const char *path, int root, bool is_copy)
{
	const struct file_identity identity = file_identify(fd, is_copy);
	struct table_entry *entry = table_insert(&images->by_file, &identity, sizeof(identity), NULL);
	struct image *image = images_by_id(images, entry->number);
	if (image) {
		close(fd);
		return image;
	}
	struct elf_file *elf = NULL;
	bool stays_open =
		images->keeps_files_open || (images->open_count < MAX_OPEN_FILES && !descriptor_is_scarce(fd));
	const struct file_source source = {
		.fd = fd, .path = path, .root = stays_open ? root : -1, .is_copy = is_copy
	};
	struct error *problem = file_cache_open(stays_open ? images->files : NULL, &source, &elf);
	if (problem && problem->code == ENOEXEC) {
		error_free(problem);
		return NULL;
	}
	image = add_image(images, IMAGE_FILE, path);
	entry->number = image->id;
	image->elf = elf;
	image->problem = problem;
	if (elf && stays_open)
		images->open_count++;
	else if (elf)
		elf_file_close_fd(elf);
	return image;
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon",    "[anon",	       "[heap", "[stack",
						"/dev/zero", "/anon_hugepage", "/SYSV" };
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (text_starts_with(path, prefixes[i]))
			return true;
	return !*path;
}

/*
 * `fallback`, if there is one, is the answer when the file cannot be opened. `is_outdated` is set if other processes
 * can have another file under the same description.
 */
static struct image *open_image(struct images *images, const struct mapped_file *mapped, const char *path,
				struct image *fallback, bool *is_outdated)
{
	if (*path == '[')
		return fallback ? fallback : add_image(images, IMAGE_FILE, path);
	int root = find_root(images, mapped->pid), fd = -1;
	struct error *problem = open_mapped_file(images, mapped, path, root, &fd);
	bool is_copy = false;
	if (problem) {
		fd = open_original(mapped, path, root, &is_copy);
		*is_outdated = fd >= 0;
	}
	if (fd >= 0) {
		error_free(problem);
		return image_of_file(images, fd, path, root, is_copy);
	}
	if (fallback || is_memfd(path)) {
		error_free(problem);
		return fallback;
	}
	struct image *image = add_image(images, IMAGE_FILE, path);
	image->problem = problem;
	return image;
}

struct image *images_find(struct images *images, const struct mapped_file *mapped)
{
	if (text_equal(mapped->path, "[vdso]"))
		return find_vdso(images);
	if (is_anonymous(mapped->path))
		return NULL;
	size_t length = strlen(mapped->path) - (text_ends_with(mapped->path, DELETED) ? strlen(DELETED) : 0);
	AUTO_FREE char *path = xstrndup(mapped->path, length);
	AUTO_FREE char *key = xasprintf("%" PRIx64 " %" PRIx64 " %s", mapped->device, mapped->inode, path);

	struct table_entry *entry = table_insert(&images->by_mapping, key, strlen(key), NULL);
	struct image *image = images_by_id(images, entry->number);
	bool is_watched = image && image->elf && image->elf->fd >= 0;
	if (is_watched && !elf_file_has_changed(image->elf) &&
	    (mapped->time || !may_have_been_copied_up(image->elf->fd, mapped)))
		return image;
	bool is_outdated = false;
	image = open_image(images, mapped, path, is_watched ? NULL : image, &is_outdated);
	if (image && !is_outdated)
		entry->number = image->id;
	else
		table_remove(&images->by_mapping, entry);
	return image;
}
