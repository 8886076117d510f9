#include "record/recording.h"

static void start_chunk(struct recording *recording)
{
	recording->old = (struct row_counts){ .strings = recording->strings.count,
					      .modules = recording->modules.count,
					      .threads = recording->threads.count,
					      .frames = recording->frames.count,
					      .stacks = recording->stacks.count };
	recording->events.count = recording->late_names.count = 0;
}

void recording_init(struct recording *recording)
{
	*recording = (struct recording){ 0 };
	recording_start_afresh(recording);
}

void recording_deinit(struct recording *recording)
{
	vec_deinit(&recording->strings);
	vec_deinit(&recording->modules);
	vec_deinit(&recording->threads);
	vec_deinit(&recording->frames);
	vec_deinit(&recording->stacks);
	vec_deinit(&recording->events);
	vec_deinit(&recording->late_names);
	arena_deinit(&recording->arena);
}

void recording_start_afresh(struct recording *recording)
{
	arena_deinit(&recording->arena);
	recording->arena = (struct arena){ 0 };
	recording->strings.count = recording->modules.count = recording->threads.count = 0;
	recording->frames.count = recording->stacks.count = 0;
	VEC_PUSH(&recording->strings, "");
	VEC_PUSH(&recording->modules, { 0 });
	VEC_PUSH(&recording->threads, { 0 });
	VEC_PUSH(&recording->frames, { .kind = RECORDED_LABEL });
	VEC_PUSH(&recording->stacks, { 0 });
	start_chunk(recording);
	recording->is_fresh = true;
}

uint32_t recording_add_string(struct recording *recording, const char *text, size_t length)
{
	VEC_PUSH(&recording->strings, arena_strndup(&recording->arena, text, length));
	return recording->strings.count - 1;
}

void recording_hand_over(struct recording *recording, struct recording_sink *sinks)
{
	for (struct recording_sink *sink = sinks; sink; sink = sink->next)
		sink->take(sink, recording);
	start_chunk(recording);
	recording->is_fresh = false;
}
