/*
 * The recording: events, and the tables that they refer to. Every output is a fold over it. Portable.
 *
 * It is handed to its sinks a chunk at a time. A chunk is the events and the rows that were added since the last one.
 * Events go once they have been handed over, and the tables start afresh when they are large, so memory stays flat.
 *
 * Row 0 of each table stands for "none", and a row refers only to rows before it.
 */
#pragma once

#include "base/vec.h"
#include "record/event.h"

#define TRUNCATED_FRAME "[truncated]"
#define UNSURE_SUFFIX " [unsure]"
#define UNSAMPLED_FRAME "[unsampled]"
/* Every output that drops have touched has this, and then what was lost. */
#define INCOMPLETE_MARK "INCOMPLETE, so the numbers may be wrong: "

/* The labels at the root of a waker's stack. */
#define WAKER_TIMER "[timer]"
#define WAKER_SOFTIRQ "[softirq]"
#define WAKER_INTERRUPT "[interrupt]"
#define WAKER_NOT_TRACED "[not traced]"
#define WAKER_UNKNOWN "[unknown waker]"
#define WAKER_NOT_YET "[still waiting]"

struct elf_file;
struct namer;

/* The numbers of these two are stored in files. */
enum recording_mode {
	RECORDING_ON_CPU = 0,
	RECORDING_OFF_CPU = 1,
	RECORDING_WALL = 2,
	RECORDING_COUNTS = 3, /* Of a D program, without times. */
	RECORDING_ASYNC = 4,  /* The lives of tasks, without times or threads. */
	RECORDING_MODES,
};

enum recorded_kind {
	RECORDED_NATIVE = 0, /* Its address is the file's own. */
	RECORDED_KERNEL = 1, /* Its address counts from its symbol, so a file does not give the kernel's place away. */
	RECORDED_GENERATED = 2, /* Its address is the process's. */
	RECORDED_LABEL = 3,	/* Not code: a mark such as [truncated], or a key of an aggregation. */
	/* These are known by name. Their module stands for a source file, and their address is a line. */
	RECORDED_FUNCTION = 4,
	RECORDED_INLINED = 5,
	RECORDED_FUTURE = 6,
	RECORDED_KINDS,
};

/* A file, a part of the kernel, all the generated code of one process, or a source file. Texts are rows of the strings.
 */
struct recorded_module {
	uint32_t id; /* Unlike its row, this stays the same when the tables start afresh. */
	uint32_t path;
	uint32_t build_id; /* In hex. */
	bool is_program;
	uint64_t start; /* The addresses of its code, and where that is in the file. */
	uint64_t limit;
	uint64_t file_offset;
	uint64_t size; /* These two tell a file that has no build id from a later one. */
	uint64_t modified;
	struct elf_file *file; /* Lent while dowse records, for the chunks that add frames in it. */
};

/* A thread that takes a new name gets a new row. */
struct recorded_thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t name;
};

struct recorded_frame {
	uint64_t address;
	uint32_t module;
	uint32_t symbol; /* What it was called at the time. Generated code may get a late name instead. */
	uint8_t kind;	 /* An enum recorded_kind. */
	bool is_return;	 /* The address follows a call, so it is named by the byte before. */
	bool is_unsure;	 /* Other generated code was there at about that time. */
};

struct recorded_stack {
	uint32_t parent;
	uint32_t frame;
};

/* For generated code that had no name when it was sampled. */
struct late_name {
	uint32_t module_id;
	uint64_t address; /* As in its frames. */
	uint32_t symbol;
	bool is_unsure;
};

struct recording_start {
	uint8_t mode;	    /* An enum recording_mode. */
	uint64_t period_ns; /* Between samples, or 0. */
	uint64_t clock_ns;  /* CLOCK_MONOTONIC and CLOCK_REALTIME, at one moment. */
	uint64_t date_ns;
	char unit[64]; /* Of weights, under RECORDING_COUNTS. */
};

struct recording_end {
	uint64_t elapsed_ns;
	uint64_t cpu_ns; /* By the kernel's count, or 0. */
	uint64_t lost;
	char losses[256]; /* What makes the weights unsure, as in "2 aggregation drops". Empty if nothing does. */
};

struct row_counts {
	size_t strings, modules, threads, frames, stacks;
};

struct recording {
	struct recording_start start;
	struct recording_end end; /* Once `is_over`. */
	bool is_over;		  /* No chunk follows this one. */
	struct namer *namer;	  /* NULL if the frames' symbols are all that there is. */

	struct string_list strings;
	VEC(struct recorded_module) modules;
	VEC(struct recorded_thread) threads;
	VEC(struct recorded_frame) frames;
	VEC(struct recorded_stack) stacks;
	bool is_fresh;	       /* The tables have started afresh with this chunk. */
	struct row_counts old; /* The rows that came before this chunk. */

	VEC(struct event) events; /* In no order, except that the pieces of a wait come in theirs. */
	VEC(struct late_name) late_names;
	struct arena arena; /* For the strings. */
};

struct recording_sink {
	void (*take)(struct recording_sink *sink, const struct recording *recording);
	struct recording_sink *next;
};

void recording_init(struct recording *recording);
void recording_deinit(struct recording *recording);

/* Empties the tables. Only between chunks. */
void recording_start_afresh(struct recording *recording);
/* Returns the row of a copy. */
uint32_t recording_add_string(struct recording *recording, const char *text, size_t length);
/* Gives the chunk to each of a list of sinks, and starts the next. */
void recording_hand_over(struct recording *recording, struct recording_sink *sinks);
