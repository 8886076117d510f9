#include "profile/profile.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "profile/strip.h"

static uint32_t add_node(struct profile *profile, uint32_t parent, uint32_t frame)
{
	VEC_PUSH(&profile->nodes, { .parent = parent, .frame = frame });
	VEC_PUSH(&profile->families, { PROFILE_ROOT });
	return profile->nodes.count - 1;
}

void profile_init(struct profile *profile, unsigned keep)
{
	*profile = (struct profile){ .keep = keep };
	profile_set_unit(profile, UNIT_SAMPLES, NULL);
	/* It is not in the index, so a function that is called "all" gets a frame of its own. */
	const char *none = profile_string(profile, NULL);
	VEC_PUSH(&profile->frames, { .name = profile_string(profile, "all"), .module = none, .file = none });
	add_node(profile, PROFILE_ROOT, 0);
}

void profile_deinit(struct profile *profile)
{
	vec_deinit(&profile->frames);
	vec_deinit(&profile->modules);
	table_deinit(&profile->module_index);
	vec_deinit(&profile->nodes);
	strip_deinit(&profile->strip);
	vec_deinit(&profile->order);
	table_deinit(&profile->strings);
	table_deinit(&profile->frame_index);
	vec_deinit(&profile->families);
	pair_index_deinit(&profile->younger_children);
	*profile = (struct profile){ 0 };
}

void profile_add_losses(struct profile *profile, const char *losses)
{
	if (losses && *losses)
		profile->losses =
			profile_string(profile, profile->losses ? "losses in several of its sources" : losses);
}

void profile_set_unit(struct profile *profile, enum weight_unit unit, const char *name)
{
	static const char *const names[] = {
		[UNIT_SAMPLES] = "samples",
		[UNIT_NANOSECONDS] = "nanoseconds",
		[UNIT_BYTES] = "bytes",
		[UNIT_CYCLES] = "cycles",
	};
	profile->unit = unit;
	profile->unit_name = unit == UNIT_OTHER ? profile_string(profile, name) : names[unit];
}

double profile_name_unit(struct profile *profile, const char *word)
{
	static const struct {
		const char *short_word;
		const char *long_word;
		enum weight_unit unit;
		double scale;
	} units[] = {
		{ "sample", "samples", UNIT_SAMPLES, 1 },	 { "ns", "nanoseconds", UNIT_NANOSECONDS, 1 },
		{ "us", "microseconds", UNIT_NANOSECONDS, 1e3 }, { "ms", "milliseconds", UNIT_NANOSECONDS, 1e6 },
		{ "s", "seconds", UNIT_NANOSECONDS, 1e9 },	 { "b", "bytes", UNIT_BYTES, 1 },
		{ "kb", "kilobytes", UNIT_BYTES, 1 << 10 },	 { "mb", "megabytes", UNIT_BYTES, 1 << 20 },
		{ "cpu-cycles", "cycles", UNIT_CYCLES, 1 },
	};
	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		if (strcasecmp(word, units[i].short_word) == 0 || strcasecmp(word, units[i].long_word) == 0) {
			profile_set_unit(profile, units[i].unit, NULL);
			return units[i].scale;
		}
	}
	profile_set_unit(profile, UNIT_OTHER, word);
	return 1;
}

const char *profile_string(struct profile *profile, const char *text)
{
	text = text ? text : "";
	return table_insert(&profile->strings, text, strlen(text), NULL)->key;
}

