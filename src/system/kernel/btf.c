#include "system/kernel/btf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "system/kernel/privilege.h"

static const char btf_path[] = "/sys/kernel/btf/vmlinux";

/* Since Linux 6.16 the file can be mapped. Reading it takes a system call for each page. */
static struct error *open_bytes(struct kernel_btf *kernel)
{
	if (kernel->bytes.at)
		return NULL;
	TRY(privilege_check_btf());
	AUTO_CLOSE int fd = open(btf_path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return error_errno(errno, "failed to read the kernel's types from %s", btf_path);
	void *mapping = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (mapping != MAP_FAILED) {
		kernel->mapping = mapping;
		kernel->bytes = reader_of(mapping, status.st_size);
		return NULL;
	}
	buf_resize(&kernel->copy, 0);
	TRY(fd_read_all(fd, btf_path, UINT32_MAX, &kernel->copy));
	kernel->bytes = reader_of(kernel->copy.data, kernel->copy.size);
	return NULL;
}

struct error *kernel_btf_get(struct kernel_btf *kernel, const struct btf **out)
{
	background_wait(&kernel->prefetch);
	TRY(open_bytes(kernel));
	if (!kernel->btf)
		kernel->btf = btf__new(kernel->bytes.at, reader_left(&kernel->bytes));
	if (!kernel->btf)
		return error_errno(errno, "failed to read the kernel's types from %s", btf_path);
	*out = kernel->btf;
	return NULL;
}

static struct error *read_layouts(struct kernel_btf *kernel)
{
	if (kernel->layouts.offsets.count)
		return NULL;
	TRY(open_bytes(kernel));
	if (btf_layouts_read(kernel->bytes, &kernel->layouts))
		return NULL;
	btf_layouts_deinit(&kernel->layouts);
	return error_errno(EINVAL, "failed to read the kernel's types from %s", btf_path);
}

static void prefetch(struct background *background)
{
	/* The first question meets the same failure. */
	error_free(read_layouts(CONTAINER_OF(background, struct kernel_btf, prefetch)));
}

void kernel_btf_prefetch(struct kernel_btf *kernel)
{
	background_start(&kernel->prefetch, prefetch);
}

static struct error *await_layouts(struct kernel_btf *kernel)
{
	background_wait(&kernel->prefetch);
	return read_layouts(kernel);
}

static struct error *absence(const char *path)
{
	struct error *error = error_new("this kernel has no %s", path);
	error->code = ENOENT;
	return error;
}

struct error *kernel_btf_offset(struct kernel_btf *kernel, const char *path, uint64_t *out)
{
	TRY(await_layouts(kernel));
	struct btf_place place;
	if (!btf_layouts_find(&kernel->layouts, path, &place))
		return absence(path);
	*out = place.offset;
	return NULL;
}

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	struct kernel_btf *kernel = CONTAINER_OF(resolver, struct kernel_btf, resolver);
	bool wants_size = text_starts_with(name, "sizeof.");
	bool optional = text_starts_with(name, "offsetof_optional.");
	if (!wants_size && !optional && !text_starts_with(name, "offsetof."))
		return NULL;

	TRY(await_layouts(kernel));
	const char *path = strchr(name, '.') + 1;
	struct btf_place place = { .offset = UINT64_MAX };
	if (!btf_layouts_find(&kernel->layouts, path, &place) && !optional)
		return absence(path);
	*out = link_constant(wants_size ? place.size : place.offset);
	return NULL;
}

void kernel_btf_init(struct kernel_btf *kernel)
{
	*kernel = (struct kernel_btf){ .resolver.resolve = resolve };
}

void kernel_btf_deinit(struct kernel_btf *kernel)
{
	background_wait(&kernel->prefetch);
	btf__free(kernel->btf);
	btf_layouts_deinit(&kernel->layouts);
	if (kernel->mapping)
		munmap(kernel->mapping, reader_left(&kernel->bytes));
	buf_deinit(&kernel->copy);
}
