/* The descriptors of actions and aggregating functions. */
#pragma once

#include "d/lang/builtin.h"

/* Each ends with an entry whose name is NULL. */
extern const struct builtin builtin_actions[];
extern const struct builtin builtin_aggregates[];

/*
 * The checks of stack(), and of ustack() and jstack(), whose signatures are "_stack(...)" and "_ustack(...)". They
 * leave only EXPR_INTEGER arguments, of which the first, if there is one, is the number of frames.
 */
bool check_stack(struct checker *checker, struct call *call);
bool check_ustack(struct checker *checker, struct call *call);
