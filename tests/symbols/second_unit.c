/* Linked before subject.c, so that the latter's parts of the DWARF are not at the start of their sections. */
static volatile long sum;

static inline __attribute__((always_inline)) void step(long value)
{
	if (__builtin_expect(value == 7, 0))
		sum = sum * 31 + 5;
	sum ^= value;
}

void elsewhere(long count)
{
	for (long i = 0; i < count; i++)
		step(i);
}