uint32_t profile_frame(struct profile *profile, const struct frame *frame)
{
	bool names_only = profile->keep & KEEP_NAMES_ONLY;
	struct frame key = { .name = profile_string(profile, frame->name), .kind = frame->kind };
	_Static_assert(sizeof(key) == 3 * sizeof(char *) + 4 * sizeof(uint32_t) + sizeof(uint64_t),
		       "a key must have no padding");
	if (profile->keep & KEEP_ORDER)
		key.tid = frame->tid;
	if (profile->keep & KEEP_ADDRESSES) {
		key.mapping = frame->mapping;
		key.address = frame->address;
	}
	if (!names_only) {
		key.module = profile_string(profile, frame->module);
		key.file = profile_string(profile, frame->file);
		key.line = frame->line;
	}
	bool added;
	struct table_entry *entry = table_insert(&profile->frame_index, &key, sizeof(key), &added);
	if (added) {
		key.module = profile_string(profile, frame->module);
		key.file = profile_string(profile, frame->file);
		entry->number = profile->frames.count;
		VEC_PUSH(&profile->frames, key);
	}
	return entry->number;
}

uint32_t profile_thread(struct profile *profile, const char *name)
{
	return profile_frame(profile, &(struct frame){ .name = name, .kind = FRAME_THREAD });
}

uint32_t profile_thread_with_ids(struct profile *profile, const char *name, pid_t pid, pid_t tid)
{
	AUTO_FREE char *with_ids = profile->keep & KEEP_THREAD_IDS ? xasprintf("%s-%d/%d", name, pid, tid) : NULL;
	return profile_frame(profile, &(struct frame){ .name = with_ids ?: name, .kind = FRAME_THREAD, .tid = tid });
}

uint32_t profile_module(struct profile *profile, const struct profile_module *module)
{
	struct profile_module own = *module;
	own.path = profile_string(profile, module->path);
	own.build_id = profile_string(profile, module->build_id);
	const uint64_t key[] = { (uintptr_t)own.path, (uintptr_t)own.build_id, own.start, own.limit, own.file_offset };
	struct table_entry *entry = table_insert(&profile->module_index, key, sizeof(key), NULL);
	if (!entry->number) {
		VEC_PUSH(&profile->modules, own);
		entry->number = profile->modules.count;
	}
	profile->modules.items[entry->number - 1].is_main |= module->is_main;
	return entry->number;
}

static uint32_t add_eldest(struct profile *profile, uint32_t parent, uint32_t frame)
{
	uint32_t node = add_node(profile, parent, frame);
	profile->families.items[parent].eldest_child = node;
	profile->families.items[parent].eldest_frame = frame;
	return node;
}

static uint32_t add_younger(struct profile *profile, uint32_t parent, uint32_t frame)
{
	uint32_t node = add_node(profile, parent, frame);
	struct node_family *families = profile->families.items;
	struct node_family *eldest = &families[families[parent].eldest_child];
	families[node].next_sibling = eldest->next_sibling;
	eldest->next_sibling = node;
	return node;
}

uint32_t profile_child(struct profile *profile, uint32_t parent, uint32_t frame)
{
	struct node_family family = profile->families.items[parent];
	if (family.eldest_child == PROFILE_ROOT)
		return add_eldest(profile, parent, frame);
	if (family.eldest_frame == frame)
		return family.eldest_child;
	uint32_t *younger = &pair_index_insert(&profile->younger_children, pair_key(parent, frame), NULL)->value;
	if (!*younger)
		*younger = add_younger(profile, parent, frame);
	return *younger;
}

/* Follows eldest children, and asks memory for the next younger child. False if the walk is over. */
static bool walk_eldest(const struct profile *profile, struct profile_walk *walk)
{
	for (; walk->next < walk->end; walk->next++) {
		struct node_family family = profile->families.items[walk->node];
		if (family.eldest_child == PROFILE_ROOT)
			return false;
		if (family.eldest_frame != *walk->next) {
			pair_index_prefetch(&profile->younger_children, pair_key(walk->node, *walk->next));
			return true;
		}
		walk->node = family.eldest_child;
	}
	prefetch_memory(&profile->nodes.items[walk->node]);
	return false;
}

/* Takes one step to a younger child, and asks memory for what follows it. False if there is no such child. */
static bool walk_younger(const struct profile *profile, struct profile_walk *walk)
{
	const struct pair_index_entry *child =
		pair_index_find(&profile->younger_children, pair_key(walk->node, *walk->next));
	if (!child)
		return false;
	walk->node = child->value;
	walk->next++;
	prefetch_memory(&profile->families.items[walk->node]);
	return true;
}

