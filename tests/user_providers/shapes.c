/* After a line of input, calls each of a list of functions with some numbers. The last call is given a null pointer. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

extern long (*const functions[])(long number, long *pointer, long, long, long, long, long, long);

static sigjmp_buf recovery;

static void recover(int signal_number)
{
	siglongjmp(recovery, signal_number);
}

static void call(size_t which, long number, long *pointer)
{
	if (!sigsetjmp(recovery, 1))
		functions[which](number, pointer, -number, 0x1234567890abcdef, -0x80, 0xffff8000, 7, 8);
}

int main(void)
{
	static const long numbers[] = { 0, 1, 5, -0x100000000 };
	long word = 9;
	signal(SIGSEGV, recover);
	puts("");
	fflush(stdout);
	getchar();
	for (size_t which = 0; functions[which]; which++) {
		for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
			call(which, numbers[i], &word);
		call(which, 2, NULL);
	}
	_exit(0);
}
