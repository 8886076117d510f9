#include "profile/format/indented.h"

void indented_tree_deinit(struct indented_tree *tree)
{
	vec_deinit(&tree->open);
}

void indented_tree_close(struct indented_tree *tree, size_t indent)
{
	while (tree->open.count && VEC_LAST(&tree->open)->indent >= indent) {
		const struct indented_row *row = &tree->open.items[--tree->open.count];
		if (row->weight > 0)
			import_add(tree->import, row->node, import_amount(tree->import, row->weight));
	}
}

struct error *indented_tree_add(struct indented_tree *tree, struct indented_row row)
{
	indented_tree_close(tree, row.indent);
	TRY(import_check_depth(tree->import, tree->open.count + 1));
	TRY(import_check_nodes(tree->import->profile));
	struct indented_row *caller = tree->open.count ? VEC_LAST(&tree->open) : NULL;
	if (caller && caller->includes_callees) {
		bool had_events = caller->events > 0;
		caller->events -= row.events;
		caller->weight = had_events && caller->events <= 0 ? 0 : caller->weight - row.weight;
	}
	row.node = profile_child(tree->import->profile, caller ? caller->node : PROFILE_ROOT, row.frame);
	VEC_PUSH(&tree->open, row);
	return NULL;
}
