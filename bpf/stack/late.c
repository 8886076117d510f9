/*
 * The late path: when the walk meets a file whose table is not loaded yet, the registers and the whole stack go to user
 * space, which walks them there. So the first events of a new library are as whole as the later ones.
 */
#include "stack/parts.h"
#include "stack/registers.h"

/* A leaf function may keep data this far below sp. */
enum { RED_ZONE = 128 };
/* How much to copy of a stack whose end is unknown: a goroutine's, or a coroutine's. */
enum { UNKNOWN_STACK_SIZE = 128 << 10 };
/* The chunks nearest to sp change too often to be worth keeping. */
enum { NEAR_CHUNKS = 16 };

struct copy {
	u64 slot;
	u64 start;
};

/* The last quarter of the ring is kept for finished stacks and samples. */
INLINE bool is_within_budget(void)
{
	return bpf_ringbuf_query(MAP(stack_ring), BPF_RB_AVAIL_DATA) < CONSTANT(stack_ring_size) / 4 * 3;
}

/* Inline, since this is as deep as the kernel lets calls nest. */
INLINE u64 chunk_print(const struct stack_chunk *chunk)
{
	u64 print = chunk->address;
	for (u64 i = 0; i < CHUNK_SIZE; i += sizeof(u64))
		print = stack_mix(print, *(const u64 *)(chunk->bytes + i));
	return print;
}

/* Returns whether to stop. A stack has pages that were never touched, and those are just left out. */
NOINLINE u64 stack_send_chunk(u64 slot, u64 address, u64 is_kept)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || bpf_probe_read_user(scratch->chunk.bytes, CHUNK_SIZE, (void *)address))
		return false;
	struct stack_chunk *chunk = &scratch->chunk;
	chunk->type = RECORD_CHUNK;
	chunk->is_kept = is_kept;
	chunk->slot = slot;
	chunk->id = scratch->late.header.id;
	chunk->address = address;

	u64 *kept_print = &scratch->kept_prints[KEPT_CHUNK_INDEX(address)];
	u64 print = is_kept ? chunk_print(chunk) : *kept_print;
	u64 size = is_kept && print == *kept_print ? offsetof(struct stack_chunk, bytes) : sizeof(*chunk);
	if (!is_within_budget() || bpf_ringbuf_output(MAP(stack_ring), chunk, size, BPF_RB_NO_WAKEUP)) {
		scratch->late.header.cut = CUT_BUDGET;
		return true;
	}
	*kept_print = print;
	return false;
}

LOOP_BODY(send_next_chunk, u64 index, const struct copy *copy)
{
	u64 address = copy->start + index * CHUNK_SIZE;
	return stack_send_chunk(copy->slot, address, index >= NEAR_CHUNKS) ? LOOP_STOP : LOOP_NEXT;
}

INLINE void send_range(u64 slot, u64 sp, u64 end)
{
	struct copy copy = { slot, (sp - RED_ZONE) & -CHUNK_SIZE };
	LOOP((end - copy.start + CHUNK_SIZE - 1) / CHUNK_SIZE, send_next_chunk, &copy);
}

/* A thread's stack ends below its thread-local storage, and the first thread's where the kernel began it. */
NOINLINE u64 stack_end(u64 mm, u64 sp)
{
	u64 task = bpf_get_current_task(), longest = CONSTANT(stack_ring_size) / 4;
#ifdef UNWIND_X86_64
	u64 storage = KERNEL_MEMBER(u64, task, task_struct, thread.fsbase);
#else
	u64 storage = KERNEL_MEMBER(u64, task, task_struct, thread.uw.tp_value);
#endif
	u64 first = KERNEL_MEMBER(u64, mm, mm_struct, start_stack);
	if (storage - sp < longest)
		return storage;
	if (first - sp < 4 * longest)
		return first - sp < longest ? first : sp + longest;
	return sp + UNKNOWN_STACK_SIZE;
}

/* A signal frame records the alternate stack that it is on. Returns the interrupted sp, if one starts at `frame`. */
NOINLINE u64 stack_signal_frame_sp(u64 frame, u64 base, u64 size)
{
	u64 described[3], sp = 0;
	bpf_probe_read_user(described, sizeof(described), (void *)(frame + SIGNAL_STACK_AT));
	if (described[0] == base && described[2] == size)
		bpf_probe_read_user(&sp, 8,
				    (void *)(frame + SIGNAL_REGISTERS_AT + 8 * signal_register_slot(UNWIND_SP)));
	return sp;
}

struct signal_search {
	u64 base;
	u64 size;
	u64 sp;
};

LOOP_BODY(try_signal_frame, u64 index, struct signal_search *search)
{
	search->sp =
		stack_signal_frame_sp(((search->base + search->size) & -16) - 16 * index, search->base, search->size);
	return search->sp ? LOOP_STOP : LOOP_NEXT;
}

/* A handler on an alternate stack has its callers on another. The first signal frame is near the top. */
INLINE void send_memory(u64 slot, u64 mm, u64 sp)
{
	enum { LARGEST_SIGNAL_FRAME = 16 << 10 };
	u64 task = bpf_get_current_task();
	struct signal_search search = { KERNEL_MEMBER(u64, task, task_struct, sas_ss_sp),
					KERNEL_MEMBER(u64, task, task_struct, sas_ss_size), 0 };
	if (sp - search.base < search.size) {
		send_range(slot, sp, search.base + search.size);
		LOOP(LARGEST_SIGNAL_FRAME / 16, try_signal_frame, &search);
		sp = search.sp;
	}
	if (sp)
		send_range(slot, sp, stack_end(mm, sp));
}

NOINLINE u64 stack_send_late(u64 slot, u64 kind)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch || !is_within_budget())
		return 0;
	struct late_stack *late = &scratch->late;
	late->header.type = RECORD_LATE;
	late->header.cut = CUT_COPY;
	late->header.slot = slot;
	late->header.id = kind | __sync_fetch_and_add(&SHARED->next_serial, 1);
	late->header.pid = stack_current_pid();
	late->header.time = bpf_ktime_get_ns();
	stack_read_registers(&late->registers, bpf_get_current_task_btf());
	stack_adjust_start(&late->registers, scratch);
	bpf_probe_read_user(&late->code, sizeof(late->code), (void *)late->registers.value[UNWIND_PC]);
	send_memory(slot, scratch->mm, late->registers.value[UNWIND_SP]);
	stack_read_uprobes(slot);
	u64 size = offsetof(struct late_stack, uprobes.returns) +
		   sizeof(struct hidden_return) * at_most(late->uprobes.count, MAX_HIDDEN_RETURNS);
	return bpf_ringbuf_output(MAP(stack_ring), late, size, stack_wakeup(true)) ? 0 : late->header.id;
}
