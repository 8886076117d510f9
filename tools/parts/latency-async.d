/*
 * Async functions. `dowse latency` pairs the lines that start with "step", and shares out the time between them by the
 * lines of the task: "polling", "polled" and "complete". A task is told of from its first step on.
 */

/* The program may have no executor that dowse knows. */
#pragma D option zdefs

inline int is_suspension = arg0 >= 2 && arg1 >= 3;

int has_suspended[uint64_t];
self uint64_t task, task_kind, outer_task[uint64_t], outer_kind[uint64_t];
self int is_watched, is_early, outer_is_watched[uint64_t];

$steps, async$target:::poll-start
/!self->thread && (probename == "step" || has_suspended[arg0])/
{
	self->thread = new_thread;
	self->process = new_process;
	threads[self->thread].since = 1;
}

$steps
{
	printf("step %d %d %d %d: %d %d %x %x in %d of kind %d, %d %d/%d %s\n", self->thread, timestamp, pausetime,
	    self->waits, arg0, arg1, arg2, arg3, self->task, self->task_kind, self->process, pid, tid,
	    stringof(curthread->comm));
	/* The probe at the start of a poll of block_on may lie a little way into the future's code. */
	self->is_early = !self->task && arg0 < 2;
	if (self->task && !self->is_watched) {
		self->is_watched = 1;
		self->open += explains;
	}
	if (self->task && is_suspension) {
		has_suspended[self->task] = 1;
	}
}

/* A poll may run inside another, as those of a LocalSet do. */
async$target:::poll-start
{
	if (self->task) {
		self->outer_task[arg0] = self->task;
		self->outer_kind[arg0] = self->task_kind;
		self->outer_is_watched[arg0] = self->is_watched;
	}
	self->task = arg0;
	self->task_kind = arg2;
	if (self->is_watched = has_suspended[arg0] || self->is_early) {
		self->is_early = 0;
		self->open += explains;
		printf("polling %d %d %d %d: %d after chain %d, queued %d, of kind %d\n", self->thread, timestamp, pausetime,
		    self->waits, arg0, arg5, arg4, arg2);
	}
}

async$target:::poll-done
/self->task == arg0/
{
	if (self->is_watched) {
		self->open -= explains;
		printf("polled %d %d %d %d: %d to chain %d\n", self->thread, timestamp, pausetime, self->waits, arg0, arg5);
	} else if (arg5) {
		@unwatched[arg5] = count();
	}
	self->is_watched = 0;
	if (self->task = self->outer_task[arg0]) {
		self->task_kind = self->outer_kind[arg0];
		self->is_watched = self->outer_is_watched[arg0];
		self->outer_task[arg0] = self->outer_kind[arg0] = self->outer_is_watched[arg0] = 0;
	}
}

async$target:::complete
/has_suspended[arg0]/
{
	has_suspended[arg0] = 0;
	printf("complete %d\n", arg0);
}

END
{
	printa("polls of other tasks that ended in chain %d: %@d\n", @unwatched);
}
