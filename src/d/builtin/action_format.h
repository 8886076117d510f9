/* The checks of the actions that take a format. */
#pragma once

#include "d/lang/builtin.h"

/* printf() and system() */
bool check_printf(struct checker *checker, struct call *call);
bool check_freopen(struct checker *checker, struct call *call);
bool check_printa(struct checker *checker, struct call *call);

/* Adds the argument at `index` to the action's aggregations. `tag` is for one that is no aggregation. */
bool take_aggregation(struct checker *checker, struct call *call, size_t index, const char *tag);
