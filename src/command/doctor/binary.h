/* What the doctor knows about one file of code, whatever its format. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/vec.h"
#include "command/doctor/host.h"

enum binary_format {
	BINARY_ELF,
	BINARY_MACHO,
	BINARY_SCRIPT,
	BINARY_HIDDEN, /* It may be run, but not read. */
};

enum language { LANGUAGE_C, LANGUAGE_RUST, LANGUAGE_GO };

struct share {
	uint64_t part;
	uint64_t whole; /* 0 if there was nothing to count. */
};

/* Rounded down, so that 100 means all. */
static inline unsigned share_percent(struct share share)
{
	return share.whole ? 100.0 * share.part / share.whole : 100;
}

struct binary {
	const char *path;
	const char *name;
	enum binary_format format;
	struct string_list cpus; /* "x86_64", "arm64", "i386"... Several if it is universal. */
	bool is_32_bit;
	mode_t mode;
	uid_t owner;
	const char *interpreter; /* A script's, or the loader of an ELF file. Else NULL. */

	/* The rest is known only if it is measured, which takes code for a CPU that this dowse knows. */
	bool is_measured;
	enum language language;
	struct share unwind_data;    /* Bytes of code. */
	struct share frame_pointers; /* Functions, of those that have a frame at all. */
	bool leaves_out_std;	     /* That share is of the functions outside Rust's standard library. */
	bool has_corrupt_unwind_data;
	uint64_t symbol_count;	      /* Of functions, with those of a debug file. */
	bool is_stripped;	      /* And no debug file makes up for it. */
	const char *debug_info;	      /* The path of what holds its DWARF, or NULL. */
	const char *debug_info_fault; /* What keeps some of that from being read, or NULL. Only for a program. */
	uint64_t probe_count;
	struct string_list providers;

	struct string_list libraries; /* As the file names them. */
	struct string_list run_paths;
	bool passes_run_paths_on; /* DT_RPATH and LC_RPATH serve its libraries too; DT_RUNPATH does not. */
};

struct binary_request {
	const struct host *host; /* Chooses the slice of a universal file. */
	const char *path;
	const char *route; /* A path in /proc that leads to the very file that a process has mapped, or NULL. */
	int root;	   /* That process's root folder, or -1. */
	bool measure;
	bool is_program; /* As against one of its libraries. */
};

/* Everything is allocated in `arena`. A file that is cut, corrupt or no program at all is an error. */
MUST_USE struct error *binary_read(struct arena *arena, const struct binary_request *request, struct binary **out);
bool binary_has_cpu(const struct binary *binary, const char *cpu);
/* "x86_64 and arm64" */
const char *binary_cpu_list(struct arena *arena, const struct binary *binary);

/* For the readers of the formats. */
MUST_USE struct error *binary_read_elf(struct arena *arena, const struct binary_request *request, int fd,
				       struct binary *binary);
MUST_USE struct error *binary_read_macho(struct arena *arena, const struct binary_request *request, struct reader bytes,
					 struct binary *binary);
/* Counts a function by its first instructions, for want of anything better. */
void binary_count_prologue(struct binary *binary, bool is_arm64, struct reader code);
