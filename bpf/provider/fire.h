/* For entry functions that serve several probes of src/trace/provider/stable.h. */
#pragma once

#include "abi/stable.h"
#include "d/firing.h"

/* A constant to the verifier, so a probe that is not enabled costs nothing, even to load. */
INLINE bool enabled(enum stable_site site)
{
	return CONSTANT(enabled_sites) >> site & 1;
}

/* `task` is 0 for the current one. */
INLINE void fire_for(void *ctx, enum stable_site site, u64 task, u64 arg0, u64 arg1, u64 arg2)
{
	struct firing *firing = enabled(site) ? firing_begin_for(site, task) : NULL;
	if (!firing)
		return;
	firing->arg[0] = arg0;
	firing->arg[1] = arg1;
	firing->arg[2] = arg2;
	firing_run(ctx, firing);
}

INLINE void fire(void *ctx, enum stable_site site, u64 arg0, u64 arg1, u64 arg2)
{
	fire_for(ctx, site, 0, arg0, arg1, arg2);
}

INLINE bool is_first_thread(u64 task)
{
	return KERNEL_MEMBER(u64, task, task_struct, group_leader) == task;
}
