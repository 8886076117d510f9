/*
 * An interrupt runs on top of whichever task has the CPU, and that task has nothing to do with what it wakes. BPF
 * cannot ask whether it is in one: the kernel's count is in a per-CPU variable on x86-64, and its bits move between
 * releases. But the kernel's stack shows it. From the leaf, the first function that begins a context says whose work
 * this is, and a task is named only if one of its own is found. So a stack that the kernel could not finish blames
 * nobody.
 */
#include "sampler/bpf_wakers.h"

#include "base/text.h"
#include "stack/probe_frames.h"

enum role { ROLE_NONE, ROLE_PROBE, ROLE_TIMER, ROLE_SOFTIRQ, ROLE_INTERRUPT, ROLE_TASK };

DEFINE_MAP_FUNCTIONS(frame_roles, uint64_t, map_hash_bytes, map_equal_bytes);

/* How the functions' names start. Each context has several, since any one may be inlined or renamed. */
/* clang-format off */
static const char *const *const beginnings[] = {
	[ROLE_TIMER] = (const char *const[]){
		"__hrtimer_run_queues", "hrtimer_interrupt", "hrtimer_run_", "call_timer_fn", "__run_timer",
		"run_timer_softirq", NULL },
	[ROLE_SOFTIRQ] = (const char *const[]){
		"handle_softirqs", "__do_softirq", "__softirqentry_text_start", NULL },
	[ROLE_INTERRUPT] = (const char *const[]){
		"handle_irq_event", "handle_percpu_", "irq_work_single", "flush_smp_call_function_queue",
		/* x86-64 */
		"__sysvec_", "sysvec_", "asm_sysvec_", "fred_sysvec_", "common_interrupt", "asm_common_interrupt",
		"xen_pv_evtchn_do_upcall",
		/* arm64 */
		"gic_handle_irq", "call_on_irq_stack", "do_interrupt_handler", "el1_interrupt", "el0_interrupt", NULL },
	[ROLE_TASK] = (const char *const[]){
		/* A task also does these on its way back from an interrupt, whose entry is then still on its stack. */
		"do_exit", "get_signal", "task_work_run", "exit_to_user_mode_", "arch_do_signal", "do_notify_resume",
		"ret_from_fork",
		/* x86-64 */
		"do_syscall_64", "entry_SYS", "do_int80_", "asm_exc_", "exc_page_fault",
		/* arm64 */
		"el0t_64_sync", "el0t_32_sync", NULL },
};
/* clang-format on */

void wakers_deinit(struct wakers *wakers)
{
	frame_roles_deinit(&wakers->roles);
}

struct error *wakers_check(struct wakers *wakers)
{
	return error_wrap(
		stack_store_check_kernel(wakers->store),
		"--wakers needs the kernel's symbols, to tell an interrupt from the thread that it came upon");
}

static enum role role_of_function(const char *name)
{
	for (enum role role = ROLE_TIMER; name && role <= ROLE_TASK; role++) {
		for (const char *const *start = beginnings[role]; *start; start++) {
			if (text_starts_with(name, *start))
				return role;
		}
	}
	return function_runs_probes(name) ? ROLE_PROBE : ROLE_NONE;
}

static enum role role_of(struct wakers *wakers, const struct stack_frame *frame)
{
	bool is_new = false;
	uint8_t *role = &frame_roles_insert(&wakers->roles, frame->place - frame->is_return, &is_new)->value;
	if (is_new)
		*role = role_of_function(stack_frame_name(wakers->store, frame).function);
	return *role;
}

struct waker wakers_identify(struct wakers *wakers, const struct stack_sample *running, bool is_traced)
{
	static const char *const labels[] = {
		[ROLE_TIMER] = WAKER_TIMER, [ROLE_SOFTIRQ] = WAKER_SOFTIRQ, [ROLE_INTERRUPT] = WAKER_INTERRUPT
	};
	size_t first = 0;
	for (size_t i = 0; i < running->frame_count && running->frames[i].image->kind == IMAGE_KERNEL; i++) {
		enum role role = role_of(wakers, &running->frames[i]);
		first = role == ROLE_PROBE ? i + 1 : first;
		if (role < ROLE_TIMER)
			continue;
		struct stack_sample own = role == ROLE_TASK ? *running : (struct stack_sample){ .frame_count = i + 1 };
		own.frames = running->frames + first;
		own.frame_count -= first;
		return (struct waker){ .stack = sample_copy(&own),
				       .label = role != ROLE_TASK ? labels[role]
						: is_traced	  ? NULL
								  : WAKER_NOT_TRACED };
	}
	return (struct waker){ .label = WAKER_UNKNOWN };
}
