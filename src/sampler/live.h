/*
 * What the samplers that dowse runs itself have in common. It starts or finds the targets, runs the main loop and shows
 * progress, and leaves only the taking of samples to a `live_source`:
 *
 *	static struct error *record(const struct sampler_options *options, struct sampling_result *result)
 *	{
 *		return live_record(&source, options, result);
 *	}
 */
#pragma once

#include "sampler/sampler.h"
#include "stack/samples.h"

struct kernel_lookup;

/* Outlives the source. */
struct live_run {
	const struct sampler_options *options;
	/* The command's, which is being held, or else options->pids and then the descendants that those have now. */
	struct pid_list pids;
	size_t named_count; /* The pids after so many are descendants, which may have gone, or be another user's. */
	struct sampling_result *result; /* The source adds to `lost`. */
	uint64_t sample_count;
	VEC(int) urgent_fds; /* The source's. One becomes readable when collect() should not wait for its next turn. */
};

/* On the main thread. The sample's images need last only until the call returns. */
void live_add(struct live_run *run, const struct stack_sample *sample);
/* Says, early, that samples will have kernel frames. */
void live_expect_kernel(struct live_run *run);
/* In place of that: see recorder_use_kernel_lookup(). */
void live_use_kernel_lookup(struct live_run *run, struct kernel_lookup *lookup);
/* What names the frames. */
struct stack_store *live_store(struct live_run *run);

/* Adds the children of `parent` that are alive and not in the list, but never dowse. */
void pids_add_children(struct pid_list *pids, pid_t parent);

struct live_source {
	/* Starts sampling. A command has not been exec'd yet. If this fails, the next sampler gets its turn. */
	MUST_USE struct error *(*open)(struct live_run *run, void **state);
	/* Gives what has arrived to live_add(), without blocking. Called at least every LIVE_TURN_MS. */
	MUST_USE struct error *(*collect)(void *state);
	/* Stops sampling, hands over all the rest, and counts what was lost. */
	MUST_USE struct error *(*finish)(void *state);
	/* Called once if open() has set `state`, even if it then failed, and with or without finish(). */
	void (*close)(void *state);
	/* If it is above LIVE_TURN_MS, collect() can wait this long. */
	unsigned longest_turn_ms;
	/* Optional: the command runs now. */
	void (*begin)(void *state);
};

enum { LIVE_TURN_MS = 25 };

MUST_USE struct error *live_record(const struct live_source *source, const struct sampler_options *options,
				   struct sampling_result *result);
