/*
 * The archives of elfutils 0.192, as in Debian 13, call these wrappers of <search.h> but do not contain them (elfutils
 * bug 32293). Its tree starts with the root, followed by a lock that is used only in its experimental thread-safe
 * build. They are weak, because some distributions have mended the archives.
 */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION == 192
#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* Only the archives call them. */

__attribute__((weak)) void eu_search_tree_init(void **root)
{
	*root = NULL;
}

__attribute__((weak)) void eu_search_tree_fini(void **root, void (*release)(void *))
{
	tdestroy(*root, release);
	*root = NULL;
}

__attribute__((weak)) void *eu_tsearch(const void *key, void **root, comparison_fn_t compare)
{
	return tsearch(key, root, compare);
}

__attribute__((weak)) void *eu_tfind(const void *key, void **root, comparison_fn_t compare)
{
	return tfind(key, root, compare);
}

#endif
