/* The small files in which flamegraph.pl's users say how functions should look, one function to a line. */
#pragma once

#include "base/error.h"
#include "base/table.h"

/* Gives each line that is not blank to `read_line`, which may change it. An error gains the line's place. */
MUST_USE struct error *name_file_read(const char *path, struct error *(*read_line)(void *context, char *line),
				      void *context);

/* What --nameattr may give a function. Each is NULL if it is not given. */
struct name_attributes {
	const char *title;
	const char *href;
	const char *target;
	const char *class;
	const char *id;
};

struct attribute_table {
	struct table by_name; /* Of struct name_attributes. */
	struct arena arena;
};

/* Adds to a zeroed table. A NULL `path` adds nothing. */
MUST_USE struct error *attribute_table_read(struct attribute_table *table, const char *path);
void attribute_table_deinit(struct attribute_table *table);
