#include "sampler/tally.h"

void tally_add(struct tally *tally, const struct stack_sample *sample)
{
	const struct event *event = &sample->event;
	struct profile *profile = tally->result->profile;
	tally->cuts.events[event->cut] += event->count;
	tally->result->cut += event->cut == CUT_NONE ? 0 : event->count;
	tally->sample_count += event->count;

	uint32_t node = profile_child(profile, PROFILE_ROOT, profile_thread(profile, sample->thread.name));
	node = stack_to_profile(tally->store,
				stack_intern(tally->store, sample->frames, sample->frame_count, event->cut), profile,
				node);
	double weight = (double)event->weight / MAX(profile->period_ns, 1);
	if (event->is_unsampled) {
		node = profile_child(profile, node, profile_frame(profile, &(struct frame){ .name = "[unsampled]" }));
		tally->unsampled += weight;
		weight = (double)(uint64_t)tally->unsampled;
		tally->unsampled -= weight;
	}
	profile_add(profile, node,
		    &(struct profile_sample){ .weight = weight, .count = event->count, .time_ns = event->time });
}

void tally_finish(struct tally *tally, struct notices *notices)
{
	cut_counts_report(&tally->cuts, notices);
}
