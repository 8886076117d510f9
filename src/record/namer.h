/*
 * Names a recording's native frames from ELF files: those that it lends, or else those that its modules describe.
 * Other systems have no namer, and make do with the frames' symbols. Portable.
 */
#pragma once

#include "base/notice.h"
#include "binary/symbol/source_frame.h"
#include "record/recording.h"

struct symbolizer;

struct namer {
	/* A new reference to the module's file, or NULL. */
	struct elf_file *(*open)(struct namer *namer, const struct recording *recording,
				 const struct recorded_module *module);
	void (*close)(struct elf_file *file);
	/* Whether a debug file is on its way. If so, the file should be named only after wait(). */
	bool (*awaits)(struct namer *namer, struct elf_file *file);
	void (*wait)(struct namer *namer);
	/* The function, then the calls inlined there, valid while the file is open. Returns 0 if there is no name.
	 * `offset` counts from the function's start, and is set even then. */
	size_t (*name)(struct namer *namer, struct elf_file *file, uint64_t address, const struct source_frame **out,
		       uint64_t *offset);
	void (*free)(struct namer *namer);
};

struct namer_options {
	bool inlines;
	bool lines;
	struct notices *notices;
};

/* For a recording that lends its files. The symbolizer stays the caller's. */
struct namer *namer_for_lent_files(struct symbolizer *symbolizer);
/* For one that was saved. NULL where ELF files cannot be read. */
struct namer *namer_for_saved_files(const struct namer_options *options);
