/*
 * The call tree that every sampler and importer fills, and that every exporter and renderer reads.
 *
 * A stack is a node, and a node is an index: it names its frame and its parent. A parent always has a lower index than
 * its children, so one loop up or down the array does the work of a recursion, however deep the stacks are. Memory
 * follows the number of distinct stacks, not the number of samples.
 *
 *	uint32_t node = profile_child(&profile, PROFILE_ROOT, profile_thread(&profile, "worker"));
 *	node = profile_child(&profile, node, profile_frame(&profile, &(struct frame){ .name = "main" }));
 *	profile_add(&profile, node, &(struct profile_sample){ .weight = 1, .count = 1, .time_ns = now });
 *
 * Readers use the fields directly. A zeroed profile may be given to profile_deinit(), and nothing else.
 */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "profile/pair_index.h"

enum frame_kind {
	FRAME_USER,
	FRAME_INLINED,
	FRAME_KERNEL,
	FRAME_JIT,
	FRAME_WAKER,  /* Part of the stack that woke a blocked thread. */
	FRAME_STATE,  /* Not code: what a thread was while it waited, or a task was, which follows its stack. */
	FRAME_FUTURE, /* An async function or another future, whether it is being polled or awaited. */
	FRAME_THREAD, /* Not code: the thread's name, which is the first frame of a stack that has one. */
};

/* Inside a profile no string is NULL (an unknown one is empty), and equal strings have equal addresses. */
struct frame {
	const char *name; /* Demangled, without an offset or a suffix such as _[k]. Untrusted bytes. */
	const char *module;
	const char *file;
	uint32_t line;
	enum frame_kind kind;
	uint32_t mapping; /* From profile_module(), or 0. It and `address` are 0 without KEEP_ADDRESSES. */
	uint32_t tid;	  /* Of a thread that is kept apart from others of its name, or 0. */
	uint64_t address; /* Or 0. A function and those inlined into it have the same. */
};

/* A file's code. Its addresses, and those of its frames, are the file's own virtual addresses. */
struct profile_module {
	const char *path;
	const char *build_id; /* In hex. */
	uint64_t start;
	uint64_t limit;	      /* Past the end, or 0 if unknown. */
	uint64_t file_offset; /* Of `start`. */
	bool is_main;	      /* The program that was profiled. Of several, the first counts. */
};

enum weight_unit {
	UNIT_SAMPLES,
	UNIT_NANOSECONDS,
	UNIT_BYTES,
	UNIT_CYCLES,
	UNIT_OTHER, /* Named by profile.unit_name: "calls", "page-faults". */
};

/* The root has no frame (its `frame` is 0, which is named "all"), and is its own parent. */
enum { PROFILE_ROOT = 0 };

/* The one frame of a stack that would otherwise be empty. */
#define PROFILE_NO_STACK "[no stack]"
/* The frames of the kind FRAME_STATE. */
#define PROFILE_BLOCKED "[blocked]"
#define PROFILE_RUNNABLE "[runnable]"
/* Those that only tasks have. A task whose stack has no state is waiting. */
#define PROFILE_RUNNING "[running]"
#define PROFILE_QUEUED "[queued]"
#define PROFILE_IN_PROBES "[probes]"
/* The first frame of the kind FRAME_WAKER in a stack. */
#define PROFILE_WAKER_SEPARATOR "--"

/* Its numbers are "self": those of the samples whose stack ends here. Whole weights are exact up to 2^53. */
struct profile_node {
	uint32_t parent;
	uint32_t frame;
	double weight;
	double before;	/* In a diff, the weight in the older profile. */
	uint64_t count; /* Of samples; 0 if the source does not tell. */
};

struct profile_sample {
	double weight;
	uint64_t count;
	uint64_t time_ns;     /* On any one clock; 0 if unknown. */
	uint64_t duration_ns; /* The weight is spread evenly over this long from `time_ns`; 0 for an instant. */
};

/* The weight that one stack has in one slice of time. */
struct time_cell {
	uint32_t slice;
	uint32_t node;
	double weight;
};

