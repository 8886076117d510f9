#include "sampler/bpf_found.h"

#include <sys/uio.h>

#include "sampler/bpf_programs.h"

static enum stack_cut read_process(void *thread, uint64_t address, uint64_t *out)
{
	struct iovec ours = { .iov_base = out, .iov_len = sizeof(*out) };
	struct iovec theirs = { .iov_base = (void *)address, .iov_len = sizeof(*out) };
	pid_t tid = ((const struct found_thread *)thread)->header.tid;
	return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == sizeof(*out) ? CUT_NONE : CUT_MEMORY;
}

/* If the thread wakes before the walk is over the stack may be wrong, but then that wait is over before the start. */
struct stack_sample found_thread_stack(struct stacks *stacks, struct found_thread *thread, size_t max_depth)
{
	AUTO_VEC struct frame_list kernel = { 0 };
	frames_add_kernel(&kernel, thread->kernel, MAX(thread->kernel_size, 0) / 8);
	struct stack_sample sample = {
		.event.cut = thread->has_user_stack && thread->is_32_bit ? CUT_32_BIT : CUT_NONE,
		.thread = sample_thread_of(&thread->header),
		.frames = kernel.items,
		.frame_count = kernel.count,
		.is_kernel_cut = thread->kernel_size == sizeof(thread->kernel),
	};
	if (!thread->has_user_stack || thread->is_32_bit)
		return sample_copy(&sample);
	struct walk walk = {
		.registers = thread->registers,
		.uprobes = &thread->uprobes,
		.max_frames = max_depth,
		.read = read_process,
		.context = thread,
	};
	return stacks_walk(stacks, sample, walk);
}

struct error *find_threads(int program, struct stacks *stacks, struct lives *lives)
{
	AUTO_BUF struct buf bytes = { 0 };
	TRY(programs_iterate(program, 0, &bytes));
	struct reader reader = reader_of(bytes.data, bytes.size);
	for (struct found_thread thread; read_bytes(&reader, sizeof(thread), &thread);) {
		lives_apply(lives, &thread.header, NULL);
		if (thread.header.action == THREAD_SCHEDULED)
			continue;
		AUTO(sample_copy_deinit)
		struct stack_sample stack = found_thread_stack(stacks, &thread, lives->run->options->max_depth);
		thread.header.action = THREAD_LEAVING;
		lives_apply(lives, &thread.header, &stack);
	}
	return NULL;
}
