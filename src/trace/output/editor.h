/* The options that choose and trim a profile's stacks, applied to the stacks that a script prints. */
#pragma once

#include "profile/transform.h"
#include "trace/output/aggregate.h"

struct editor;

/*
 * Of the transforms, it heeds focus, ignore, skip_after, hide_runtime and fold_recursion. `lines` shows inlined calls
 * too.
 */
MUST_USE struct error *editor_new(const struct transforms *transforms, bool lines, struct stack_store *store,
				  struct editor **out);
/* Accepts NULL. Stacks that it made last until then. */
void editor_free(struct editor *editor);

/* Edits the stacks among values that are shown together. False if they are to be left out. */
bool editor_edit_values(struct editor *editor, struct value_list *values);
/* The same for each key of a count or sum, whose rows may merge. Call it late, when debug files have arrived. */
void editor_edit_aggregate(struct editor *editor, struct aggregate *aggregate);

/* Warns of options that left nothing, or matched nothing. */
void editor_report(const struct editor *editor, struct notices *notices);
