/* Calls functions of every shape a known number of times. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "fixture.h"

OPAQUE long twelve(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l)
{
	return a + b + c + d + e + f + g + h + i + j + k + l;
}

OPAQUE long square(long value)
{
	return value * value;
}

long square_alias(long value) __attribute__((weak, alias("square")));

/* Nothing but a jump, so its entry and its return are one instruction. */
OPAQUE long forward(long value)
{
	return square(value);
}

OPAQUE long forward_by_pointer(long (*function)(long), long value)
{
	return function(value);
}

OPAQUE __attribute__((cold)) long rarely(long value)
{
	return -value;
}

OPAQUE long with_cold_part(long value)
{
	if (value % 5 == 0)
		return rarely(value) * rarely(value + 1) + 1000;
	return value + 1;
}

/* Has no frame, so only its target tells the jump through the table from a tail call. */
OPAQUE long with_switch(long which, long value)
{
	switch (which) {
	case 0:
		return value + 11;
	case 1:
		return value * 13;
	case 2:
		return value ^ 17;
	case 3:
		return value - 19;
	case 4:
		return value << 3;
	case 5:
		return square(value);
	case 6:
		return value | 64;
	default:
		return 0;
	}
}

/*
 * Shapes that no one compiler can be relied on to make. The first two call square() if the argument is odd, or more
 * than
 * 6. The third loops through its first instruction. The last starts with one that the kernel cannot probe.
 */
long square_if_odd(long value);
long square_if_large(long value);
long count_down(long value);
long unprobeable(int *word);

#define FUNCTION(name, code)                                                                                           \
	__asm__(".text\n.globl " #name "\n.type " #name ", %function\n" #name ":\n.cfi_startproc\n" code               \
		"\n.cfi_endproc\n.size " #name ", . - " #name)

#ifdef __x86_64__
FUNCTION(square_if_odd, "test $1, %dil; jnz square; mov $-1, %rax; ret");
FUNCTION(square_if_large, "cmp $6, %rdi; jg square; mov $-1, %rax; ret");
FUNCTION(count_down, "1: dec %rdi; jg 1b; mov $42, %eax; ret");
FUNCTION(unprobeable, "lock incl (%rdi); ret");
FUNCTION(starts_with_count, "lock incq call_count(%rip); lock xadd %rsi, call_count(%rip); ret");
long call_count;
FUNCTION(starts_with_vector, "vmovq %xmm0, %rsi; ret");
FUNCTION(privileged, "cli; ret");
#else
FUNCTION(square_if_odd, "tbnz x0, 0, square; mov x0, -1; ret");
FUNCTION(square_if_large, "cmp x0, 6; b.gt square; mov x0, -1; ret");
FUNCTION(count_down, "1: subs x0, x0, 1; b.gt 1b; mov x0, 42; ret");
FUNCTION(unprobeable, "ldxr w1, [x0]; clrex; ret");
FUNCTION(privileged, "eret");
#endif

/* The string is far from any page that the program touches. */
static const char untouched[1 << 19] = { [1 << 18] = 'c', 'o', 'l', 'd' };

OPAQUE void takes_text(const char *text)
{
	__asm__("" : : "r"(text));
}

OPAQUE void *in_thread(void *argument)
{
	return argument;
}

int main(void)
{
	long total = twelve(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, -12);
	int word = 0;
	for (long i = 0; i < 10; i++) {
		total += forward(i) + forward_by_pointer(square, i) + with_cold_part(i) + with_switch(i, 3);
		total += square_if_odd(i) + square_if_large(i) + count_down(i);
		unprobeable(&word);
	}
#ifdef __x86_64__
	void starts_with_vector(long first, long second);
	void starts_with_count(long first, long second);
	starts_with_count(5, 6);
	if (__builtin_cpu_supports("avx"))
		starts_with_vector(5, 6);
#endif
	takes_text(&untouched[1 << 18]);

	static const char *volatile text = "a string that only this program measures";
	for (int i = 0; i < 7; i++)
		total += strlen(text);

	pthread_t threads[3];
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, in_thread, NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	fprintf(stderr, "total %ld\n", total);
	return 0;
}
