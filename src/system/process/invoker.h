/* The user behind sudo, who should run the profiled program and own what is written. Portable. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

struct invoker {
	uid_t uid;
	gid_t gid;
};

/* False unless we are root by way of sudo. */
MUST_USE bool invoker_find(struct invoker *out);
/* For a child: takes that user's ids and groups, if there is such a user. On failure errno is set. */
MUST_USE bool invoker_become(void);
