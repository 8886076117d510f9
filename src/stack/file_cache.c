#include "stack/file_cache.h"

#include <pthread.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/table.h"

struct file_cache {
	pthread_mutex_t lock;
	struct table files; /* Each has a reference. */
};

struct file_identity file_identify(int fd, bool is_copy)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return (struct file_identity){ 0 };
	return (struct file_identity){
		.device = status.st_dev,
		.inode = status.st_ino,
		.size = status.st_size,
		.modified_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec,
		.is_copy = is_copy,
	};
}

struct file_cache *file_cache_new(void)
{
	struct file_cache *cache = NEW(struct file_cache);
	*cache = (struct file_cache){ .lock = PTHREAD_MUTEX_INITIALIZER };
	return cache;
}

void file_cache_free(struct file_cache *cache)
{
	if (!cache)
		return;
	TABLE_FOR (entry, &cache->files)
		elf_file_unref(entry->pointer);
	table_deinit(&cache->files);
	free(cache);
}

static struct error *open_file(const struct file_source *source, struct elf_file **out)
{
	TRY(elf_file_from_fd(source->fd, source->path, out));
	(*out)->is_copy = source->is_copy;
	elf_file_set_root(*out, source->root);
	return NULL;
}

/* The path and the root count too: they give the module its name, and say where its debug file is. */
static void add_key(struct buf *key, const struct file_source *source)
{
	const struct file_identity file = file_identify(source->fd, source->is_copy);
	const struct file_identity root =
		source->root < 0 ? (struct file_identity){ 0 } : file_identify(source->root, false);
	const uint64_t root_key[] = { root.device, root.inode };
	buf_add(key, &file, sizeof(file));
	buf_add(key, root_key, sizeof(root_key));
	buf_puts(key, source->path);
}

struct error *file_cache_open(struct file_cache *cache, const struct file_source *source, struct elf_file **out)
{
	if (!cache)
		return open_file(source, out);
	AUTO_BUF struct buf key = { 0 };
	add_key(&key, source);

	pthread_mutex_lock(&cache->lock);
	const struct table_entry *known = table_find(&cache->files, key.data, key.size);
	struct error *error = known ? NULL : open_file(source, out);
	if (known) {
		close(source->fd);
		*out = elf_file_ref(known->pointer);
	} else if (!error) {
		table_insert(&cache->files, key.data, key.size, NULL)->pointer = elf_file_ref(*out);
	}
	pthread_mutex_unlock(&cache->lock);
	return error;
}

void file_cache_drop_unused(struct file_cache *cache)
{
	if (!cache)
		return;
	pthread_mutex_lock(&cache->lock);
	for (size_t i = cache->files.entries.count; i--;) {
		struct table_entry *entry = &cache->files.entries.items[i];
		if (!elf_file_is_shared(entry->pointer)) {
			elf_file_unref(entry->pointer);
			table_remove(&cache->files, entry);
		}
	}
	pthread_mutex_unlock(&cache->lock);
}
