/* Allocators of a program's own, and what can come between a call and its result. */
#include <csignal>
#include <cstring>
#include <new>
#include <sys/mman.h>

#include "blocks.h"

enum { ARENA, HEADER, POOL, SIGNAL, RETRY } static kind;
alignas(16) static char arena[1 << 16];
static char *next = arena;

static void *take(size_t size)
{
	void *block = next;
	next += size + 16;
	return block;
}

FRAME void *operator new(size_t size)
{
	if (kind == HEADER)
		return OPAQUE((char *)malloc(size + 16)) + 16;
	if (kind == POOL && next == arena)
		next = OPAQUE((char *)malloc(50000));
	if (kind == RETRY)
		std::get_new_handler()();
	return take(size);
}

FRAME void operator delete(void *block) noexcept
{
	if (kind == HEADER)
		free((char *)block - 16);
}

FRAME void operator delete(void *block, size_t) noexcept
{
	operator delete(block);
}

/* jemalloc as it is built with a prefix, and as Rust's crate builds it. The first calls the second. */
extern "C" FRAME void *_rjem_malloc(size_t size)
{
	return take(size);
}

extern "C" FRAME void *je_malloc(size_t size)
{
	if (kind == SIGNAL)
		raise(SIGUSR1);
	return OPAQUE((char *)_rjem_malloc(size + 8)) + 8;
}

extern "C" FRAME void je_free(void *)
{
}

extern "C" FRAME void _rjem_sdallocx(void *, size_t, int)
{
}

extern "C" FRAME void free_sized(void *, size_t)
{
}

/* mimalloc 3, which Debian does not have. */
extern "C" FRAME void *mi_theap_calloc(void *, size_t count, size_t size)
{
	return take(count * size);
}

extern "C" FRAME __attribute__((constructor)) void mi_process_init()
{
	CHECK(mmap(nullptr, 2 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

CASE(mi_theap, 140, mi_theap_calloc(nullptr, 2, n / 2), je_free(p))
CASE(je_malloc, 100, je_malloc(n), je_free(p))
CASE(rjem_malloc, 110, _rjem_malloc(n), _rjem_sdallocx(p, n, 0))
CASE(free_sized, 120, _rjem_malloc(n), free_sized(p, n))
CASE(arena, 130, operator new(n), operator delete(p))

FRAME static void with_header()
{
	kind = HEADER;
	operator delete(OPAQUE((char *)operator new(500)));
	OPAQUE((char *)operator new(200));
}

FRAME static void in_signal(int)
{
	OPAQUE((char *)malloc(33));
}

FRAME static void interrupted()
{
	kind = SIGNAL;
	signal(SIGUSR1, in_signal);
	OPAQUE((char *)je_malloc(300));
}

FRAME static void in_handler()
{
	kind = ARENA;
	OPAQUE((char *)operator new(44));
}

FRAME static void retried()
{
	kind = RETRY;
	std::set_new_handler(in_handler);
	OPAQUE((char *)operator new(400));
}

FRAME static void from_pool()
{
	kind = POOL;
	next = arena;
	operator delete(OPAQUE((char *)operator new(10)));
	OPAQUE((char *)operator new(20));
}

/* As if the blocks had been freed by a function that dowse does not know. */
FRAME static void unseen()
{
	for (int i = 0; i < OPAQUE(3); i++) {
		next = arena + sizeof(arena) / 2;
		OPAQUE((char *)_rjem_malloc(10));
	}
	CHECK(mmap(nullptr, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

int main(int argc, char **)
{
	if (argc > 1) {
		unseen();
		return 0;
	}
	with_header();
	interrupted();
	retried();
	from_pool();
	return 0;
}
