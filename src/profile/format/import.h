/* What importers share: lines with their numbers, plain names, limits, and the reporting of bad lines. */
#pragma once

#include "profile/format/input.h"
#include "profile/format/read.h"
#include "profile/format/scan.h"

enum {
	IMPORT_DEEPEST_STACK = 1 << 16,
	IMPORT_MOST_NODES = 1 << 26,
	IMPORT_LARGEST_WHOLE = 1 << 30, /* In bytes, of a format that cannot be read as a stream. */
	IMPORT_COMPLAINTS_SHOWN = 10,
};

struct import {
	const char *name; /* Of the input. The caller adds it to errors. */
	const struct read_options *options;
	struct profile *profile; /* Empty at the start. */
	struct input *input;
	struct buf head; /* The start of the input, as `detect` saw it. */

	struct span lines; /* Read from the input, and not yet handed out. */
	uint64_t line_number;
	uint64_t complaints;
	double scale;	    /* What the profile's unit makes of a 1 in the input. */
	double weight_read; /* In that unit, before --samples replaces it. */

	const char *chosen;	  /* Of the events, maps or units that the input has: see import_choose(). */
	struct table passed_over; /* The names of the others. */

	struct index_list stack; /* The frames of the sample being read, in the input's order. */
	struct table plain_names;
	struct buf scratch;
};

/* Gives the next line, tidied, or NULL at the end. It may be changed, and lasts until the next call. */
MUST_USE struct error *import_line(struct import *import, char **line);
/* For an importer that takes lines from the input and counts them itself: numbers one that is too long. */
MUST_USE struct error *import_place_input_error(const struct import *import, struct error *error);
/* Calls `read` for each line. */
MUST_USE struct error *import_each_line(struct import *import, struct error *(*read)(void *state, char *line),
					void *state);

/* For formats that are not made of lines: calls `read` for each block after the first `skip` bytes. */
MUST_USE struct error *import_each_block(struct import *import, size_t skip,
					 struct error *(*read)(void *state, struct span block), void *state);

/*
 * Whether to read a record of the kind `name`, in a format that can mix kinds whose numbers must not be added up. The
 * kind that --event names is read, or else the first. The user hears of the rest.
 */
bool import_choose(struct import *import, const char *name);

/* Reports the present line as bad, and carries on. */
void import_complain(struct import *import, const char *problem, const char *line);
void import_complain_at(struct import *import, uint64_t line_number, const char *problem, const char *line);
/* An error about the present line. */
NEW_ERROR import_error(const struct import *import, const char *format, ...) PRINTF_LIKE(2, 3);
/* The error for a number that scan_number() found ambiguous. */
NEW_ERROR import_ambiguous_number(const struct import *import, const char *number);

/* For formats that do not say what their numbers count: takes the unit from the options. */
void import_assume_unit(struct import *import);
/* The sample that a bare number stands for. */
struct profile_sample import_amount(const struct import *import, double amount);

/* Like profile_frame(), but demangles the name, and makes up one from the module if there is none. */
uint32_t import_frame(struct import *import, struct frame frame);
/* Like profile_add(), but heeds --samples. */
void import_add(struct import *import, uint32_t node, struct profile_sample sample);
/* The limits. */
MUST_USE struct error *import_check_nodes(const struct profile *profile);
MUST_USE struct error *import_check_whole(size_t size);
MUST_USE struct error *import_check_depth(const struct import *import, size_t depth);
/* Adds a frame to `stack`. */
MUST_USE struct error *import_push(struct import *import, uint32_t frame);

enum stack_order { ROOT_FIRST, LEAF_FIRST };

/* Empties `stack`, and gives the node that it leads to from `base`. */
MUST_USE struct error *import_pop_stack(struct import *import, uint32_t base, enum stack_order order, uint32_t *node);
/* The same, and counts a sample there. */
MUST_USE struct error *import_add_stack(struct import *import, uint32_t base, enum stack_order order,
					struct profile_sample sample);
