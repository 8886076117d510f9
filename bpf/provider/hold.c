/*
 * Keeps a thread in the kernel until dowse has taken hold of it. BPF cannot sleep, so the thread spins, usually for
 * some tens of microseconds. It gives up by itself if dowse is stopped or dead.
 */
#include <linux/errno.h>

#include "d/firing.h"

#include "abi/hold.h"
#include "loop.h"
#include "provider/registers.h"

#define PATIENCE_NS 1000000000ULL

/* CLONE_VM, CLONE_SIGHAND and CLONE_THREAD. */
enum { THREAD_FLAGS = 0x10900, MOST_SPINS = 1 << 23 };
enum { VM_EXEC = 4, VM_SHARED = 8, MREMAP_FIXED = 2, MOST_LOOKS = 1024 };

struct wait {
	u64 deadline;
	u64 served_count;
	u64 readable;
	u64 tid;
};

LOOP_BODY(spin, UNUSED u64 turn, struct wait *wait)
{
	u32 tid = wait->tid;
	char byte;
	const volatile struct hold_control *control = MAP_VALUE(struct hold_control, hold_control);
	const u64 served_count = control->served_count;
	if (served_count != wait->served_count)
		wait->deadline = bpf_ktime_get_ns() + PATIENCE_NS;
	wait->served_count = served_count;
	if (!control->wanted_kinds || !bpf_map_lookup_elem(MAP(hold_waiting), &tid) ||
	    bpf_ktime_get_ns() > wait->deadline)
		return LOOP_STOP;
	/* This read offers the CPU to others, which a kernel without preemption would not: dowse may need it. */
	bpf_copy_from_user_task(&byte, 1, (const void *)wait->readable, bpf_get_current_task_btf(), 0);
	return LOOP_NEXT;
}

INLINE bool makes_thread(u32 kind, u64 argument)
{
	u64 flags = kind == HOLD_CLONE ? argument : 0;
	if (kind == HOLD_CLONE3)
		bpf_copy_from_user(&flags, sizeof(flags), (const void *)argument);
	return flags <= UINT32_MAX && (flags & THREAD_FLAGS) == THREAD_FLAGS;
}

/* What look_at_mapping() has found. */
struct mapping {
	u64 end;
	u64 first_page; /* In its file. */
	u64 is_private_file;
	u64 is_changed_code; /* A breakpoint gives a file's mapping a page of its own. */
};

static u64 look_at_mapping(UNUSED void *task, void *vma, struct mapping *out)
{
	const u64 flags = KERNEL_MEMBER(u64, vma, vm_area_struct, vm_flags);
	out->end = KERNEL_MEMBER(u64, vma, vm_area_struct, vm_end);
	out->first_page = KERNEL_MEMBER(u64, vma, vm_area_struct, vm_pgoff);
	out->is_private_file = KERNEL_MEMBER(u64, vma, vm_area_struct, vm_file) && !(flags & VM_SHARED);
	out->is_changed_code =
		out->is_private_file && flags & VM_EXEC && KERNEL_MEMBER(u64, vma, vm_area_struct, anon_vma);
	return 0;
}

struct search {
	u64 start;
	u64 end;
	u64 address;
	u64 is_found;
};

/* Where the start is unmapped, the bytes on either side tell whether a file's code may have been there. */
LOOP_BODY(seek_code, UNUSED u64 turn, struct search *search)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mapping mapping = { 0 };
	const int result = bpf_find_vma(task, search->address, look_at_mapping, &mapping, 0);
	if (result == -EBUSY) {
		/* This read waits for the thread that has the lock. */
		char byte;
		bpf_copy_from_user_task(&byte, 1, NULL, task, 0);
		return LOOP_NEXT;
	}
	if (search->address < search->start) {
		search->is_found = mapping.is_private_file;
		search->address = search->end;
		return search->is_found ? LOOP_STOP : LOOP_NEXT;
	}
	if (search->address == search->end) {
		search->is_found = mapping.is_private_file && mapping.first_page;
		return LOOP_STOP;
	}
	if (result && search->address == search->start) {
		search->address--;
		return LOOP_NEXT;
	}
	search->is_found = mapping.is_changed_code;
	search->address = mapping.end;
	return result || search->is_found || mapping.end >= search->end ? LOOP_STOP : LOOP_NEXT;
}

NOINLINE u64 hold_covers_code(u64 start, u64 size)
{
	struct search search = { .start = start, .end = start + size, .address = start };
	return start && (LOOP(MOST_LOOKS, seek_code, &search), search.is_found);
}

INLINE bool needs_holding(u32 kind, const volatile struct saved_registers *registers)
{
#if defined(DOWSE_TARGET_x86_64)
	const u64 arguments[] = { registers->di, registers->si, registers->dx, registers->cx, registers->r8 };
#else
	const u64 arguments[] = { registers->x[0], registers->x[1], registers->x[2], registers->x[3], registers->x[4] };
#endif
	if (kind == HOLD_MMAP)
		return hold_covers_code(arguments[0], arguments[1]);
	if (kind == HOLD_MREMAP)
		return arguments[3] & MREMAP_FIXED && hold_covers_code(arguments[4], arguments[2]);
	if (kind == HOLD_THREAD_EXEC)
		return task_tid(0) != task_pid(0);
	return !makes_thread(kind, arguments[0]);
}

int hold_thread(const volatile struct saved_registers *registers)
{
	struct wait wait = { .deadline = bpf_ktime_get_ns() + PATIENCE_NS,
			     .readable = registers->sp,
			     .tid = task_tid(0) };
	struct hold_request request = { .cookie.word = bpf_get_attach_cookie((void *)registers), .tid = wait.tid };
	struct hold_control *control = MAP_VALUE(struct hold_control, hold_control);
	if (request.cookie.pid != task_pid(0) || !(control->wanted_kinds >> request.cookie.kind & 1) ||
	    !needs_holding(request.cookie.kind, registers))
		return 0;

	u32 tid = wait.tid;
	/* The holder sees to a move by itself, whatever dowse is doing. */
	const bool is_move = hold_is_move(request.cookie.kind);
	if ((is_move || !control->is_unattended) && bpf_map_update_elem(MAP(hold_waiting), &tid, &tid, BPF_ANY) == 0) {
		if (bpf_ringbuf_output(MAP(hold_requests), &request, sizeof(request), BPF_RB_FORCE_WAKEUP) == 0)
			LOOP(MOST_SPINS, spin, &wait);
		if (bpf_map_delete_elem(MAP(hold_waiting), &tid) != 0)
			return 0;
		control->is_unattended = true;
	}
	__sync_fetch_and_add(is_move ? &control->unfollowed_count : &control->missed_count, 1);
	return 0;
}
