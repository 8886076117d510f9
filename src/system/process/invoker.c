#include "system/process/invoker.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_id(const char *variable, uint32_t *out)
{
	const char *text = getenv(variable);
	if (!text)
		return false;
	char *end;
	unsigned long long id = strtoull(text, &end, 10);
	*out = id;
	return end != text && *end == '\0' && id < UINT32_MAX;
}

bool invoker_find(struct invoker *out)
{
	return geteuid() == 0 && read_id("SUDO_UID", &out->uid) && read_id("SUDO_GID", &out->gid) && out->uid != 0;
}

bool invoker_become(void)
{
	struct invoker invoker;
	if (!invoker_find(&invoker))
		return true;
	const struct passwd *user = getpwuid(invoker.uid);
	return (user ? initgroups(user->pw_name, invoker.gid) : setgroups(1, &invoker.gid)) == 0 &&
	       setgid(invoker.gid) == 0 && setuid(invoker.uid) == 0;
}
