/*
 * The user-space side of bpf/stack/stack.h: turns the ids that BPF code returns into stacks.
 *
 *	stacks_new()
 *	link programs with stacks_resolver() among the resolvers, and load them
 *	stacks_follow()
 *	attach the programs
 *	stacks_get() for any id, at any time
 *	stacks_report(), stacks_free()
 *
 * Nothing is created until a program that takes stacks is linked. From then on a thread of its own reads what BPF sends
 * and loads tables, so the caller may spend as long as it likes on names or output.
 */
#pragma once

#include "bpfgen/program.h"
#include "stack/ring_reader_samples.h"
#include "stack/store.h"
#include "system/kernel/btf.h"

struct stacks;

struct stacks_options {
	/* Both are needed until the last program has been linked. */
	const struct bpf_runtime *runtime;
	struct kernel_btf *btf;

	struct symbolizer_options names; /* Its `notices` get the service's messages too. */
	struct stack_store *store;	 /* Taken over. If it is NULL, one is made with `names`. */
	struct file_cache *files;	 /* May be NULL. */
	size_t ring_size;		 /* For new stacks, samples and late copies. 0 means 8 MiB. */
	size_t max_frames;		 /* Deeper stacks take the late path. 0 means 1,024. */
	bool absorbs_floods;		 /* New stacks wait in memory when they come faster than they are read. */
	bool reports_depth;		 /* Whether a stack that is cut at max_frames is worth a warning. */
};

struct stacks *stacks_new(const struct stacks_options *options);
/* Accepts NULL. */
void stacks_free(struct stacks *stacks);

struct link_resolver *stacks_resolver(struct stacks *stacks);

enum follow {
	FOLLOW_PROCESS,	    /* With its threads. */
	FOLLOW_DESCENDANTS, /* Also the children that it starts from now on. */
	FOLLOW_EVERYTHING,  /* `pid` may be 0, or a process that is sure to matter. */
};

/*
 * Starts recording what the process maps. It may be called for several. A process that is not followed still gets whole
 * stacks while its /proc entry lasts, and marked ones after that.
 */
MUST_USE struct error *stacks_follow(struct stacks *stacks, pid_t pid, enum follow follow);
/*
 * Loads the tables of all that a followed process maps now, so that even a storm of events needs no late copies. Worth
 * its few milliseconds whenever the process is held, unless events come only at a sampling rate.
 */
void stacks_preload(struct stacks *stacks, pid_t pid);

/* Readable when the thread has a message for the user, or many samples. -1 if it is not running. */
int stacks_fd(const struct stacks *stacks);
/* Shows those messages, and clears the descriptor. */
void stacks_drain(struct stacks *stacks);

/*
 * The stack for an id that stack_user() or stack_kernel() has returned. It drains as far as it must, so there is
 * nothing to flush. Never NULL. Several ids can give one stack: merge by the pointer.
 */
const struct stack *stacks_get(struct stacks *stacks, uint64_t id);
/* Each late stack has a new id. A caller who will not ask again for those from before a mark can have them freed. */
uint64_t stacks_late_mark(const struct stacks *stacks);
void stacks_forget_late(struct stacks *stacks, uint64_t mark);
/* Replaces what `out` holds with the samples that bpf/sampler.c has sent since the last call, at least to `time`. */
void stacks_take_samples(struct stacks *stacks, uint64_t time, struct sample_batch *out);
/* Names an address by the mapping id that stack_space() returned for it, even after the process has exited. */
struct address_name stacks_user_name(struct stacks *stacks, uint64_t mapping_id, uint64_t address);
/* Names an address with no mapping id, by the latest mappings of a followed process. */
struct address_name stacks_process_name(struct stacks *stacks, pid_t pid, uint64_t address);
/*
 * Walks a thread that is not running, from registers that the caller has got. `walk` needs no space or notices.
 * Returns a sample_copy() of `sample`, with the user frames after its own, and their cut.
 */
struct stack_sample stacks_walk(struct stacks *stacks, struct stack_sample sample, struct walk walk);
/* Puts the frames of such a sample in the store. */
const struct stack *stacks_intern(struct stacks *stacks, const struct stack_sample *sample);
/* For naming frames and kernel addresses. */
struct stack_store *stacks_store(struct stacks *stacks);

struct stack_costs {
	uint64_t late_count;  /* How many stacks have taken the late path. */
	uint64_t sampling_ns; /* Spent in BPF. */
};

struct stack_costs stacks_costs(struct stacks *stacks);
/* Warns of the events whose stacks were cut, with the causes. */
void stacks_report(struct stacks *stacks);
/* Of events whose stack has no frames at all, since there was no room to walk or to send it. */
uint64_t stacks_lost_count(const struct stacks *stacks);
