#include "trace/provider/async/spawns.h"

void spawns_find(struct task_model *model, size_t first_kind)
{
	for (size_t i = first_kind; i < model->kinds.count; i++)
		model->kinds.items[i].hides_spawns = true;
}
