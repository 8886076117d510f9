#include "system/process/invoker.h"

#include <grp.h>
#include <limits.h>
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

const struct invoker_account *invoker_look_up(struct arena *arena)
{
	struct invoker ids;
	if (!invoker_find(&ids))
		return NULL;
	struct invoker_account *account = ARENA_NEW(arena, struct invoker_account);
	*account = (struct invoker_account){ .ids = ids, .groups = &account->ids.gid, .group_count = 1 };
	const struct passwd *user = getpwuid(ids.uid);
	if (!user)
		return account;

	account->name = arena_strdup(arena, user->pw_name);
	account->home = arena_strdup(arena, user->pw_dir);
	ARENA_PUSH(arena, &account->variables, arena_printf(arena, "HOME=%s", account->home));
	ARENA_PUSH(arena, &account->variables, arena_printf(arena, "USER=%s", account->name));
	ARENA_PUSH(arena, &account->variables, arena_printf(arena, "LOGNAME=%s", account->name));

	int count = NGROUPS_MAX;
	gid_t *groups = ARENA_ARRAY(arena, gid_t, count);
	/* macOS takes them as ints. */
	if (getgrouplist(account->name, ids.gid, (void *)groups, &count) >= 0) {
		account->groups = groups;
		account->group_count = count;
	}
	return account;
}

static bool take_groups(const struct invoker_account *account)
{
#ifdef __APPLE__
	/* A list can hold only 16 there, and users are often in more. */
	if (account->name)
		return initgroups(account->name, account->ids.gid) == 0;
#endif
	return setgroups(account->group_count, account->groups) == 0;
}

bool invoker_become(const struct invoker_account *account)
{
	return !account || (take_groups(account) && setgid(account->ids.gid) == 0 && setuid(account->ids.uid) == 0);
}
