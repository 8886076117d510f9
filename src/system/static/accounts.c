/*
 * Users and their groups, without NSS in this process. The system's own getent asks LDAP and the like. Where it is
 * missing or has no answer, the files in /etc are read.
 */
#include <grp.h>
#include <stdio.h>

#include "base/text.h"
#include "system/process/utility.h"
#include "system/static/replacements.h"

/* Not looked up in PATH: this runs as root, on behalf of a user. */
#define GETENT "/usr/bin/getent"

struct group_list {
	gid_t *items;
	int capacity;
	int count; /* May pass the capacity. */
};

static bool ask_getent(const char *database, const char *key, struct buf *answer)
{
	struct error *error = utility_run(UTILITY_WORDS(GETENT, database, key), answer);
	bool is_answered = !error && answer->size;
	error_free(error); /* The caller turns to the files. */
	return is_answered;
}

struct passwd *__wrap_getpwuid(uid_t uid)
{
	AUTO_FREE char *key = xasprintf("%u", uid);
	AUTO_BUF struct buf answer = { 0 };
	FILE *file = ask_getent("passwd", key, &answer) ? fmemopen(answer.data, answer.size, "r")
							: fopen("/etc/passwd", "re");
	if (!file)
		return NULL;
	struct passwd *account;
	while ((account = fgetpwent(file)) && account->pw_uid != uid)
		continue;
	fclose(file);
	return account;
}

static void add_group(struct group_list *list, gid_t group)
{
	for (int i = 0; i < MIN(list->count, list->capacity); i++) {
		if (list->items[i] == group)
			return;
	}
	if (list->count < list->capacity)
		list->items[list->count] = group;
	list->count++;
}

/* The answer is the user's name, and then the numbers. */
static bool add_groups_from_getent(struct group_list *list, const char *user)
{
	AUTO_BUF struct buf answer = { 0 };
	if (!ask_getent("initgroups", user, &answer) || !text_starts_with(buf_text(&answer), user))
		return false;
	char *end;
	for (const char *at = buf_text(&answer) + strlen(user);; at = end) {
		gid_t group = strtoul(at, &end, 10);
		if (end == at)
			return true;
		add_group(list, group);
	}
}

static void add_groups_from_file(struct group_list *list, const char *user)
{
	FILE *file = fopen("/etc/group", "re");
	if (!file)
		return;
	for (const struct group *group; (group = fgetgrent(file));) {
		for (char *const *member = group->gr_mem; *member; member++) {
			if (text_equal(*member, user))
				add_group(list, group->gr_gid);
		}
	}
	fclose(file);
}

int __wrap_getgrouplist(const char *user, gid_t group, gid_t *groups, int *count)
{
	struct group_list list = { .items = groups, .capacity = *count };
	add_group(&list, group);
	if (!add_groups_from_getent(&list, user))
		add_groups_from_file(&list, user);
	*count = list.count;
	return list.count <= list.capacity ? list.count : -1;
}
