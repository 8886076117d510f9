/*
 * Samples are a Poisson process over the bytes that are allocated, so a block of x intervals holds one with the
 * chance 1 - exp(-x). Such a process has no memory. So each block is drawn afresh, and there is no count of the bytes
 * to go that a new thread or a fork could get wrong. A block of no bytes is drawn as one of 1 byte.
 */
inline uint64_t INTERVAL = $8;	/* At most ONE. 0 samples every block. */
inline uint64_t ONE = 1 << 30;	/* Of the fractions here. */

/* (1 - exp(-x)) / x to six digits, for x below 16: a series for x / 64, and then six steps from x to 2x. */
inline uint64_t series[uint64_t x] = ONE - x / 2 + x * x / ONE / 6;
inline uint64_t twice[uint64_t x, uint64_t y] = y - x * y / ONE * y / ONE / 2;
inline uint64_t eightfold[uint64_t x, uint64_t y] = twice[x / 2, twice[x / 4, twice[x / 8, y]]];
inline uint64_t per_interval[uint64_t x] = eightfold[x, eightfold[x / 8, series[x / 64]]];

/* A first draw, with the chance x, turns most blocks away at little cost. The second has the rest of the chance. */
inline bool passes_first[uint64_t size] = ((uint64_t)rand() << 31 | rand()) % (INTERVAL + !INTERVAL) < size;
inline bool passes_second[uint64_t x] = rand() / 2 < per_interval[x] * (x > ONE ? x : ONE) / ONE;
inline bool holds_sample[uint64_t size] =
	size >= 16 * INTERVAL || (passes_first[size] && passes_second[size * ONE / (INTERVAL + !INTERVAL)]);
inline bool is_drawn[uint64_t size] = !INTERVAL || holds_sample[size + !size];
