/*
 * What dowse-static has in place of the parts of the C library that load shared libraries. Those would come from
 * whichever system it is copied to, and belong to another C library. cmake/static.cmake redirects the calls here.
 */
#pragma once

#include <pwd.h>

void *__wrap_dlopen(const char *path, int flags);
void *__wrap_dlsym(void *library, const char *name);
int __wrap_dlclose(void *library);
const char *__wrap_dlerror(void);

struct passwd *__wrap_getpwuid(uid_t uid);
int __wrap_getgrouplist(const char *user, gid_t group, gid_t *groups, int *count);
