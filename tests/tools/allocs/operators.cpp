/* Calls each operator new and delete, and makes new fail in each way. */
#include <new>

#include "blocks.h"

static constexpr std::align_val_t wide{ 64 };
using std::nothrow;

CASE(new, 101, operator new(n), operator delete(p))
CASE(array, 102, operator new[](n), operator delete[](p))
CASE(sized, 103, operator new(n), operator delete(p, n))
CASE(sized_array, 104, operator new[](n), operator delete[](p, n))
CASE(nothrow, 105, operator new(n, nothrow), operator delete(p, nothrow))
CASE(nothrow_array, 106, operator new[](n, nothrow), operator delete[](p, nothrow))
CASE(aligned, 128, operator new(n, wide), operator delete(p, wide))
CASE(aligned_array, 192, operator new[](n, wide), operator delete[](p, wide))
CASE(aligned_sized, 256, operator new(n, wide), operator delete(p, n, wide))
CASE(aligned_sized_array, 320, operator new[](n, wide), operator delete[](p, n, wide))
CASE(aligned_nothrow, 384, operator new(n, wide, nothrow), operator delete(p, wide, nothrow))
CASE(aligned_nothrow_array, 448, operator new[](n, wide, nothrow), operator delete[](p, wide, nothrow))

FRAME static void in_handler()
{
	OPAQUE((char *)operator new(77));
	std::set_new_handler(nullptr);
}

/* Deeper than the new that has thrown, where a call could be taken for one of that's own. */
FRAME static void after_throw()
{
	char room[2000];
	OPAQUE(&room[0]);
	OPAQUE((char *)malloc(88));
	OPAQUE((char *)operator new(99));
}

FRAME static void fail()
{
	try {
		OPAQUE((char *)operator new(HUGE_SIZE));
	} catch (const std::bad_alloc &) {
		return;
	}
	abort();
}

/* Debian's mimalloc is built as C, and aborts in place of a throw. */
int main(int argc, char **)
{
	CHECK(!OPAQUE((char *)operator new(HUGE_SIZE, nothrow)));
	if (argc > 1) {
		fail();
		after_throw();
		std::set_new_handler(in_handler);
		fail();
	}
	return 0;
}
