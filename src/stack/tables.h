/* Building the kernel's unwind tables, a little at a time, so that a huge file holds up nothing else. */
#pragma once

#include "stack/maps.h"
#include "stack/spaces.h"

struct tables;

/* Takes over `identify`, the loaded program stack_identify(). */
struct tables *tables_new(const struct stack_maps *maps, int identify, struct notices *notices);
/* Accepts NULL. */
void tables_free(struct tables *tables);

/* Unloads the tables of images that are dropped. */
struct image_watcher *tables_watcher(struct tables *tables);

/* Queues the image's table, unless it has one, and hands the kernel any rules that have been deduced for it. */
void tables_want(struct tables *tables, struct image *image);
/* Says that the kernel found no table for `key`, where we have `image`. False if that is another file. */
MUST_USE bool tables_note_missing(struct tables *tables, const struct file_key *key, struct image *image);
/* Answers the kernel's question about a mapping: it holds `copy`, or if that is NULL, no file's code. */
void tables_note_copy(struct tables *tables, const struct copy_key *key, const struct mapping *copy);
/* Works on the queue until it is empty, or until the deadline. Returns whether work is left. */
bool tables_build(struct tables *tables, uint64_t deadline);
