/* The thread's stack has the task's address, and a return address in the function that polls tasks of its kind. */
#include "trace/provider/async/parked/pollers.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "system/process/proc.h"
#include "trace/provider/user/code.h"

enum { MOST_STACK = 1 << 20 };

/* glibc keeps a thread's list of robust futexes just above its stack. */
static uint64_t stack_top(pid_t pid, pid_t tid)
{
	struct thread_status status;
	if (tid == pid)
		return thread_status_read(pid, tid, &status) ? status.stack_start : 0;
	uint64_t head = 0;
	size_t size;
	return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? head : 0;
}

static struct memory_range stack_of(const struct resident_memory *memory, pid_t pid, pid_t tid)
{
	uint64_t sp, pc, top = stack_top(pid, tid);
	if (!thread_sleeps_at(pid, tid, &sp, &pc))
		sp = 0;
	const struct memory_range *mapping = resident_range_at(memory, sp ?: top);
	if (!mapping)
		return (struct memory_range){ 0 };
	uint64_t start = sp ?: mapping->start, end = top > start && top < mapping->end ? top : mapping->end;
	/* Executors poll near the base of the stack. */
	return (struct memory_range){ .start = end - MIN(end - start, MOST_STACK), .end = end };
}

static void add_function(const struct parked_search *search, const struct function_symbol *function,
			 struct memory_ranges *out)
{
	uint64_t start = function->address + search->bias;
	VEC_PUSH(out, { .start = start + 1, .end = start + function->size + 1 });
}

/* The kind's own function, and those to which it jumps. */
static void find_return_addresses(const struct parked_search *search, const struct task_kind *kind,
				  struct memory_ranges *out)
{
	struct module *module = search->model->module;
	const struct function_symbol *poll = module_function_at(module, kind->poll);
	if (!poll)
		return;
	add_function(search, poll, out);
	AUTO_VEC struct instructions code = { 0 };
	if (!code_decode(module, &(struct code_range){ .start = poll->address, .end = poll->address + poll->size },
			 &code))
		return;
	VEC_FOR (instruction, &code) {
		if (instruction->flow != FLOW_JUMP && !instruction->is_tail_call)
			continue;
		uint64_t target = instances_target((struct task_model *)search->model, instruction);
		const struct function_symbol *next = module_function_at(module, target);
		if (next && next != poll && next->address == target)
			add_function(search, next, out);
	}
}

static bool has_any(const struct addresses *stack, const struct memory_ranges *returns)
{
	VEC_FOR (word, stack) {
		VEC_FOR (range, returns) {
			if (*word >= range->start && *word < range->end)
				return true;
		}
	}
	return false;
}

struct stack_scan {
	struct resident_scan scan;
	struct addresses words;
};

static void keep_words(struct resident_scan *scan, UNUSED uint64_t address, const uint64_t *words, size_t count)
{
	struct addresses *kept = &CONTAINER_OF(scan, struct stack_scan, scan)->words;
	for (size_t i = 0; i < count; i++) {
		if (words[i])
			VEC_PUSH(kept, words[i]);
	}
}

void pollers_find(const struct parked_search *search, const struct resident_memory *memory, struct running_tasks *tasks)
{
	AUTO_VEC struct int_list threads = { 0 };
	if (tasks->count)
		error_free(process_threads(search->pid, &threads)); /* A process that has gone polls nothing. */
	VEC_FOR (tid, &threads) {
		struct stack_scan scan = { .scan.visit = keep_words };
		resident_scan_range(memory, stack_of(memory, search->pid, *tid), &scan.scan);
		AUTO_VEC struct addresses stack = scan.words;
		VEC_FOR (task, tasks) {
			if (!VEC_CONTAINS(&stack, task->header.address))
				continue;
			AUTO_VEC struct memory_ranges returns = { 0 };
			find_return_addresses(search, task->header.kind, &returns);
			if (has_any(&stack, &returns))
				task->tid = task->threads++ ? 0 : *tid;
		}
	}
}
