/* What the D library cannot say in D: loops over kernel structures, and the user's registers. */
#include "d/d.h"
#include "provider/registers.h"

/* PATH_MAX allows 2,048 names, and a path may cross as many mounts. */
enum { MOST_PATH_STEPS = 4096 };

u64 task_execname(u64 task, u64 to);

NOINLINE u64 d_uregs(u64 firing, u64 index)
{
	if (index >= USER_REGISTERS_SIZE / sizeof(u64) || firing_at(firing)->task)
		return fault(firing, FAULT_ILLOP, 0);
	const struct firing *own = firing_at(firing);
	if (own->frame_pc && (index == SAVED_PC_INDEX || index == SAVED_SP_INDEX))
		return index == SAVED_PC_INDEX ? own->frame_pc : own->frame_sp;
	return KERNEL_READ(u64, (const volatile u64 *)user_registers(bpf_get_current_task_btf()) + index);
}

/* Only the current address space can be read. A child that has not run yet holds a copy of its parent's. */
INLINE bool shares_arguments(u64 task, u64 memory)
{
	u64 own = KERNEL_MEMBER(u64, bpf_get_current_task(), task_struct, mm);
	u64 parent = KERNEL_MEMBER(u64, task, task_struct, real_parent);
	bool has_run = KERNEL_MEMBER(u64, task, task_struct, se.sum_exec_runtime);

	return memory == own || (!has_run && KERNEL_MEMBER(u64, parent, task_struct, mm) == own);
}

struct joining {
	u64 text;
	u64 length; /* Up to the last character, since a program that sets its title pads it with NULs. */
};

LOOP_BODY(join_at, u64 index, struct joining *joining)
{
	u8 *byte = byte_at(joining->text + index);

	if (*byte)
		joining->length = index + 1;
	else
		*byte = ' ';
	return LOOP_NEXT;
}

NOINLINE u64 task_arguments(u64 to, u64 task)
{
	u64 memory = KERNEL_MEMBER(u64, task, task_struct, mm);
	u64 start = KERNEL_MEMBER(u64, memory, mm_struct, arg_start);
	u64 size = at_most(KERNEL_MEMBER(u64, memory, mm_struct, arg_end) - start, STRSIZE - 1);

	if (!size || !shares_arguments(task, memory) || bpf_probe_read_user(memory_at(to), size, (const void *)start))
		return task_execname(task, to);
	struct joining joining = { to };
	LOOP(size, join_at, &joining);
	*byte_at(to + joining.length) = '\0';
	return 0;
}

NOINLINE u64 d_execargs(u64 task, u64 to)
{
	return task_arguments(to, task ? task : bpf_get_current_task());
}

/*
 * A path is known from its end, but a string that is too long must keep its start. So one walk to the root measures the
 * path, and a second writes each name that fits where it belongs.
 */
struct path_walk {
	u64 dentry;
	u64 mount; /* struct vfsmount *, or 0 to stay in one file system. */
	u64 root_dentry;
	u64 root_mount;
	u64 to;	    /* 0 while measuring. */
	u64 length; /* Grows while measuring, and shrinks while writing. */
};

INLINE u64 leave_mount(struct path_walk *walk)
{
	u64 mount = walk->mount - KERNEL_OFFSET(mount, mnt);
	u64 parent = KERNEL_MEMBER(u64, mount, mount, mnt_parent);

	walk->dentry = KERNEL_MEMBER(u64, mount, mount, mnt_mountpoint);
	walk->mount = parent + KERNEL_OFFSET(mount, mnt);
	return parent == mount ? LOOP_STOP : LOOP_NEXT;
}

LOOP_BODY(step_up, UNUSED u64 step, struct path_walk *walk)
{
	u64 dentry = walk->dentry;

	if (!dentry || (dentry == walk->root_dentry && walk->mount == walk->root_mount))
		return LOOP_STOP;
	if (walk->mount && dentry == KERNEL_MEMBER(u64, walk->mount, vfsmount, mnt_root))
		return leave_mount(walk);
	walk->dentry = KERNEL_MEMBER(u64, dentry, dentry, d_parent);
	if (walk->dentry == dentry)
		return LOOP_STOP;

	u64 length = KERNEL_MEMBER(u32, dentry, dentry, d_name.len);
	walk->length += walk->to ? -(length + 1) : length + 1;
	u64 slash = walk->length;
	if (walk->to && slash < STRSIZE - 1) {
		*byte_at(walk->to + slash) = '/';
		bpf_probe_read_kernel(memory_at(walk->to + slash + 1), copy_size(at_most(length, STRSIZE - 2 - slash)),
				      KERNEL_MEMBER(const void *, dentry, dentry, d_name.name));
	}
	return LOOP_NEXT;
}

/* `root` is a struct path *, or 0 for the root of the mount namespace. */
NOINLINE u64 dentry_path(u64 to, u64 dentry, u64 mount, u64 root)
{
	struct path_walk walk = { dentry, mount, KERNEL_MEMBER(u64, root, path, dentry),
				  KERNEL_MEMBER(u64, root, path, mnt) };

	LOOP(MOST_PATH_STEPS, step_up, &walk);
	if (!walk.length)
		return string_of_char(to, '/');
	*byte_at(to + at_most(walk.length, STRSIZE - 1)) = '\0';

	walk.dentry = dentry;
	walk.mount = mount;
	walk.to = to;
	LOOP(MOST_PATH_STEPS, step_up, &walk);
	/* The walks differ if something was renamed in between. */
	return walk.length ? string_of_char(to, '?') : 0;
}

NOINLINE u64 d_path(u64 firing, u64 to, u64 path)
{
	u64 dentry = KERNEL_MEMBER(u64, path, path, dentry);

	if (!dentry)
		return fault(firing, FAULT_BADADDR, path);
	return dentry_path(to, dentry, KERNEL_MEMBER(u64, path, path, mnt), 0);
}
