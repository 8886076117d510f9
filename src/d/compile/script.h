/* What a consumer needs to know of the compiled programs to read their records. */
#pragma once

#include "d/lang/tree.h"

struct script {
	/* The checked programs, with their clauses and aggregations. */
	const struct program *program;
	/* The statements that send data. A record names one by its index here. */
	VEC(const struct statement *) actions;
};
