/* dowse and libdw both ask for libdebuginfod, and go on without it. */
#include "base/macros.h"
#include "system/static/replacements.h"

void *__wrap_dlopen(UNUSED const char *path, UNUSED int flags)
{
	return NULL;
}

void *__wrap_dlsym(UNUSED void *library, UNUSED const char *name)
{
	return NULL;
}

int __wrap_dlclose(UNUSED void *library)
{
	return -1;
}

const char *__wrap_dlerror(void)
{
	return "this static dowse cannot load libraries";
}
