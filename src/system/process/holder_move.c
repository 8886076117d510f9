/*
 * mremap() brings a finished copy, which is repaired before any thread can run it. After mmap() the copy may be still
 * to come, so it is looked for at each of the thread's next system calls, and when the thread meets a breakpoint.
 */
#include "system/process/holder_move.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "abi/long_nop.h"
#include "system/process/copied_code.h"
#include "system/process/tracee.h"

/* A thread that never fills the memory in must not be traced for ever. */
enum { MOST_STOPS = 256 };

struct move {
	pid_t pid;
	struct code_spans threatened; /* By the system call that is under way. */
	struct code_spans replaced;   /* Their copies are not complete yet. */
	bool has_called;
	bool is_firing; /* The latest system call is an optimised uprobe's, and so none of the program's own. */
	held_handler *handle;
	void *context;
};

static void report(const struct move *move, const struct code_span *span, enum held_event event)
{
	struct stat file;
	if (fstat(span->file, &file) == 0)
		move->handle(move->context, &(struct held){ .event = event,
							    .pid = move->pid,
							    .inode = file.st_ino,
							    .offset = span->offset,
							    .size = span->end - span->start,
							    .refusal = span->refusal });
}

static void enter_call(struct move *move, pid_t tid, uint64_t number, const uint64_t *arguments)
{
	move->is_firing = number == UPROBE_SYSTEM_CALL;
	move->has_called |= number == SYS_mmap || number == SYS_mremap;
	if (number == SYS_mmap && arguments[0])
		code_spans_find(tid, arguments[0], arguments[0] + arguments[1], &move->threatened);
	if (number != SYS_mremap || !(arguments[3] & MREMAP_FIXED))
		return;
	code_spans_find(tid, arguments[4], arguments[4] + arguments[2], &move->threatened);
	VEC_FOR (span, &move->threatened)
		code_span_repair(span, arguments[0] - arguments[4]);
}

static void leave_call(struct move *move)
{
	VEC_FOR (span, &move->threatened) {
		if (code_span_is_replaced(span))
			report(move, VEC_PUSH(&move->replaced, *span), HELD_MOVED);
		else
			code_span_deinit(span);
	}
	move->threatened.count = 0;
}

static void finish_span(const struct move *move, struct code_span *span)
{
	if (span->refusal)
		report(move, span, HELD_UNREPAIRED);
	code_span_deinit(span);
}

static void take_call(struct move *move, pid_t tid)
{
	struct __ptrace_syscall_info call = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	if (call.op == PTRACE_SYSCALL_INFO_ENTRY)
		enter_call(move, tid, call.entry.nr, call.entry.args);
	else
		leave_call(move);
	for (size_t i = move->replaced.count; i--;) {
		struct code_span *span = &move->replaced.items[i];
		if (!code_span_repair_filled(span))
			continue;
		if (span->refusal && call.op == PTRACE_SYSCALL_INFO_EXIT)
			code_span_repair_unprotected(span);
		finish_span(move, span);
		*span = move->replaced.items[--move->replaced.count];
	}
}

static void take_trap(struct move *move, struct tracee_stop *stop)
{
	VEC_FOR (span, &move->replaced) {
		if (stop->signal && code_span_undo_trap(span))
			stop->signal = 0;
	}
}

static bool is_under_way(const struct move *move)
{
	return !move->has_called || move->threatened.count || move->replaced.count;
}

void follow_move(const struct hold_request *request, held_handler *handle, void *context)
{
	const pid_t tid = request->tid;
	struct move move = { .pid = request->cookie.pid, .handle = handle, .context = context };
	struct tracee_stop stop;
	bool is_stopped = tracee_wait(tid, true, &stop) && stop.kind != STOP_ENDED;
	for (int stops = 0; is_stopped && is_under_way(&move) && stops < MOST_STOPS;) {
		tracee_resume(&stop, PTRACE_SYSCALL);
		is_stopped = tracee_wait(tid, true, &stop) && stop.kind != STOP_ENDED;
		if (!is_stopped || stop.kind == STOP_EXEC || stop.kind == STOP_EVENT)
			break;
		if (stop.kind == STOP_SYSCALL)
			take_call(&move, tid);
		else if (stop.kind == STOP_SIGNAL && stop.signal == SIGTRAP)
			take_trap(&move, &stop);
		stops += stop.kind == STOP_SYSCALL && !move.is_firing;
	}
	leave_call(&move);
	VEC_FOR (span, &move.replaced) {
		code_span_repair(span, 0);
		finish_span(&move, span);
	}
	if (is_stopped)
		tracee_resume(&stop, PTRACE_DETACH);
	vec_deinit(&move.threatened);
	vec_deinit(&move.replaced);
}
