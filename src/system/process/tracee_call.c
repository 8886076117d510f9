#include "system/process/tracee_call.h"

#include "system/process/tracee.h"

enum { STOPS_OF_ONE_CALL = 2 };

/* The thread runs the instruction of its last call once more. */
#ifdef __x86_64__
#define RESULT rax

static void set_up_call(struct user_regs_struct *registers, long number, const uint64_t *arguments)
{
	registers->rip -= 2;
	registers->rax = number;
	registers->rdi = arguments[0];
	registers->rsi = arguments[1];
	registers->rdx = arguments[2];
}
#else
#define RESULT regs[0]

static void set_up_call(struct user_regs_struct *registers, long number, const uint64_t *arguments)
{
	registers->pc -= 4;
	registers->regs[8] = number;
	for (int i = 0; i < 3; i++)
		registers->regs[i] = arguments[i];
}
#endif

static bool run_call(pid_t tid)
{
	struct tracee_stop stop = { .tid = tid, .kind = STOP_SYSCALL };
	for (int stops = 0; stops < STOPS_OF_ONE_CALL; stops += stop.kind == STOP_SYSCALL) {
		tracee_resume(&stop, PTRACE_SYSCALL);
		if (!tracee_wait(tid, true, &stop) || stop.kind == STOP_ENDED)
			return false;
	}
	return true;
}

bool tracee_call(pid_t tid, long number, const uint64_t arguments[3])
{
	/* No handler may run on the borrowed registers. */
	uint64_t mask, every_signal = UINT64_MAX;
	struct user_regs_struct saved;
	if (!tracee_get_registers(tid, &saved) || ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) < 0 ||
	    ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &every_signal) < 0)
		return false;
	struct user_regs_struct registers = saved;
	set_up_call(&registers, number, arguments);
	bool has_run = tracee_set_registers(tid, &registers) && run_call(tid) && tracee_get_registers(tid, &registers);
	bool is_restored = tracee_set_registers(tid, &saved);
	ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
	return has_run && is_restored && registers.RESULT == 0;
}
