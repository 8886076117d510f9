/*
 * An image is something that holds code: a file, the vDSO, or all the generated code of one process. There is one image
 * for a file however many processes map it, and it holds the file, so that frames can be named after the process has
 * gone and the file has been deleted. Mappings, samples and stacks each hold a reference to it.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/notice.h"
#include "base/table.h"
#include "stack/file_cache.h"
#include "system/process/proc_maps.h"

enum image_kind {
	IMAGE_FILE,   /* A place in it is an offset into the file. The vDSO is one of these. */
	IMAGE_JIT,    /* A place in it is an address in the process. */
	IMAGE_KERNEL, /* A place in it is a kernel address. */
};

/* The fields are for reading. */
struct image {
	enum image_kind kind;
	uint32_t id;		   /* Small, above 0, and never reused. */
	char *path;		   /* As the target knows it. */
	struct elf_file *elf;	   /* NULL unless it is a file that could be opened. */
	struct error *problem;	   /* Why it could not. A page that the kernel made up has neither. */
	struct perf_map *perf_map; /* For IMAGE_JIT. */
	bool is_vdso;
	bool is_reported; /* Its one warning has been given. */
	atomic_uint references;
	uint32_t idle_sweeps;	    /* For how many sweeps it has had none. */
	struct unwind_info *unwind; /* These two are made by image_unwind_info(). */
	struct deductions *deductions;
};

/* The one that all kernel frames have. */
struct image *image_kernel(void);

/* On the thread that owns the set, or on any that has a reference already. */
void image_ref(struct image *image);
/* On any thread. The image goes at some later images_drop_unused(). */
void image_unref(struct image *image);

/* For an image that has an ELF file. */
struct unwind_info *image_unwind_info(struct image *image);
/* Keeps the image for good, and readies it to be named on another thread: the unwinder will do no more than read its
 * file. */
void image_share(struct image *image);
/* Warns, once, if the file is missing or damaged. */
void image_report_damage(struct image *image, struct notices *notices);

/* For one who keeps something about images, but no reference. */
struct image_watcher {
	void (*forget)(struct image_watcher *watcher, struct image *image);
};

/* A zeroed set is empty. */
struct images {
	struct table by_id;
	struct table by_mapping; /* By the kernel's description of the file. */
	struct table by_file;	 /* By file_identity. */
	VEC(int) roots;		 /* The root folders of containers, for the files of processes that have gone. */
	size_t open_count;
	bool keeps_files_open;
	uint32_t latest_id;
	uint32_t vdso;
	struct perf_map_watcher *perf_maps; /* From the first generated code on. */
	struct image_watcher *watcher;	    /* These two may be NULL. */
	struct file_cache *files;
};

void images_deinit(struct images *images);

/* Opens the file, unless it is known. NULL if the mapping holds generated code. */
struct image *images_find(struct images *images, const struct mapped_file *mapped);
/* An image for all the generated code of a process. */
struct image *images_add_generated(struct images *images, pid_t pid, struct notices *notices);
/* NULL if there is none. */
struct image *images_by_id(const struct images *images, uint64_t id);
/* Closes those that have no references, except for the latest few files, which may be run again. */
void images_drop_unused(struct images *images);
