/* The user behind sudo, who should run the profiled program and own what is written. Portable. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

struct invoker {
	uid_t uid;
	gid_t gid;
};

/* False unless we are root by way of sudo. */
MUST_USE bool invoker_find(struct invoker *out);

/* All that a child needs to become that user. dowse has threads, so it is looked up before the fork. */
struct invoker_account {
	struct invoker ids;
	gid_t *groups;
	int group_count;
	const char *name; /* These two are NULL, and there are no variables, if the user has only a number. */
	const char *home;
	struct string_list variables; /* HOME, USER and LOGNAME, which sudo has set to root's, as NAME=VALUE. */
};

/* NULL unless we are root by way of sudo. */
const struct invoker_account *invoker_look_up(struct arena *arena);
/* For a child: takes the ids and groups. Does nothing with NULL. On failure errno is set. */
MUST_USE bool invoker_become(const struct invoker_account *account);
