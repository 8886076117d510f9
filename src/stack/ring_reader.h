/* Reading what bpf/stack sends: finished stacks, late copies to walk, samples, and the mappings of addresses. */
#pragma once

#include "stack/late_ids.h"
#include "stack/ring_reader_samples.h"
#include "stack/spool.h"
#include "stack/store.h"
#include "stack/tables.h"

/* What an id stands for. */
struct id_entry {
	enum stack_record_type type;
	uint32_t max_frames; /* Of a kernel stack that still has its probe's frames on top. Then 0. */
	union {
		const struct stack *stack;
		struct image *image; /* For a mapping id. NULL if its address is in no module. */
	};
	uint64_t bias;
};

struct ring_reader {
	/* Set by the owner. */
	struct stack_maps *maps;
	struct spaces *spaces;
	struct stack_store *store;
	struct tables *tables;
	struct perf_events *records; /* NULL until a process is followed. */
	struct notices *notices;

	struct cut_counts late_cuts;
	uint64_t late_count;
	struct sample_batch samples;
	uint64_t latest_sample_time;
	uint64_t sampling_ns;
	struct spool *spool;
	struct table by_id;
	struct late_ids late_ids;
	uint64_t records_read_at;
	struct stack_copy *copies; /* One for each slot of scratch memory. */
	struct frame_list frames;
	struct frame_list sample_frames;
};

MUST_USE struct error *ring_reader_open(struct ring_reader *reader);
void ring_reader_deinit(struct ring_reader *reader);

/* Brings the address spaces up to date. */
void ring_reader_read_records(struct ring_reader *reader);
/* Reads until the ring is empty or the deadline has passed. Returns whether more may be left. */
bool ring_reader_read(struct ring_reader *reader, uint64_t deadline);

/* NULL if it has not arrived. */
struct id_entry *ring_reader_find(const struct ring_reader *reader, uint64_t id);
/* Adds the user frames of a sample: its late copy's, or else those in the `count` words after `header`. */
enum stack_cut ring_reader_add_user_frames(struct ring_reader *reader, const struct stack_header *header, size_t count,
					   struct frame_list *frames);

/* ring_reader_samples.c */
void ring_reader_read_sample(struct ring_reader *reader, const struct sample_header *sent, size_t size);
/* See sample_queue_take(). */
void ring_reader_take_samples(struct ring_reader *reader, struct sample_batch *out);