/*
 * In a large tree, each fork costs two cache misses, and a walk cannot go on until they are served. Walks that take
 * turns wait for theirs together. Only then are missing nodes added, a walk at a time, so that a new branch lies in one
 * piece.
 */
void profile_walk(struct profile *profile, struct profile_walk *walks, size_t count)
{
	struct profile_walk *active[PROFILE_WALKS];
	for (size_t i = 0; i < count; i++)
		active[i] = &walks[i];
	for (size_t left = count, round = 0; left; round++) {
		size_t going_on = 0;
		for (size_t i = 0; i < left; i++) {
			if (round % 2 ? walk_younger(profile, active[i]) : walk_eldest(profile, active[i]))
				active[going_on++] = active[i];
		}
		left = going_on;
	}
	for (struct profile_walk *walk = walks; walk < walks + count; walk++) {
		while (walk->next < walk->end)
			walk->node = profile_child(profile, walk->node, *walk->next++);
	}
}

static uint64_t duration_of(const struct profile_sample *sample)
{
	return sample->time_ns ? MIN(sample->duration_ns, UINT64_MAX - sample->time_ns) : 0;
}

static void add_to_order(struct profile *profile, uint32_t node, const struct profile_sample *sample)
{
	uint32_t count = MIN(sample->count, UINT32_MAX);
	struct profile_run *last = profile->order.count ? VEC_LAST(&profile->order) : NULL;
	/* Samples that have times stay apart, since one that comes later may belong between them. */
	if (last && last->node == node && !last->time_ns && !sample->time_ns && count <= UINT32_MAX - last->count) {
		last->weight += sample->weight;
		last->count += count;
		return;
	}
	VEC_PUSH(&profile->order, { .time_ns = sample->time_ns,
				    .duration_ns = duration_of(sample),
				    .weight = sample->weight,
				    .node = node,
				    .count = count });
}

void profile_add(struct profile *profile, uint32_t node, const struct profile_sample *sample)
{
	if (node == PROFILE_ROOT)
		node = profile_child(profile, node,
				     profile_frame(profile, &(struct frame){ .name = PROFILE_NO_STACK }));
	profile->nodes.items[node].weight += sample->weight;
	profile->nodes.items[node].count += sample->count;
	if (profile->keep & KEEP_ORDER)
		add_to_order(profile, node, sample);
	if (!sample->time_ns)
		return;
	if (!profile->first_ns || sample->time_ns < profile->first_ns)
		profile->first_ns = sample->time_ns;
	profile->last_ns = MAX(profile->last_ns, sample->time_ns + duration_of(sample));
	if (profile->keep & KEEP_STRIP)
		strip_add(&profile->strip, &(struct profile_run){ .time_ns = sample->time_ns,
								  .duration_ns = duration_of(sample),
								  .weight = sample->weight,
								  .node = node });
}

#define SWAP(a, b)                                                                                                     \
	({                                                                                                             \
		__typeof__(a) swapped_ = (a);                                                                          \
		(a) = (b);                                                                                             \
		(b) = swapped_;                                                                                        \
	})

void profile_replace_frames(struct profile *profile, const struct index_list *replacements)
{
	/* Only its tree is used, which holds the indices of our own frames. */
	AUTO_PROFILE struct profile rebuilt;
	profile_init(&rebuilt, KEEP_TREE);
	AUTO_FREE uint32_t *moved = xcalloc(profile->nodes.count, sizeof(*moved));
	for (uint32_t i = 1; i < profile->nodes.count; i++) {
		const struct profile_node *old = &profile->nodes.items[i];
		uint32_t node = moved[old->parent];
		VEC_FOR (frame, &replacements[old->frame])
			node = profile_child(&rebuilt, node, *frame);
		if (replacements[old->frame].count)
			profile->has_stale_frames = true;
		else
			node = profile_child(&rebuilt, node, old->frame);
		moved[i] = node;
		rebuilt.nodes.items[node].weight += old->weight;
		rebuilt.nodes.items[node].before += old->before;
		rebuilt.nodes.items[node].count += old->count;
	}
	VEC_FOR (cell, &profile->strip.cells)
		strip_copy_cell(&rebuilt.strip, moved[cell->node], &profile->strip, cell);
	VEC_FOR (run, &profile->order)
		run->node = moved[run->node];
	SWAP(profile->nodes, rebuilt.nodes);
	SWAP(profile->families, rebuilt.families);
	SWAP(profile->younger_children, rebuilt.younger_children);
	SWAP(profile->strip, rebuilt.strip);
}

