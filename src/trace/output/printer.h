/* The consumer that shows what a D program traces: as DTrace's text, as JSON, or as a profile. */
#pragma once

#include "d/option/options.h"
#include "trace/session/session.h"

struct editor;
struct listener;
struct printer;
struct recorder;
struct stacks;

struct printer_config {
	const struct script *script;
	struct stacks *stacks;
	struct d_options *options; /* setopt() changes them. */
	struct notices *notices;
	pid_t target; /* Whose addresses %A names, or 0. */

	int fd; /* Stays the caller's. */
	const char *name;
	struct editor *editor;	   /* For the stacks of printf() and printa(), or NULL. */
	struct listener *listener; /* Or NULL. */
	bool prints_as_dtrace;	   /* So losses are not marked in what it prints. */

	/*
	 * If set, aggregations that have a stack among their keys and one number for a value go here, and are not
	 * printed. Its unit is worked out from the script.
	 */
	struct recorder *recorder;
	const char *only; /* If set, the name of the one that goes there. The others are then not shown at all. */
};

/* Whether `oformat` is one that the printer writes itself, as opposed to a format of profiles. */
bool printer_has_format(const char *oformat);
/* Whether the program has an aggregation that can go to a profile. */
bool printer_can_collect(const struct script *script);

NEVER_NULL struct printer *printer_new(const struct printer_config *config);
/* Accepts NULL. */
void printer_free(struct printer *printer);

/* A failed write ends tracing. If the reader of a pipe has left, the error's code is EPIPE. */
struct consumer *printer_consumer(struct printer *printer);
