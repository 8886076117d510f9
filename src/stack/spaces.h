/*
 * The executable mappings of processes over time.
 *
 * A process that runs already is read from /proc. From then on, perf's timestamped records say what it maps, and when
 * it forks, execs and exits: the /proc entry of a short-lived child is gone before it can be read, and a question about
 * a moment ago must not be answered with the library that has since been loaded at the same address.
 *
 * Pids are those of dowse's own namespace, and times are on CLOCK_MONOTONIC.
 */
#pragma once

#include "stack/image.h"
#include "system/kernel/perf_events.h"

struct spaces;
/* One process, from its fork or exec to its next exec or its exit. */
struct space;

/* Servers move their code to huge pages. Where a mapping may be such a copy, its bytes decide when it is first used. */
enum mapping_origin { NOT_A_COPY, COPY_UNCHECKED, COPY_CONFIRMED, COPY_REFUTED };

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset; /* The place in the image that `start` stands for. */
	uint64_t time;	 /* When it was made. */
	struct image *image;
	enum mapping_origin origin;
};

#define SPACES_NOW UINT64_MAX

struct spaces *spaces_new(struct notices *notices);
/* Accepts NULL. */
void spaces_free(struct spaces *spaces);

/* Keeps every image's descriptor, which is what a probe is attached through. Otherwise only 256 are kept. */
void spaces_keep_files_open(struct spaces *spaces);

/* Opens files by way of the cache, which may be NULL. */
void spaces_share_files(struct spaces *spaces, struct file_cache *files);

/* The watcher is told of each image that is dropped, until spaces_free(). */
void spaces_watch_images(struct spaces *spaces, struct image_watcher *watcher);

/* Asks for the records that spaces_apply() needs. */
void spaces_request_records(struct perf_event_attr *attr);
/* Takes any record, in time order, and ignores those that say nothing about mappings. */
void spaces_apply(struct spaces *spaces, const struct perf_record *record);
/*
 * Says that the records cover every process, so that one read from /proc stays up to date. It reads those that are
 * running now, since one may exit just after its first event.
 */
void spaces_see_everything(struct spaces *spaces);
/*
 * Replaces what is known of a process with what /proc says now. With perf records, call it once, after the events are
 * open. Without them, call it whenever the mappings may have changed: a file that is known already is not reopened.
 */
MUST_USE struct error *spaces_read(struct spaces *spaces, pid_t pid);
/* Without perf records: says that the process has exited or runs a new program. */
void spaces_end(struct spaces *spaces, pid_t pid);
/* Frees what only questions about earlier times would need. Call it now and then: it is cheap. */
void spaces_forget_before(struct spaces *spaces, uint64_t time);

/* A process that is not known yet is read from /proc. NULL if that fails. Valid until spaces_forget_before(). */
struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time);
/* What was at `address` at `time`. False if nothing executable was. */
MUST_USE bool space_mapping(struct space *space, uint64_t address, uint64_t time, struct mapping *out);

/* Says that this range was no longer mapped from its file at `time`. */
void space_add_anonymous(struct space *space, uint64_t start, uint64_t end, uint64_t time);
/* Finds a confirmed copy of a file's code that has some of this range. */
MUST_USE bool space_find_copy(struct space *space, uint64_t start, uint64_t end, uint64_t time, struct mapping *out);

bool space_has_generated_code(const struct space *space);
/* The image that stands for all of it. */
struct image *space_generated_code(struct space *space);
/* The file whose code or data holds `address`, and the amount that its own addresses were moved by. Or NULL. */
struct image *space_module(struct space *space, uint64_t address, uint64_t time, uint64_t *bias);

/* NULL if there is none. */
struct image *spaces_image(const struct spaces *spaces, uint64_t id);

struct mapping_list VEC_OF(struct mapping);

/* Oldest first: where two overlap, the later one counts. The `image` of generated code is NULL here. */
const struct mapping_list *space_mappings(const struct space *space);
