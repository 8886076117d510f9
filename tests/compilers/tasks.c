/*
 * An executor with tokio's header, vtable and symbols, for guests, which have no cargo. One task is polled POLLS times.
 * With an argument it first waits for its input to end.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNNING = 1, COMPLETE = 2, NOTIFIED = 4, CANCELLED = 32, REFERENCE = 64, POLLS = 100 };

#define TASK_MODULE "NtNtC5tokio7runtime4task"
#define ARGUMENTS "NtC4demo3JobuE"
#define RAW(name) "_RINvNt" TASK_MODULE "3raw" name ARGUMENTS
#define NAMED(symbol) __asm__(symbol) __attribute__((noinline))

struct task {
	uint64_t state;
	struct task *next;
	const struct vtable *vtable;
	struct task **queue;
	uint64_t id;
	uint64_t polls;
};

struct vtable {
	void (*poll)(struct task *), (*schedule)(struct task *), (*others[4])(struct task *),
		(*shutdown)(struct task *);
	uint64_t trailer_offset, scheduler_offset, id_offset;
};

void poll_task(struct task *task) NAMED(RAW("4poll"));
void schedule(struct task *task) NAMED(RAW("8schedule"));
void shut_down(struct task *task) NAMED(RAW("8shutdown"));
void complete(struct task *task) NAMED("_RNvMC5tokioINtNt" TASK_MODULE "7harness7Harness" ARGUMENTS "8complete");
void drop(struct task *task) NAMED("_RINvNtC4core3ptr13drop_in_placeuE");

void drop(struct task *task)
{
	free(task);
}

void schedule(struct task *task)
{
	*task->queue = task;
}

void complete(struct task *task)
{
	task->state ^= RUNNING | COMPLETE;
	drop(task);
}

void shut_down(struct task *task)
{
	task->state |= RUNNING | CANCELLED;
	complete(task);
}

void poll_task(struct task *task)
{
	task->state ^= RUNNING | NOTIFIED;
	if (++task->polls == POLLS)
		complete(task);
	else
		task->state ^= RUNNING;
}

static const struct vtable vtable = { poll_task, schedule, { drop, drop, drop, drop }, shut_down, 48, 24, 32 };

__attribute__((noinline)) static struct task *spawn(struct task **queue)
{
	struct task *task = malloc(sizeof(*task));
	*task = (struct task){ .state = REFERENCE | NOTIFIED, .vtable = &vtable, .queue = queue, .id = 1 };
	return task;
}

int main(int count, char **arguments)
{
	(void)arguments;
	if (count > 1 && (puts("waiting") < 0 || fflush(stdout)))
		return 1;
	while (count > 1 && getchar() != EOF)
		continue;
	struct task *queue = NULL, *volatile task = spawn(&queue);
	for (int i = 1; i < POLLS; i++) {
		task->vtable->poll(task);
		task->state |= NOTIFIED;
		task->vtable->schedule(task);
	}
	queue->vtable->poll(queue);
	return 0;
}
