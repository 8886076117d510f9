/* Calls each function of an allocator. Those that only some have are weak, so that one can be preloaded. */
#include <malloc.h>
#include <string.h>

#include "blocks.h"

#define OPTIONAL __attribute__((weak))

CASE(malloc, 100, malloc(n), free(p))
CASE(large, 3000000, malloc(n), free(p))
CASE(calloc, 110, calloc(11, n / 11), free(p))
CASE(realloc, 120, realloc(OPAQUE(p), n), free(p))
CASE(reallocarray, 130, reallocarray(OPAQUE(p), 13, n / 13), free(p))
CASE(memalign, 140, memalign(256, n), free(p))
CASE(aligned_alloc, 192, aligned_alloc(64, n), free(p))
CASE(posix_memalign, 150, posix_memalign(&p, 512, n) ? NULL : p, free(p))
CASE(valloc, 160, valloc(n), free(p))
CASE(strdup, 6, strdup(OPAQUE(&"hello"[0])), free(p))

/* jemalloc has none, and the C library's would give a block that its free() does not know. */
#if defined(__GLIBC__) && !defined(JEMALLOC)
CASE(pvalloc, 8192, pvalloc(n), free(p))
#endif

#ifdef JEMALLOC
OPTIONAL void *mallocx(size_t size, int flags);
OPTIONAL void *rallocx(void *block, size_t size, int flags);
OPTIONAL size_t xallocx(void *block, size_t size, size_t extra, int flags);
OPTIONAL void dallocx(void *block, int flags);
OPTIONAL void sdallocx(void *block, size_t size, int flags);

CASE(mallocx, 200, mallocx(n, 0), dallocx(p, 0))
CASE(sdallocx, 210, malloc(n), sdallocx(p, n, 0))
CASE(rallocx_twice, 5000, rallocx(mallocx(n, 0), n, 0), free(p))
CASE(xallocx_twice, 220, xallocx(p = malloc(n), n, 0, 0) >= n ? p : NULL, free(p))
#endif

#ifdef TCMALLOC
OPTIONAL void *tc_malloc(size_t size);
OPTIONAL void *tc_malloc_skip_new_handler(size_t size);
OPTIONAL void *tc_newarray(size_t size);
OPTIONAL void tc_deletearray(void *block);
OPTIONAL void tc_free(void *block);
OPTIONAL void tc_free_sized(void *block, size_t size);

CASE(tc_malloc, 200, tc_malloc(n), tc_free(p))
CASE(tc_skip, 210, tc_malloc_skip_new_handler(n), tc_free_sized(p, n))
CASE(tc_newarray, 220, tc_newarray(n), tc_deletearray(p))
#endif

#ifdef MIMALLOC
#include <mimalloc.h>
#pragma weak mi_zalloc
#pragma weak mi_free
#pragma weak mi_free_size
#pragma weak mi_free_aligned
#pragma weak mi_malloc_small
#pragma weak mi_mallocn
#pragma weak mi_malloc_aligned
#pragma weak mi_heap_get_default
#pragma weak mi_heap_malloc
#pragma weak mi_heap_calloc_aligned
#pragma weak mi_heap_recalloc
#pragma weak mi_rezalloc
#pragma weak mi_new_n
#pragma weak mi_new_reallocn
#pragma weak mi_strdup
#pragma weak mi_strndup

static char text[5000] = { [0 ... 4998] = 'x' };

CASE(mi_zalloc, 200, mi_zalloc(n), mi_free(p))
CASE(mi_small, 210, mi_malloc_small(n), mi_free_size(p, n))
CASE(mi_mallocn, 220, mi_mallocn(2, n / 2), mi_free(p))
CASE(mi_aligned, 230, mi_malloc_aligned(n, 1024), mi_free_aligned(p, 1024))
CASE(mi_heap, 240, mi_heap_malloc(mi_heap_get_default(), n), mi_free(p))
CASE(mi_heap_calloc, 250, mi_heap_calloc_aligned(mi_heap_get_default(), 5, n / 5, 128), mi_free(p))
CASE(mi_recalloc_twice, 260, mi_heap_recalloc(mi_heap_get_default(), mi_zalloc(n), 2, n / 2), mi_free(p))
CASE(mi_rezalloc_twice, 270, mi_rezalloc(mi_zalloc(n), n), mi_free(p))
CASE(mi_new_n, 280, mi_new_n(4, n / 4), mi_free(p))
CASE(mi_new_reallocn_twice, 290, mi_new_reallocn(mi_zalloc(n), 2, n / 2), mi_free(p))
CASE(mi_strdup, 5000, mi_strdup(text), mi_free(p))
CASE(mi_strndup, 301, mi_strndup(text, n - 1), mi_free(p))
#endif

/* It leaves the block that could not grow, and the one that did. */
FRAME static void resize(void)
{
	void *block = OPAQUE(malloc(1000));
	CHECK(!OPAQUE(realloc(OPAQUE(block), HUGE_SIZE)));
	CHECK(!OPAQUE(reallocarray(OPAQUE(block), HUGE_SIZE, 16)));
	OPAQUE(realloc(OPAQUE(malloc(20)), 700000));
	free(OPAQUE(realloc(OPAQUE(malloc(30)), OPAQUE(0))));
}

FRAME static void refuse(void)
{
	void *block;
	CHECK(!OPAQUE(malloc(HUGE_SIZE)));
	CHECK(!OPAQUE(calloc(HUGE_SIZE, 16)));
	CHECK(posix_memalign(&block, 64, HUGE_SIZE));
}

FRAME static void empty(void)
{
	for (int i = 0; i < OPAQUE(4); i++)
		CHECK(OPAQUE(malloc(OPAQUE(0))));
}

int main(void)
{
	resize();
	refuse();
	empty();
	return 0;
}