struct placed_run {
	struct profile_run run;
	size_t place; /* Makes the sort stable. */
};

static int compare_runs(const void *left, const void *right)
{
	const struct placed_run *a = left;
	const struct placed_run *b = right;
	return a->run.time_ns != b->run.time_ns ? COMPARE(a->run.time_ns, b->run.time_ns) : COMPARE(a->place, b->place);
}

void profile_sort_order(struct profile *profile)
{
	AUTO_VEC VEC(struct placed_run) runs = { 0 };
	VEC_FOR (run, &profile->order)
		VEC_PUSH(&runs, { *run, runs.count });
	VEC_SORT(&runs, compare_runs);
	for (size_t i = 0; i < runs.count; i++)
		profile->order.items[i] = runs.items[i].run;
}

const char *frame_suffix(enum frame_kind kind)
{
	static const char *const suffixes[] = {
		[FRAME_USER] = "",	[FRAME_INLINED] = "_[i]", [FRAME_KERNEL] = "_[k]", [FRAME_JIT] = "_[j]",
		[FRAME_WAKER] = "_[w]", [FRAME_STATE] = "",	  [FRAME_FUTURE] = "",	   [FRAME_THREAD] = "",
	};
	return suffixes[kind];
}

struct profile_totals profile_totals(const struct profile *profile)
{
	struct profile_totals totals = { 0 };
	VEC_FOR (node, &profile->nodes) {
		totals.weight += node->weight;
		totals.before += node->before;
		totals.count += node->count;
	}
	return totals;
}

enum frame_state frame_state_of(const char *name)
{
	static const char *const names[STATES] = {
		[STATE_QUEUED] = PROFILE_QUEUED,       [STATE_RUNNING] = PROFILE_RUNNING,
		[STATE_BLOCKED] = PROFILE_BLOCKED,     [STATE_RUNNABLE] = PROFILE_RUNNABLE,
		[STATE_IN_PROBES] = PROFILE_IN_PROBES,
	};
	for (enum frame_state state = STATE_NONE + 1; *name == '[' && state < STATES; state++) {
		if (text_equal(name, names[state]))
			return state;
	}
	return STATE_NONE;
}

struct wait_split profile_wait_split(const struct profile *profile)
{
	struct wait_split split = { 0 };
	AUTO_FREE uint8_t *states = xcalloc(profile->nodes.count, sizeof(*states));
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		const struct frame *frame = profile_node_frame(profile, node);
		states[node] = frame->kind == FRAME_STATE ? frame_state_of(frame->name)
							  : states[profile->nodes.items[node].parent];
		split.weights[states[node]] += profile->nodes.items[node].weight;
		split.has_tasks |= frame->kind == FRAME_FUTURE;
	}
	return split;
}

void profile_stack(const struct profile *profile, uint32_t node, struct index_list *frames)
{
	frames->count = 0;
	for (; node != PROFILE_ROOT; node = profile->nodes.items[node].parent)
		VEC_PUSH(frames, profile->nodes.items[node].frame);
	index_list_reverse(frames);
}

void index_list_reverse(struct index_list *list)
{
	for (size_t i = 0; i < list->count / 2; i++)
		SWAP(list->items[i], list->items[list->count - 1 - i]);
}
