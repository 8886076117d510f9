#include "sampler/sleepers.h"

#include "sampler/bpf_found.h"

void sleepers_init(struct sleepers *sleepers, struct stacks *stacks)
{
	*sleepers = (struct sleepers){
		.stacks = stacks,
		.options = { .all = true, .frequency = DEFAULT_FREQUENCY, .max_depth = DEFAULT_MAX_DEPTH },
		.iterator = -1,
	};
	programs_init(&sleepers->programs, &sleepers->options);
}

void sleepers_deinit(struct sleepers *sleepers)
{
	if (!sleepers->stacks)
		return;
	close_at_scope_end(&sleepers->iterator);
	programs_deinit(&sleepers->programs);
	buf_deinit(&sleepers->threads);
	table_deinit(&sleepers->by_tid);
}

static struct error *load(struct sleepers *sleepers)
{
	if (!sleepers->programs.runtime)
		TRY(programs_open(&sleepers->programs));
	programs_use_stacks(&sleepers->programs, sleepers->stacks);
	TRY(programs_load_iterator(&sleepers->programs, "sample_finding", &sleepers->iterator));
	programs_end_loading(&sleepers->programs);
	return NULL;
}

struct error *sleepers_look(struct sleepers *sleepers, pid_t pid)
{
	buf_resize(&sleepers->threads, 0);
	table_deinit(&sleepers->by_tid);
	if (sleepers->iterator < 0)
		TRY(load(sleepers));
	TRY(programs_iterate(sleepers->iterator, pid, &sleepers->threads));
	struct found_thread *threads = (struct found_thread *)sleepers->threads.data;
	for (size_t i = 0; i < sleepers->threads.size / sizeof(*threads); i++) {
		pid_t tid = threads[i].header.tid;
		if (threads[i].header.action == THREAD_BLOCKED)
			table_insert(&sleepers->by_tid, &tid, sizeof(tid), NULL)->pointer = &threads[i];
	}
	return NULL;
}

const struct stack *sleepers_stack(struct sleepers *sleepers, pid_t tid)
{
	const struct table_entry *entry = table_find(&sleepers->by_tid, &tid, sizeof(tid));
	if (!entry)
		return NULL;
	struct found_thread *thread = entry->pointer;
	thread->kernel_size = 0;
	AUTO(sample_copy_deinit)
	struct stack_sample sample = found_thread_stack(sleepers->stacks, thread, sleepers->options.max_depth);
	return stacks_intern(sleepers->stacks, &sample);
}
