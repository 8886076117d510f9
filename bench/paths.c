#include "paths.h"

typedef long step_function(unsigned path, unsigned depth, long (*leaf)(void));

static step_function *const steps[2 * PATH_FRAMES];

/* Each depth has two functions, with frames of different sizes. One bit of the path chooses, and serves twice. */
#define STEP(number)                                                                                                   \
	static long step_##number(unsigned path, unsigned depth, long (*leaf)(void))                                   \
	{                                                                                                              \
		volatile long locals[1 + (number) % 13];                                                               \
		locals[0] = (number);                                                                                  \
		if (++depth == PATH_FRAMES)                                                                            \
			return leaf() + locals[0];                                                                     \
		return steps[2 * depth + (path >> depth % (PATH_FRAMES / 2) & 1)](path, depth, leaf) + locals[0];      \
	}
#define NAME(number) step_##number,
#define EIGHT(EACH, tens)                                                                                              \
	EACH(tens##0) EACH(tens##1) EACH(tens##2) EACH(tens##3) EACH(tens##4) EACH(tens##5) EACH(tens##6) EACH(tens##7)
#define ALL(EACH) EIGHT(EACH, 1) EIGHT(EACH, 2) EIGHT(EACH, 3) EIGHT(EACH, 4) EIGHT(EACH, 5) EIGHT(EACH, 6)

ALL(STEP)

static step_function *const steps[2 * PATH_FRAMES] = { ALL(NAME) };

long call_down_path(unsigned path, long (*leaf)(void))
{
	return steps[path & 1](path, 0, leaf);
}
