/* shapes NAME MILLISECONDS: spends that much CPU time in one hard shape of stack, below a function called shape_NAME.
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "fixture.h"

FRAME void hot(void)
{
	SPIN(ROUND);
}

FRAME void inner(void)
{
	hot();
	STAY();
}

FRAME void shape_plain(void)
{
	inner();
	STAY();
}

/* Nearly all of these two is prologue and epilogue. */
FRAME long tiny_leaf(long a)
{
	volatile long local[4] = { a };
	return local[0];
}

FRAME long tiny(long a, long b, long c, long d)
{
	return tiny_leaf(a) + a + b + c + d;
}

FRAME void shape_prologue(void)
{
	for (long i = 0; i < ROUND / 8; i++)
		tiny(i, 1, 2, 3);
}

/* labs() is so short that its stub takes a good part of the time. */
FRAME void shape_plt(void)
{
	for (long i = 0; i < ROUND / 4; i++)
		require(labs(i) == i);
}

FRAME void shape_vdso(void)
{
	struct timespec now;
	for (int i = 0; i < ROUND / 100; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME int compare(const void *a, const void *b)
{
	SPIN(ROUND / 10);
	return *(const int *)a - *(const int *)b;
}

FRAME void shape_callback(void)
{
	int numbers[] = { 2, 1 };
	qsort(numbers, 2, sizeof(int), compare);
	STAY();
}

FRAME void use(UNUSED void *memory)
{
}

FRAME void realigned(size_t size)
{
	_Alignas(64) char block[64];
	use(block);
	use(alloca(size));
	hot();
	STAY();
}

FRAME void variable(size_t size)
{
	use(alloca(size));
	realigned(size);
	STAY();
}

FRAME void shape_alloca(void)
{
	variable(100 + rand() % 1000);
	STAY();
}

static long budget_ms;

/* Its caller's return address is past the caller's end. */
FRAME _Noreturn void never_returns(void)
{
	while (cpu_ms() < budget_ms)
		hot();
	_exit(0);
}

FRAME void shape_noreturn(void)
{
	never_returns();
}

void rejoins(void (*between_rounds)(void));

FRAME void exit_when_done(void)
{
	if (cpu_ms() >= budget_ms)
		_exit(0);
}

/* Its frame is found by its frame pointer. */
FRAME void shape_rejoin(void)
{
	use(alloca(100 + rand() % 1000));
	rejoins(exit_when_done);
	STAY();
}

static volatile sig_atomic_t awaited;

FRAME void handler(UNUSED int number)
{
	SPIN(awaited ? 20L * ROUND : 0);
	awaited = 0;
}

FRAME void interrupted(void)
{
	for (awaited = 1; awaited;)
		STAY();
}

/* A timer of user time, so that the signal comes between two ordinary instructions. */
static inline __attribute__((always_inline)) void await_signal(int flags)
{
	require(sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL) == 0);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 1000, .it_interval.tv_usec = 100000 }, NULL);
	interrupted();
	STAY();
}

FRAME void shape_signal(void)
{
	await_signal(0);
}

FRAME void shape_altstack(void)
{
	static char other[1 << 16];
	require(sigaltstack(&(stack_t){ .ss_sp = other, .ss_size = sizeof(other) }, NULL) == 0);
	await_signal(SA_ONSTACK);
}

FRAME void ignore(UNUSED int number)
{
	STAY();
}

FRAME void shape_signals(void)
{
	require(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL) == 0);
	const pid_t self = getpid();
	for (int i = 0; i < 1000; i++)
		kill(self, SIGUSR1);
}

/* Most of its pages are never touched. */
FRAME void big(int more)
{
	char block[100000];
	use(block);
	if (more)
		big(more - 1);
	else
		hot();
	STAY();
}

FRAME void shape_big(void)
{
	big(2);
	STAY();
}

FRAME void recurse(int more)
{
	if (more)
		recurse(more - 1);
	else
		hot();
	STAY();
}

FRAME void shape_deep(void)
{
	recurse(2999);
	STAY();
}

