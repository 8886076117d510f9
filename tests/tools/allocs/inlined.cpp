/* An operator new that is inlined at each call here. With POOL it has memory of its own, and otherwise calls malloc().
 */
#include <new>

#include "blocks.h"

alignas(16) static char arena[1 << 20];
static char *next = arena;

#ifdef POOL
enum { IS_POOL = 1 };
#else
enum { IS_POOL = 0 };
#endif

void *operator new(size_t size)
{
	return IS_POOL ? next += size + 16 : malloc(size);
}

void operator delete(void *block) noexcept
{
	if (!IS_POOL)
		free(block);
}

void operator delete(void *block, size_t) noexcept
{
	operator delete(block);
}

__attribute__((flatten)) FRAME static void inlined()
{
	for (int i = 0; i < OPAQUE(1000); i++)
		OPAQUE((char *)operator new(40));
}

/* With an argument, it also makes a call that is not inlined. */
int main(int argc, char **)
{
	OPAQUE(next);
	inlined();
	void *(*volatile call)(size_t) = operator new;
	if (argc > 1)
		call(8);
	return 0;
}
