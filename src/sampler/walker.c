#include "sampler/walker.h"

#include "base/helper_thread.h"

struct walker_notice {
	enum notice_kind kind;
	char *text;
};

/* Only the main thread may show a notice. It comes here too, when it reads a perf map that the walker has found. */
static void pass_notice(struct notices *notices, enum notice_kind kind, const char *text)
{
	struct walker *walker = CONTAINER_OF(notices, struct walker, notices);
	if (pthread_equal(pthread_self(), walker->main_thread)) {
		notice(walker->run->options->notices, kind, "%s", text);
		return;
	}
	pthread_mutex_lock(&walker->lock);
	VEC_PUSH(&walker->messages, { kind, xstrdup(text) });
	pthread_mutex_unlock(&walker->lock);
}

void walker_init(struct walker *walker, struct live_run *run)
{
	*walker = (struct walker){
		.run = run,
		.spaces = spaces_new(&walker->notices),
		.notices = { pass_notice },
		.main_thread = pthread_self(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

static void messages_deinit(struct walker_notices *messages)
{
	VEC_FOR (message, messages)
		free(message->text);
	vec_deinit(messages);
}

void walker_deinit(struct walker *walker)
{
	messages_deinit(&walker->messages);
	sample_queue_deinit(&walker->queue);
	sample_queue_deinit(&walker->taken);
	vec_deinit(&walker->frames);
	vec_deinit(&walker->walked);
	spaces_free(walker->spaces);
}

struct error *walker_start(struct walker *walker, void *(*run)(void *), void *argument)
{
	int code = helper_thread_start(run, argument, &walker->thread);
	walker->is_running = code == 0;
	return code ? error_errno(code, "cannot start sampling") : NULL;
}

void walker_collect(struct walker *walker)
{
	pthread_mutex_lock(&walker->lock);
	AUTO(messages_deinit) struct walker_notices messages = walker->messages;
	walker->messages = (struct walker_notices){ 0 };
	sample_queue_take(&walker->queue, &walker->taken);
	pthread_mutex_unlock(&walker->lock);

	VEC_FOR (message, &messages)
		notice(walker->run->options->notices, message->kind, "%s", message->text);
	VEC_FOR (sample, &walker->taken.samples)
		live_add(walker->run, sample);
	walker->run->result->lost += walker->taken.lost;
}

void walker_join(struct walker *walker)
{
	if (walker->is_running)
		pthread_join(walker->thread, NULL);
	walker->is_running = false;
}

enum stack_cut walker_walk(struct walker *walker, struct walk *walk)
{
	walk->max_frames = walker->run->options->max_depth;
	walk->notices = &walker->notices;
	enum stack_cut cut = walk_stack(walk, &walker->walked);
	frames_add(&walker->frames, &walker->walked);
	return cut;
}

bool walker_add(struct walker *walker, struct stack_sample sample)
{
	sample.frames = walker->frames.items;
	sample.frame_count = walker->frames.count;
	pthread_mutex_lock(&walker->lock);
	const size_t count_before = walker->queue.samples.count;
	sample_queue_add(&walker->queue, &sample);
	const bool is_queued = walker->queue.samples.count > count_before;
	pthread_mutex_unlock(&walker->lock);
	return is_queued;
}
