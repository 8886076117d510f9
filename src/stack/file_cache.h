/*
 * The ELF files that the parts of one trace have open, so that they share one elf_file for each, and with it all that a
 * symbolizer has read from it. Any thread may call.
 */
#pragma once

#include "binary/object/elf.h"

/* A file that is rewritten in place keeps its inode. */
struct file_identity {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t modified_ns;
	uint64_t is_copy; /* As in elf_file. */
};

/* All zeros if `fd` is not open. */
struct file_identity file_identify(int fd, bool is_copy);

struct file_cache;

struct file_cache *file_cache_new(void);
/* Accepts NULL. The files stay open for those who have references. */
void file_cache_free(struct file_cache *cache);

struct file_source {
	int fd;		  /* Taken over, also on failure. */
	const char *path; /* As the target knows it. */
	int root;	  /* The target's root folder, or -1. It stays the caller's. */
	bool is_copy;
};

/* Gives a new reference. Others may have the file too, so its descriptor must stay open, unless `cache` is NULL. */
MUST_USE struct error *file_cache_open(struct file_cache *cache, const struct file_source *source,
				       struct elf_file **out);
/* Closes the files to which nobody else has a reference. Accepts NULL. */
void file_cache_drop_unused(struct file_cache *cache);
