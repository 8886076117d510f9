/* What D knows of the task that a probe is about. */
#include "d/d.h"
#include "provider/registers.h"

enum { COMM_SIZE = 16, MOST_ANCESTORS = 4096 };

INLINE u64 or_current(u64 task)
{
	return task ? task : bpf_get_current_task();
}

INLINE u64 leader_of(u64 task)
{
	return KERNEL_MEMBER(u64, task, task_struct, group_leader);
}

INLINE u64 parent_of(u64 task)
{
	return KERNEL_MEMBER(u64, task, task_struct, real_parent);
}

INLINE u64 upid_at(u64 pid, u64 level)
{
	return pid + KERNEL_OFFSET(pid, numbers) + level * KERNEL_SIZE(upid);
}

/* Run once, by dowse itself, if it is not in the first pid namespace. Returns how deep its own is. */
int learn_pid_namespace(UNUSED void *ctx)
{
	u64 pid = KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, thread_pid);
	u32 level = KERNEL_MEMBER(u32, pid, pid, level);
	control()->pid_namespace = KERNEL_MEMBER(u64, upid_at(pid, level), upid, ns);
	return level;
}

/* The kernel's helper for this fails for a task in a namespace below the one asked about. */
NOINLINE u64 pid_number(u64 pid)
{
	u64 upid = upid_at(pid, CONSTANT(pid_level));
	if (CONSTANT(pid_level) && (KERNEL_MEMBER(u32, pid, pid, level) < CONSTANT(pid_level) ||
				    KERNEL_MEMBER(u64, upid, upid, ns) != control()->pid_namespace))
		return 0;
	return KERNEL_MEMBER(u32, upid, upid, nr);
}

INLINE u64 id_in_namespace(u64 task)
{
	return pid_number(KERNEL_MEMBER(u64, task, task_struct, thread_pid));
}

NOINLINE u64 task_pid(u64 task)
{
	if (CONSTANT(pid_level))
		return id_in_namespace(leader_of(or_current(task)));
	return task ? KERNEL_MEMBER(u32, task, task_struct, tgid) : global_pid_of(bpf_get_current_task_btf());
}

NOINLINE u64 task_tid(u64 task)
{
	if (CONSTANT(pid_level))
		return id_in_namespace(or_current(task));
	return task ? KERNEL_MEMBER(u32, task, task_struct, pid) : (u32)bpf_get_current_pid_tgid();
}

NOINLINE u64 task_ppid(u64 task)
{
	return task_pid(parent_of(or_current(task)));
}

NOINLINE u64 task_address(u64 task)
{
	return or_current(task);
}

INLINE u64 credentials_of(u64 task)
{
	return KERNEL_MEMBER(u64, or_current(task), task_struct, real_cred);
}

NOINLINE u64 task_uid(u64 task)
{
	return KERNEL_MEMBER(u32, credentials_of(task), cred, uid);
}

NOINLINE u64 task_gid(u64 task)
{
	return KERNEL_MEMBER(u32, credentials_of(task), cred, gid);
}

/* A mask for fewer than 8 bytes of a word. */
INLINE u64 first_bytes(u64 count)
{
	return (1ULL << 8 * count) - 1;
}

/*
 * The process's name, not the thread's: a program that names its threads is still one program. It is written as
 * string_pack() would, with the same result.
 */
NOINLINE u64 task_execname(u64 task, u64 to)
{
	u64 name[COMM_SIZE / sizeof(u64)], first, second;
	if (__builtin_expect(task != 0, false)) {
		bpf_probe_read_kernel(name, COMM_SIZE, (void *)(leader_of(task) + KERNEL_OFFSET(task_struct, comm)));
		first = name[0];
		second = name[1];
	} else {
		const char *leader = (char *)TYPED_MEMBER(u64, bpf_get_current_task_btf(), task_struct, group_leader);
		const volatile u64 *comm = &TYPED_MEMBER(u64, leader, task_struct, comm);
		first = comm[0];
		second = comm[1];
	}
	if (STRSIZE <= sizeof(u64))
		first &= first_bytes(STRSIZE - 1);
	u64 zeros = zero_bytes(first), *words = word_at(to);
	words[0] = up_to_zero(first, zeros);
	if (zeros)
		return to + sizeof(u64);
	second &= first_bytes(at_most(STRSIZE, COMM_SIZE) - sizeof(u64) - 1);
	words[1] = up_to_zero(second, zero_bytes(second));
	return to + COMM_SIZE;
}

struct lineage {
	u64 task;
	u64 pid;
	u64 found;
};

LOOP_BODY(visit_ancestor, UNUSED u64 generation, struct lineage *lineage)
{
	u64 parent = parent_of(lineage->task);
	lineage->found = task_pid(lineage->task) == lineage->pid;
	if (lineage->found || !parent || parent == lineage->task)
		return LOOP_STOP;
	lineage->task = parent;
	return LOOP_NEXT;
}

NOINLINE u64 task_is_progeny(u64 task, u64 pid)
{
	struct lineage lineage = { or_current(task), pid, 0 };
	LOOP(MOST_ANCESTORS, visit_ancestor, &lineage);
	return lineage.found;
}
