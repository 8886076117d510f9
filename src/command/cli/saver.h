/* Writes a recording to a .dowse file as it is made, so that whatever ends dowse leaves a file that opens. Portable. */
#pragma once

#include "base/notice.h"
#include "profile/format/destination.h"
#include "record/file.h"

/* Set it up with saver_init(), and do not move it. */
struct saver {
	struct recording_sink sink;
	struct destination *destination;
	const char *name;
	struct notices *notices;
	struct recording_writer writer;
	struct buf unwritten;
	int fd;
	bool has_chunk; /* One whole chunk is in the file. */
	struct error *failure;
};

/* A file that is there already stays until the first chunk with events is written. The arguments stay the caller's. */
void saver_init(struct saver *saver, struct destination *destination, const char *name, struct notices *notices);
void saver_deinit(struct saver *saver);

/* After the last chunk: says why the file is not whole, if it is not. */
MUST_USE struct error *saver_finish(struct saver *saver);
