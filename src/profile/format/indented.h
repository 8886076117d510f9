/* A call tree drawn by indentation, callers first, as Apple's tools print it. */
#pragma once

#include "profile/format/import.h"

struct indented_row {
	size_t indent;
	uint32_t frame;
	bool includes_callees; /* Its numbers are totals, from which those of the rows under it must be taken. */
	double weight;
	double events; /* An exact total beside a rounded weight, or 0. When none are left, neither is any weight. */
	uint32_t node;
};

struct indented_tree {
	struct import *import;
	VEC(struct indented_row) open; /* The last row and its callers. */
};

void indented_tree_deinit(struct indented_tree *tree);

/* Ends the rows that are indented this far or more, which leaves the callers of the next row. 0 ends them all. */
void indented_tree_close(struct indented_tree *tree, size_t indent);
MUST_USE struct error *indented_tree_add(struct indented_tree *tree, struct indented_row row);