/* Slices double in length as the recording grows, so that there are never more than this. */
enum { TIME_STRIP_SLICES = 256 };

struct time_strip {
	uint64_t start_ns; /* Of slice 0. */
	uint64_t slice_ns;
	uint32_t slice_count;	     /* 0 if no sample had a time. */
	VEC(struct time_cell) cells; /* In no order. A slice and node pair appears once. */
	struct pair_index index;
};

/* A sample, or several in a row that have one stack. */
struct profile_run {
	uint64_t time_ns;
	uint64_t duration_ns;
	double weight;
	uint32_t node;
	uint32_t count;
};

/* PROFILE_ROOT stands for "none". */
struct node_family {
	uint32_t eldest_child;
	uint32_t eldest_frame;
	uint32_t next_sibling; /* From the eldest, in no order. */
};

/* What a profile remembers. */
enum profile_keep {
	KEEP_TREE = 0,
	KEEP_STRIP = 1 << 0, /* Bounded by distinct stacks times TIME_STRIP_SLICES. */
	/* Grows with every sample, and keeps threads of one name apart: only for flame charts. */
	KEEP_ORDER = 1 << 1,
	/* Frames of one name and kind are one frame, which has the module and file first seen, and no line. */
	KEEP_NAMES_ONLY = 1 << 2,
	KEEP_ADDRESSES = 1 << 3,  /* Frames differ by mapping and address too. Never with KEEP_NAMES_ONLY. */
	KEEP_THREAD_IDS = 1 << 4, /* Threads are named NAME-PID/TID. */
};

struct profile {
	VEC(struct frame) frames;
	VEC(struct profile_module) modules; /* A frame's `mapping` is an index plus one. */
	VEC(struct profile_node) nodes;
	enum weight_unit unit;
	const char *unit_name;	  /* Plural: "samples", "nanoseconds". Set both by profile_set_unit(). */
	const char *title;	  /* A constant, for pictures that are given none. Or NULL. */
	const char *kind_of_time; /* A constant, such as "time on a CPU"; NULL if the source does not tell. */
	const char *losses;	  /* What makes its weights unsure, or NULL. Untrusted bytes. */
	uint64_t elapsed_ns;	  /* For how long it was recorded, with or without samples; 0 if unknown. */
	bool is_diff;		  /* Nodes have `before`, and some may have no `weight`. */
	bool has_waits;		  /* Some or all of its time was spent off the CPU. */
	uint64_t period_ns;	  /* Between samples, if the unit is samples and the source tells; else 0. */
	bool stays_in_samples;	  /* The user asked for counts, so they never become time. */
	uint64_t first_ns;	  /* When the first sample starts and the last one ends, or 0. */
	uint64_t last_ns;

	unsigned keep; /* Of enum profile_keep. */
	struct time_strip strip;
	VEC(struct profile_run) order; /* In time order after profile_sort_order(); a transformed profile is. */

	bool has_stale_frames; /* Some have been replaced, and are in no stack. */
	struct table strings;
	struct table module_index;
	struct table frame_index;
	/* Most nodes have one child, and finding it takes no hashing. */
	VEC(struct node_family) families; /* By node. */
	struct pair_index younger_children;
};

/* The unit starts as samples. `keep` comes from what the output can show. */
void profile_init(struct profile *profile, unsigned keep);
void profile_deinit(struct profile *profile);
#define AUTO_PROFILE AUTO(profile_deinit)

/* `name` is copied, and used for UNIT_OTHER only. */
void profile_set_unit(struct profile *profile, enum weight_unit unit, const char *name);
/*
 * Sets the unit that a word stands for, and returns how many of that unit one is: "ms" is 1e6 nanoseconds. An unknown
 * word is UNIT_OTHER.
 */
double profile_name_unit(struct profile *profile, const char *word);

/* Marks it as incomplete, unless `losses` is NULL or empty. The text is copied. */
void profile_add_losses(struct profile *profile, const char *losses);

