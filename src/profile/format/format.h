/* The file formats of profiles. Each is one file with one descriptor, and one row in the table in format.c. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "profile/profile.h"

struct import;
struct render_options;
struct sink;

struct format {
	const char *name;	/* As --format and --from take it. */
	const char *title;	/* For messages: "perf script output". */
	const char *endings[4]; /* Of the output file names that choose it. */

	/* Reading; NULL if dowse cannot. `detect` sees the start of the input, as UTF-8, with a NUL after it. */
	bool (*detect)(const char *head, size_t size);
	struct error *(*read)(struct import *import);

	/* Writing; at most one is set. A renderer fills a buffer, and an exporter streams. */
	struct error *(*render)(const struct profile *profile, const struct render_options *options, struct buf *out);
	struct error *(*write)(const struct profile *profile, const struct render_options *options, struct sink *out);
	unsigned keep;	  /* Of enum profile_keep: what the format can show. */
	bool keeps_lines; /* It has fields for modules, files and lines, so frames that differ in them stay apart. */
	bool shows_order; /* Under --flamechart. */
	bool shows_diffs;
	bool is_compressed; /* Always gzip, whatever the file's name. */
	bool is_recording;  /* It is saved while dowse records, and cannot be made from a profile. */
	bool for_terminal;  /* It goes to stdout unless a file is named. */
};

extern const struct format format_bpftrace, format_dowse, format_dtrace, format_folded, format_instruments, format_perf,
	format_pprof, format_sample, format_speedscope, format_xctrace;

/* NULL ends it. Detection tries the rows in order. */
extern const struct format *const formats[];

MUST_USE struct error *format_for_reading(const char *name, const struct format **out);
MUST_USE struct error *format_for_writing(const char *name, const struct format **out);
/* The format that an output file's name asks for, or NULL. A further ".gz" is allowed. */
const struct format *format_of_path(const char *path);
/* Adds the names of the formats that dowse reads, or else of those that it writes, with commas between. */
void format_list_names(bool readable, struct buf *out);

/* Writes a whole document to `fd`, which stays open. `name` is for messages. */
MUST_USE struct error *format_write(const struct format *format, const struct profile *profile,
				    const struct render_options *options, int fd, const char *name, bool compress);
