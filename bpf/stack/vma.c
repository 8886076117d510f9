/*
 * Asking the kernel's own records what is mapped at an address.
 *
 * A copy of each process's mappings, kept by user space, is out of date from an exec or a dlopen() until user space has
 * caught up, and must be told so by hooks that every process pays for. The kernel's tree is never out of date, and a
 * new process needs nothing set up. bpf_find_vma() reads it, but gives up whenever another thread holds the lock. So
 * this reads the maple tree without the lock, through reads that cannot fault, and believes a leaf only if it says of
 * itself that it belongs to this address space and holds this address.
 */
#include "stack/parts.h"

enum { VM_EXEC = 4, MAX_TREE_HEIGHT = 8 };
/* A pointer to a node carries the node's type in its low byte. A node is its parent, its pivots, and one more slot. */
enum { MAPLE_LEAF = 1, MAPLE_RANGE = 2, MAPLE_RANGE_WITH_GAPS = 3, MAPLE_NODE_SIZE = 256 };
enum { MAX_PIVOTS = 15, PIVOTS_WITH_GAPS = 9 };

INLINE u64 node_type(u64 pointer)
{
	return pointer >> 3 & 15;
}

/* The slot of the node that covers `address`, or 0. */
NOINLINE u64 stack_descend(u64 slot, u64 node, u64 address)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || bpf_probe_read_kernel(scratch->object, MAPLE_NODE_SIZE, (void *)(node & -MAPLE_NODE_SIZE)))
		return 0;
	const u64 *pivots = scratch->object + 1;
	u64 pivot_count = node_type(node) == MAPLE_RANGE_WITH_GAPS ? PIVOTS_WITH_GAPS : MAX_PIVOTS, index = 0;
	/* A pivot is the last address of its slot. After the first, 0 stands for the end of the node. */
	while (pinned(index) < pivot_count && pivots[index] < address && (pivots[index] || !index))
		index++;
	return pivots[pivot_count + index];
}

/* A member of the object that has been copied to scratch memory. */
#define COPIED(scratch, structure, member) (*(u64 *)((u8 *)(scratch)->object + KERNEL_OFFSET(structure, member)))

INLINE u64 modified_time(u64 inode)
{
	u64 seconds = KERNEL_OFFSET_OPTIONAL(inode, i_mtime_sec),
	    nanoseconds = KERNEL_OFFSET_OPTIONAL(inode, i_mtime_nsec);
	if (seconds == NO_SUCH_MEMBER) {
		seconds = KERNEL_OFFSET_OPTIONAL(inode, __i_mtime);
		if (seconds == NO_SUCH_MEMBER)
			seconds = KERNEL_OFFSET_OPTIONAL(inode, i_mtime);
		nanoseconds = seconds + 8;
	}
	return KERNEL_READ(u64, inode + seconds) << 32 | KERNEL_READ(u32, inode + nanoseconds);
}

/*
 * From Linux 6.4, whoever changes or removes a mapping first stamps its record with the address space's count of
 * changes. So an equal print means the same mapping. While the change that stamped it may be going on, the print is 0.
 */
INLINE u32 print_of_vma(struct stack_scratch *scratch)
{
	u64 stamp_at = KERNEL_OFFSET_OPTIONAL(vm_area_struct, vm_lock_seq);
	if (stamp_at == NO_SUCH_MEMBER)
		return 0;
	u32 stamp = *(u32 *)((u8 *)scratch->object + stamp_at);
	u64 print = stack_mix(stack_mix(stamp, COPIED(scratch, vm_area_struct, vm_mm)),
			      COPIED(scratch, vm_area_struct, vm_file));
	print = stack_mix(stack_mix(print, COPIED(scratch, vm_area_struct, vm_start)),
			  COPIED(scratch, vm_area_struct, vm_end));
	return (s32)(stamp - scratch->version) < 0 ? print >> 32 : 0;
}

NOINLINE u64 stack_print_vma(u64 slot, u64 vma)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || bpf_probe_read_kernel(scratch->object, KERNEL_SIZE(vm_area_struct), (void *)vma))
		return 0;
	return print_of_vma(scratch);
}

