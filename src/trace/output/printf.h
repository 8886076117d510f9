/* The formats of printf() and printa(), and values as plain text. */
#pragma once

#include "trace/output/command.h"
#include "trace/output/report.h"

/* Where text goes, and what is needed to make it. */
struct pen {
	struct buf *out;
	const struct d_options *options;
	struct names *names;
	bool for_terminal;	 /* Control bytes from a target are spelt out. */
	struct command *command; /* If `out` is the text of one. */
};

void pen_add_string(const struct pen *pen, const char *text, size_t size, bool is_literal, int width);
/* A newline, then a line for each frame. */
void pen_add_stack(const struct pen *pen, const struct named_stack *stack, int indent, int width);

/* For printa(), `values` are the keys of the report's row, whose cells %@ shows. Otherwise `report` is NULL. */
void pen_add_formatted(const struct pen *pen, const struct print_format *format, const struct value_list *values,
		       const struct report *report, const struct row *row);
