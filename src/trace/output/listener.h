/* Lets a tool's C code take what its script prints, for the parts of a report that D cannot make. */
#pragma once

#include "trace/output/layout.h"

struct editor;
struct recorder;

/*
 * Each function is optional. Formats are given as the script wrote them, so their first word can tell them apart.
 * Stacks and names among the values last until finish() returns, and strings only during the call.
 */
struct listener {
	/* Before any record, while a program that dowse has launched is still held. `target` may be 0. */
	void (*start)(struct listener *listener, pid_t target);
	/* These two return whether they took it. If not, it is printed. Records come in the order of their times. */
	bool (*printf)(struct listener *listener, const struct clause_record *record, const char *format,
		       const struct value_list *values);
	bool (*printa)(struct listener *listener, const char *format, const struct report *report);
	/*
	 * For a script whose aggregations are all sums: takes each change as it leaves the kernel, in no order, so that
	 * the aggregations stay empty.
	 */
	void (*update)(struct listener *listener, const char *aggregation, const struct value_list *keys,
		       int64_t change);
	/* After the records of END. */
	void (*finish)(struct listener *listener);
	/* It starts the recorder and fills it. Aggregations with stacks then come to printa() like any other. */
	bool draws_alone;
	bool forgives_timers; /* Its samples only share out time that it measures, so a missed one is no loss. */
	bool hides_stacks;    /* The script takes them for its own use, so cut ones are not worth a warning. */
	bool reads_sources;   /* It needs inlined calls and lines, whatever the user asked for. */
	const char *loss;     /* NULL, or one that only the listener knows of, in a few words, for a profile's mark. */

	struct session *session; /* The tracer sets this. */

	/* The printer sets these. */
	struct page *page;
	const struct layout *layout;
	struct editor *editor;	   /* NULL unless the options of stacks apply to the text. */
	struct recorder *recorder; /* NULL unless there is a profile. It has been started. */
	bool is_incomplete;	   /* Something was lost, and the report has been marked. Up to date from END on. */
};

/* Prints as D's printf() does, and so also in JSON. The values must suit the format. */
void listener_print(struct listener *listener, const char *format, const struct value *values, size_t count);
#define LISTENER_PRINT(listener, format, ...)                                                                          \
	listener_print(listener, format, (struct value[]){ __VA_ARGS__ }, ARRAY_LEN(((struct value[]){ __VA_ARGS__ })))

/*
 * Visits each element of the script's global associative array `name`, even while tracing. The values are its members,
 * or itself if it is no struct, and then its keys. An element that changes meanwhile may be torn.
 */
MUST_USE struct error *listener_read_array(struct listener *listener, const char *name,
					   void (*visit)(void *context, const struct value_list *values),
					   void *context);

struct value value_of_integer(int64_t integer);
struct value value_of_string(const char *text);
struct value value_of_stack(const struct named_stack *stack);