FRAME void shape_bottomless(void)
{
	recurse(4999);
	STAY();
}

void stored_cfa(void (*callee)(void));
void register_cfa(void (*callee)(void));

/* It saves and overwrites the register by which register_cfa() finds its frame. */
FRAME void clobber(void)
{
#ifdef __x86_64__
	__asm__ volatile("xor %%ebx, %%ebx" ::: "rbx");
#else
	__asm__ volatile("mov x19, #0" ::: "x19");
#endif
	hot();
	STAY();
}

FRAME void shape_expression(void)
{
	stored_cfa(hot);
	STAY();
}

FRAME void shape_register(void)
{
	register_cfa(clobber);
	STAY();
}

/* A function that keeps a frame pointer, calls its argument, and has no unwind information. */
#ifdef __x86_64__
static const unsigned char generated[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20, 0xff, 0xd7, 0xc9, 0xc3 };
#else
static const unsigned generated[] = {
	0xd10083ff, 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0x910083ff, 0xd65f03c0
};
#endif

FRAME void *generate(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
	require(code != MAP_FAILED);
	memcpy(code, generated, sizeof(generated));
	__builtin___clear_cache(code, code + sizeof(generated));
	require(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	require(map && fprintf(map, "%lx %zx jitted\n", (unsigned long)code, sizeof(generated)) > 0 &&
		fclose(map) == 0);
	puts(path);
	return code;
}

static void (*jitted)(void (*)(void));

/* On arm64 a frame pointer does not tell where its frame ends, so the native caller needs one too, as is usual there.
 */
#if defined(__aarch64__) && !defined(__clang__)
__attribute__((optimize("no-omit-frame-pointer")))
#endif
FRAME void
shape_jit(void)
{
	jitted(inner);
	STAY();
}

#ifdef __GLIBC__
FRAME void shape_coroutine(void)
{
	while (cpu_ms() < budget_ms)
		inner();
	_exit(0);
}

FRAME void run_coroutine(void)
{
	static char memory[1 << 16];
	static ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = sizeof(memory) };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, shape_coroutine, 0);
	swapcontext(&caller, &coroutine);
}
#endif

FRAME void *shape_thread(void *rounds)
{
	for (int i = 0; i < *(int *)rounds; i++)
		inner();
	return NULL;
}

/* Brief threads put samples in a thread's start and end. ptrace can miss them all, so one lives longer. */
FRAME void start_threads(void)
{
	int few = 1;
	int many = 50;
	pthread_t threads[50];
	for (int i = 0; i < 50; i++)
		require(pthread_create(&threads[i], NULL, shape_thread, i ? &few : &many) == 0);
	for (int i = 0; i < 50; i++)
		pthread_join(threads[i], NULL);
}

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "plain", shape_plain },
	{ "prologue", shape_prologue },
	{ "plt", shape_plt },
	{ "vdso", shape_vdso },
	{ "callback", shape_callback },
	{ "alloca", shape_alloca },
	{ "noreturn", shape_noreturn },
	{ "rejoin", shape_rejoin },
	{ "signal", shape_signal },
	{ "altstack", shape_altstack },
	{ "signals", shape_signals },
	{ "big", shape_big },
	{ "deep", shape_deep },
	{ "bottomless", shape_bottomless },
	{ "expression", shape_expression },
	{ "register", shape_register },
	{ "jit", shape_jit },
	{ "thread", start_threads },
#ifdef __GLIBC__
	{ "coroutine", run_coroutine },
#endif
};

int main(int argc, char **argv)
{
	require(argc == 3);
	budget_ms = cpu_ms() + strtol(argv[2], NULL, 10);
	if (strcmp(argv[1], "jit") == 0)
		jitted = generate();
	for (size_t i = 0; i < sizeof(shapes) / sizeof(shapes[0]); i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		/* At least once: a stall can use up a small budget before the first round. */
		do
			shapes[i].run();
		while (cpu_ms() < budget_ms);
	}
	return 0;
}