NOINLINE u64 stack_read_vma(u64 slot, u64 vma, u64 address)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || bpf_probe_read_kernel(scratch->object, KERNEL_SIZE(vm_area_struct), (void *)vma))
		return VMA_UNSURE;
	scratch->vma.start = COPIED(scratch, vm_area_struct, vm_start);
	scratch->vma.end = COPIED(scratch, vm_area_struct, vm_end);
	if (COPIED(scratch, vm_area_struct, vm_mm) != scratch->mm || address < scratch->vma.start ||
	    address >= scratch->vma.end)
		return VMA_UNSURE;
	scratch->vma.address = vma;
	scratch->vma.print = print_of_vma(scratch);
	scratch->vma.is_executable = COPIED(scratch, vm_area_struct, vm_flags) & VM_EXEC;
	scratch->vma.offset = COPIED(scratch, vm_area_struct, vm_pgoff) * CONSTANT(stack_page_size);
	scratch->vma.file = (struct file_key){ 0 };

	u64 file = COPIED(scratch, vm_area_struct, vm_file);
	scratch->vma.is_special = !file && COPIED(scratch, vm_area_struct, vm_ops);
	if (file) {
		u64 inode = KERNEL_MEMBER(u64, file, file, f_inode);
		scratch->vma.file =
			(struct file_key){ inode, KERNEL_MEMBER(u64, inode, inode, i_ino), modified_time(inode) };
	} else if (scratch->vma.is_special &&
		   scratch->vma.start == KERNEL_MEMBER(u64, scratch->mm, mm_struct, context.vdso)) {
		scratch->vma.file.inode = VDSO_INODE;
		scratch->vma.offset = 0;
	}
	return VMA_FOUND;
}

/* A gap cannot vouch for itself, and a writer that is rebalancing the tree leaves false ones for a moment. */
INLINE enum vma_search judge_gap(u64 mm)
{
	enum { RWSEM_WRITER_LOCKED = 1 };
	u64 count_at = KERNEL_OFFSET_OPTIONAL(mm_struct, mmap_lock.count);
	bool has_writer = count_at == NO_SUCH_MEMBER || KERNEL_READ(u64, mm + count_at) & RWSEM_WRITER_LOCKED;
	return has_writer ? VMA_UNSURE : VMA_HOLE;
}

NOINLINE u64 stack_find_vma(u64 slot, u64 address)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || SHARED->is_blind)
		return VMA_UNSURE;
	u64 node = KERNEL_MEMBER(u64, scratch->mm, mm_struct, mm_mt.ma_root);
#pragma nounroll
	for (int level = 0; level < MAX_TREE_HEIGHT; level++) {
		u64 type = node_type(node);
		if (type < MAPLE_LEAF || type > MAPLE_RANGE_WITH_GAPS)
			break;
		node = stack_descend(slot, node, address);
		if (type == MAPLE_LEAF)
			return node ? stack_read_vma(slot, node, address) : judge_gap(scratch->mm);
	}
	return VMA_UNSURE;
}

/*
 * A program that dowse runs on itself, with the address of a file that it has mapped. Nothing that stat() says would
 * tell which inode the kernel has behind a file on overlayfs. The answer also shows that the tree can be read.
 */
u64 stack_identify(const u64 *arguments)
{
	u64 task = bpf_get_current_task(), slot = stack_claim();
	struct stack_scratch *scratch = scratch_at(slot);
	u64 pid = KERNEL_MEMBER(u64, task, task_struct, thread_pid), level = KERNEL_MEMBER(u32, pid, pid, level);
	SHARED->pid_level = level;
	SHARED->pid_namespace =
		KERNEL_MEMBER(u64, pid + KERNEL_OFFSET(pid, numbers) + level * KERNEL_SIZE(upid), upid, ns);
	if (!scratch)
		return VMA_UNSURE;
	scratch->mm = KERNEL_MEMBER(u64, task, task_struct, mm);
	u64 found = stack_find_vma(slot, arguments[0]);
	SHARED->identified = scratch->vma.file;
	stack_release(scratch);
	return found;
}

NOINLINE u64 stack_space(u64 address)
{
	u64 task = bpf_get_current_task(), slot = stack_claim();
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return stack_lost();
	scratch->mm = KERNEL_MEMBER(u64, task, task_struct, mm);
	u64 hash =
		stack_mix(bpf_get_current_pid_tgid() >> 32, KERNEL_MEMBER(u64, task, task_struct, self_exec_id) << 32);
	if (stack_find_vma(slot, address) == VMA_FOUND) {
		hash = stack_mix(stack_mix(hash, scratch->vma.start), scratch->vma.offset);
		hash = stack_mix(stack_mix(hash, scratch->vma.file.inode), scratch->vma.file.modified);
	} else {
		hash = stack_mix(hash, address);
	}
	scratch->hash = hash;
	scratch->header.cut = CUT_NONE;
	scratch->frames[0] = address;
	scratch->count = 1;
	return stack_send(slot, RECORD_SPACE);
}