/* The profile's own copy of a string. */
const char *profile_string(struct profile *profile, const char *text);
/* Finds or adds a frame, and returns its index. The strings are copied, and may be NULL. */
uint32_t profile_frame(struct profile *profile, const struct frame *frame);
uint32_t profile_thread(struct profile *profile, const char *name);
/* The same, for a source that knows the ids. `keep` decides whether they show, only tell threads apart, or are dropped.
 */
uint32_t profile_thread_with_ids(struct profile *profile, const char *name, pid_t pid, pid_t tid);
/* Finds or adds a module, and returns what a frame's `mapping` takes. The strings are copied, and may be NULL. */
uint32_t profile_module(struct profile *profile, const struct profile_module *module);
/* Finds or adds the node for `frame` called from `parent`. */
uint32_t profile_child(struct profile *profile, uint32_t parent, uint32_t frame);

/* A stack on its way down the tree: `node` is where it has got to, and the frames from `next` are still to go. */
struct profile_walk {
	const uint32_t *next;
	const uint32_t *end;
	uint32_t node;
};

enum { PROFILE_WALKS = 16 };

/* Does what profile_child() would for every frame, but faster, for up to PROFILE_WALKS stacks at once. */
void profile_walk(struct profile *profile, struct profile_walk *walks, size_t count);

/* Counts a sample whose stack ends at `node`. Samples may arrive out of time order. */
void profile_add(struct profile *profile, uint32_t node, const struct profile_sample *sample);
void profile_sort_order(struct profile *profile);

static inline const struct frame *profile_node_frame(const struct profile *profile, uint32_t node)
{
	return &profile->frames.items[profile->nodes.items[node].frame];
}

/* "_[i]", "_[k]", "_[j]", "_[w]" or "": how folded text marks the kind. */
const char *frame_suffix(enum frame_kind kind);

struct profile_totals {
	double weight;
	double before;
	uint64_t count;
};

struct profile_totals profile_totals(const struct profile *profile);

enum frame_state { STATE_NONE, STATE_QUEUED, STATE_RUNNING, STATE_BLOCKED, STATE_RUNNABLE, STATE_IN_PROBES, STATES };

enum frame_state frame_state_of(const char *name);

struct wait_split {
	double weights[STATES]; /* Of the stacks that have each state. */
	bool has_tasks;
};

struct wait_split profile_wait_split(const struct profile *profile);

struct index_list VEC_OF(uint32_t);

void index_list_reverse(struct index_list *list);

/* Replaces the list's contents with the frames of the stack that ends at `node`, from the root side to the leaf. */
void profile_stack(const struct profile *profile, uint32_t node, struct index_list *frames);

/*
 * Where `replacements[frame]` is not empty, its frames, from the outermost, take that frame's place in every stack.
 * Only the frames that are in a stack need an entry. Frames keep their indices, and nodes do not.
 */
void profile_replace_frames(struct profile *profile, const struct index_list *replacements);

struct waiting_node {
	uint32_t node;
	uint32_t depth;
	uint32_t rank; /* Of its frame, by name. */
};

/* Visits the nodes but the root, parents before children and siblings by name. It needs no memory for each node. */
struct profile_tour {
	uint32_t node;
	uint32_t depth;

	const struct profile *profile;
	uint32_t *ranks;
	VEC(struct waiting_node) waiting; /* The next is the last. */
};

void profile_tour_init(struct profile_tour *tour, const struct profile *profile);
void profile_tour_deinit(struct profile_tour *tour);
MUST_USE bool profile_tour_next(struct profile_tour *tour);

/* A node seen from above. PROFILE_ROOT stands for "none" in the links. */
struct outline_node {
	struct profile_totals total; /* Its own and its descendants'. */
	uint32_t depth;		     /* 0 for the root. */
	uint32_t first_child;	     /* Children are in the order of their names. */
	uint32_t next_sibling;
};

/* One entry for each node, to be freed. Nodes with no weight at or below them are not linked in. */
NEVER_NULL struct outline_node *profile_outline(const struct profile *profile);
/* The node after `node` when parents come before children, or PROFILE_ROOT after the last. Start at the root. */
uint32_t outline_next(const struct profile *profile, const struct outline_node *outline, uint32_t node);
