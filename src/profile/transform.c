/*
 * Every transform is a copy from one profile to another, in two steps. First a plan is made, on the source's own
 * indices: which stacks survive, and which frames each of them keeps. Then only the surviving stacks are built in the
 * target, so that it has no empty branches. Merging and diffing are copies whose plan changes nothing.
 */
#include "profile/transform.h"

#include "base/text.h"
#include "profile/marks.h"
#include "profile/renames.h"
#include "profile/strip.h"

struct node_plan {
	uint32_t leaf;	 /* The node whose frame ends this node's new stack: itself, or an ancestor if it is hidden. */
	uint32_t caller; /* The node whose frame comes before its own in new stacks. */
	uint32_t built;	 /* The target's node for the stack that its frame ends; PROFILE_ROOT until it is needed. */
	uint32_t first;	 /* The node that starts its old stack. */
	uint8_t marks;	 /* Those of all the frames of its old stack. */
};

struct copy {
	const struct profile *source;
	struct profile *target;
	const struct transforms *transforms;
	bool name_lines;
	double factor; /* From the source's unit to the target's. */
	uint8_t *frame_marks;
	uint32_t *target_frames; /* 0 until it is needed. */
	struct node_plan *plan;
	uint8_t *frame_roles; /* These two are for hide_runtime. */
	struct hiding *hidings;
	struct index_list unbuilt;
};

static void copy_deinit(struct copy *copy)
{
	free(copy->frame_marks);
	free(copy->target_frames);
	free(copy->plan);
	free(copy->frame_roles);
	free(copy->hidings);
	vec_deinit(&copy->unbuilt);
}

struct error *transforms_check(const struct transforms *transforms)
{
	AUTO(marker_deinit) struct marker marker;
	return marker_init(&marker, transforms);
}

const char *transforms_name_filters(const struct transforms *transforms)
{
	return !transforms->ignore.count ? "--focus" : transforms->focus.count ? "--focus and --ignore" : "--ignore";
}

void transforms_warn_of_absent_roots(const struct transforms *transforms, const struct profile *profile,
				     struct notices *notices)
{
	VEC_FOR (name, &transforms->skip_after) {
		bool is_there = false;
		VEC_FOR (frame, &profile->frames)
			is_there |= text_equal(frame->name, *name);
		if (!is_there)
			notice(notices, NOTICE_WARNING, "--skip-after: no function has the whole name '%s'", *name);
	}
}

static struct error *mark_frames(struct copy *copy)
{
	AUTO(marker_deinit) struct marker marker;
	TRY(marker_init(&marker, copy->transforms));
	for (size_t i = 0; i < copy->source->frames.count; i++)
		copy->frame_marks[i] = marker_marks(&marker, &copy->source->frames.items[i]);
	return NULL;
}

/* If the stack that ends at `node` ends with one run of frames twice over, the end of the first; else `node`. */
static uint32_t without_repeat(const struct copy *copy, uint32_t node)
{
	uint32_t nodes[2 * LONGEST_CYCLE];
	const struct frame *frames[2 * LONGEST_CYCLE];
	size_t count = 0;
	for (uint32_t at = node; at != PROFILE_ROOT && count < ARRAY_LEN(nodes); at = copy->plan[at].caller) {
		nodes[count] = at;
		frames[count++] = profile_node_frame(copy->source, at);
	}
	for (size_t length = 1; 2 * length <= count; length++) {
		size_t same = 0;
		while (same < length && frames[same]->name == frames[length + same]->name &&
		       frames[length + same]->kind != FRAME_THREAD)
			same++;
		if (same == length)
			return nodes[length];
	}
	return node;
}

/* What comes before a frame at which --skip-after starts the stack. */
static uint32_t new_start(const struct copy *copy, uint32_t node)
{
	uint32_t first = copy->plan[node].first;
	bool has_thread = first != node && profile_node_frame(copy->source, first)->kind == FRAME_THREAD;
	return copy->transforms->keeps_threads && has_thread ? copy->plan[first].leaf : PROFILE_ROOT;
}

static void prepare_hiding(struct copy *copy)
{
	const struct profile *source = copy->source;
	copy->hidings = xcalloc(source->nodes.count, sizeof(*copy->hidings));
	copy->frame_roles = xcalloc(source->frames.count, sizeof(*copy->frame_roles));
	for (size_t i = 0; i < source->frames.count; i++)
		copy->frame_roles[i] = marks_role(&source->frames.items[i], copy->frame_marks[i]);
}

/* Whether the node's frame is hidden. It may also hide its callers. */
static bool hide_runtime(struct copy *copy, uint32_t node, uint8_t marks)
{
	const struct profile_node *from = &copy->source->nodes.items[node];
	copy->hidings[node] = copy->hidings[from->parent];
	if (marks & MARK_NEW_ROOT)
		copy->hidings[node].last = ROLE_OTHER;
	return marks & MARK_HIDDEN ||
	       !hiding_step(&copy->hidings[node], copy->frame_roles[from->frame], node, &copy->plan[node].caller);
}

static struct error *make_plan(struct copy *copy)
{
	const struct profile *source = copy->source;
	copy->frame_marks = xcalloc(source->frames.count, sizeof(*copy->frame_marks));
	copy->target_frames = xcalloc(source->frames.count, sizeof(*copy->target_frames));
	copy->plan = xcalloc(source->nodes.count, sizeof(*copy->plan));
	TRY(mark_frames(copy));
	if (copy->transforms->hide_runtime)
		prepare_hiding(copy);

	for (uint32_t node = 1; node < source->nodes.count; node++) {
		const struct node_plan *parent = &copy->plan[source->nodes.items[node].parent];
		uint8_t marks = copy->frame_marks[source->nodes.items[node].frame];
		struct node_plan *plan = &copy->plan[node];
		plan->marks = parent->marks | marks;
		plan->first = parent->first ?: node;
		plan->caller = marks & MARK_NEW_ROOT ? new_start(copy, node) : parent->leaf;
		if (copy->hidings ? hide_runtime(copy, node, marks) : marks & MARK_HIDDEN)
			plan->leaf = plan->caller;
		else
			plan->leaf = copy->transforms->fold_recursion ? without_repeat(copy, node) : node;
	}
	return NULL;
}

static bool survives(const struct copy *copy, uint32_t node)
{
	return marks_keep_stack(copy->transforms, copy->plan[node].marks);
}

static uint32_t target_frame(struct copy *copy, uint32_t node)
{
	uint32_t *known = &copy->target_frames[copy->source->nodes.items[node].frame];
	if (!*known) {
		struct frame frame = *profile_node_frame(copy->source, node);
		AUTO_FREE char *name = NULL;
		if (copy->name_lines && frame.line)
			frame.name = name = xasprintf("%s (%s:%u)", frame.name, path_basename(frame.file), frame.line);
		if (frame.mapping && copy->target->keep & KEEP_ADDRESSES)
			frame.mapping = profile_module(copy->target, &copy->source->modules.items[frame.mapping - 1]);
		*known = profile_frame(copy->target, &frame);
	}
	return *known;
}

static uint32_t build_forwards(struct copy *copy, uint32_t node)
{
	for (; node != PROFILE_ROOT && copy->plan[node].built == PROFILE_ROOT; node = copy->plan[node].caller)
		VEC_PUSH(&copy->unbuilt, node);
	uint32_t built = copy->plan[node].built;
	while (copy->unbuilt.count) {
		node = copy->unbuilt.items[--copy->unbuilt.count];
		built = copy->plan[node].built = profile_child(copy->target, built, target_frame(copy, node));
	}
	return built;
}

static uint32_t build_backwards(struct copy *copy, uint32_t leaf)
{
	uint32_t *built = &copy->plan[leaf].built;
	if (*built == PROFILE_ROOT) {
		for (uint32_t node = leaf; node != PROFILE_ROOT; node = copy->plan[node].caller)
			*built = profile_child(copy->target, *built, target_frame(copy, node));
	}
	return *built;
}

/* Where the samples of a source node go. */
static uint32_t target_node(struct copy *copy, uint32_t node)
{
	uint32_t leaf = copy->plan[node].leaf;
	if (leaf == PROFILE_ROOT) {
		uint32_t frame = profile_frame(copy->target, &(struct frame){ .name = PROFILE_NO_STACK });
		return profile_child(copy->target, PROFILE_ROOT, frame);
	}
	return copy->transforms->reverse ? build_backwards(copy, leaf) : build_forwards(copy, leaf);
}

/* Adds the source's `weight` and `before` to the target's, or if `as_before` its `weight` to the target's `before`. */
static void copy_weights(struct copy *copy, bool as_before)
{
	for (uint32_t i = 1; i < copy->source->nodes.count; i++) {
		const struct profile_node *from = &copy->source->nodes.items[i];
		if (!(from->weight > 0 || from->before > 0 || from->count) || !survives(copy, i))
			continue;
		uint32_t node = target_node(copy, i);
		struct profile_node *to = &copy->target->nodes.items[node];
		if (as_before) {
			to->before += from->weight * copy->factor;
		} else {
			to->weight += from->weight * copy->factor;
			to->before += from->before * copy->factor;
			to->count += from->count;
		}
	}
}

static void copy_times(struct copy *copy)
{
	const struct profile *source = copy->source;
	struct profile *target = copy->target;
	if (source->first_ns && (!target->first_ns || source->first_ns < target->first_ns))
		target->first_ns = source->first_ns;
	target->last_ns = MAX(target->last_ns, source->last_ns);
	target->elapsed_ns += source->elapsed_ns;

	VEC_FOR (cell, &source->strip.cells) {
		struct time_cell scaled = *cell;
		scaled.weight *= copy->factor;
		if (target->keep & KEEP_STRIP && survives(copy, cell->node))
			strip_copy_cell(&target->strip, target_node(copy, cell->node), &source->strip, &scaled);
	}
	VEC_FOR (run, &source->order) {
		if (!(target->keep & KEEP_ORDER) || !survives(copy, run->node))
			continue;
		struct profile_run *copied = VEC_PUSH(&target->order, *run);
		copied->node = target_node(copy, run->node);
		copied->weight *= copy->factor;
	}
}

/* It counts even if no stack that survives is in it. */
static void copy_main_module(struct copy *copy)
{
	VEC_FOR (module, &copy->source->modules) {
		if (module->is_main) {
			profile_module(copy->target, module);
			return;
		}
	}
}

static void normalize(struct profile *profile)
{
	struct profile_totals totals = profile_totals(profile);
	if (totals.before <= 0)
		return;
	VEC_FOR (node, &profile->nodes)
		node->before = node->before * totals.weight / totals.before;
}

static void scale(struct profile *profile, double factor)
{
	VEC_FOR (node, &profile->nodes) {
		node->weight *= factor;
		node->before *= factor;
	}
	VEC_FOR (cell, &profile->strip.cells)
		cell->weight *= factor;
	VEC_FOR (run, &profile->order)
		run->weight *= factor;
}

static void adopt_units(struct profile *profile, const struct profile *model)
{
	profile_set_unit(profile, model->unit, model->unit_name);
	profile->is_diff = model->is_diff;
	profile->has_waits = model->has_waits;
	profile->kind_of_time = model->kind_of_time;
	profile->period_ns = model->period_ns;
	profile->stays_in_samples = model->stays_in_samples;
}

bool transforms_are_idle(const struct profile *profile, const struct transforms *transforms,
			 enum frame_identity identity)
{
	bool same_frames = identity == IDENTITY_EXACT || profile->keep & KEEP_NAMES_ONLY;
	return same_frames && !profile->order.count && !profile->has_stale_frames && !transforms->no_inline &&
	       !transforms->no_wakers && !transforms->focus.count && !transforms->ignore.count &&
	       !transforms->skip_after.count && !transforms->no_threads && !transforms->fold_recursion &&
	       !transforms->hide_runtime && !transforms->reverse && !transforms->normalize && transforms->factor == 0;
}

struct error *profile_transform(const struct profile *profile, const struct transforms *transforms,
				enum frame_identity identity, struct profile *out)
{
	AUTO(copy_deinit)
	struct copy copy = { .source = profile,
			     .target = out,
			     .transforms = transforms,
			     .name_lines = identity == IDENTITY_LINE,
			     .factor = 1 };
	TRY(make_plan(&copy));
	unsigned keep = profile->keep & ~(transforms->no_order ? KEEP_ORDER : 0);
	profile_init(out, identity == IDENTITY_EXACT ? keep : (keep & ~KEEP_ADDRESSES) | KEEP_NAMES_ONLY);
	adopt_units(out, profile);
	profile_add_losses(out, profile->losses);
	copy_main_module(&copy);
	copy_weights(&copy, false);
	copy_times(&copy);
	profile_sort_order(out);
	if (transforms->normalize)
		normalize(out);
	if (transforms->factor > 0)
		scale(out, transforms->factor);
	return NULL;
}

static bool is_empty(const struct profile *profile)
{
	return profile->nodes.count == 1;
}

/* How many nanoseconds a weight of 1 is, or 0 if that is unknown. */
static uint64_t ns_per_unit(const struct profile *profile)
{
	if (profile->unit == UNIT_SAMPLES && !profile->stays_in_samples)
		return profile->period_ns;
	return profile->unit == UNIT_NANOSECONDS;
}

bool profile_lacks_rate(const struct profile *profile)
{
	return profile->unit == UNIT_SAMPLES && !profile->period_ns && !profile->stays_in_samples;
}

/* All kinds are in nanoseconds, so a sum or a difference of two would look right. */
static struct error *agree_on_kind(const struct profile *first, const struct profile *second)
{
	if (!first->kind_of_time || !second->kind_of_time || text_equal(first->kind_of_time, second->kind_of_time))
		return NULL;
	return error_hint(
		error_new("one recording is of %s and the other of %s", first->kind_of_time, second->kind_of_time),
		"To mix them all the same, convert each to pprof first.");
}

/* Samples that were taken at different rates add up only as time, so the target may change its unit. */
static struct error *agree_on_unit(struct copy *copy, bool is_source_first)
{
	const struct profile *source = copy->source;
	struct profile *target = copy->target;
	const struct profile *first = is_source_first ? source : target, *second = is_source_first ? target : source;
	copy->factor = 1;
	if (is_empty(source) || is_empty(target))
		return NULL;
	TRY(agree_on_kind(first, second));
	if (ns_per_unit(source) && ns_per_unit(target) && ns_per_unit(source) != ns_per_unit(target)) {
		copy->factor = (double)ns_per_unit(source);
		scale(target, (double)ns_per_unit(target));
		profile_set_unit(target, UNIT_NANOSECONDS, NULL);
	} else if (!text_equal(source->unit_name, target->unit_name)) {
		return error_hint(
			error_new("one profile counts %s and the other %s", first->unit_name, second->unit_name),
			"Count samples in both with --samples, or say with --unit what the numbers in folded, DTrace "
			"or bpftrace text are.");
	}
	if (target->unit != UNIT_SAMPLES || target->period_ns != source->period_ns)
		target->period_ns = 0;
	return NULL;
}

struct error *profile_merge(struct profile *into, const struct profile *from)
{
	if (is_empty(from))
		return NULL;
	if (is_empty(into))
		adopt_units(into, from);
	if (into->is_diff != from->is_diff)
		return error_new("one profile is a comparison and the other is not");
	AUTO(copy_deinit)
	struct copy copy = { .source = from, .target = into, .transforms = &(struct transforms){ 0 } };
	TRY(agree_on_unit(&copy, false));
	into->has_waits |= from->has_waits;
	profile_add_losses(into, from->losses);
	TRY(make_plan(&copy));
	copy_main_module(&copy);
	copy_weights(&copy, false);
	copy_times(&copy);
	return NULL;
}

struct error *profile_diff(struct profile *after, const struct profile *before, struct notices *notices)
{
	if (after->is_diff || before->is_diff)
		return error_new("one of the profiles is a comparison already");
	AUTO(copy_deinit)
	struct copy copy = { .source = before, .target = after, .transforms = &(struct transforms){ 0 } };
	TRY(agree_on_unit(&copy, true));
	TRY(make_plan(&copy));
	AUTO(renames_deinit) struct renames renames;
	renames_find(&renames, before, after, notices);
	memcpy(copy.target_frames, renames.frames, before->frames.count * sizeof(*renames.frames));
	for (size_t node = 0; node < before->nodes.count; node++)
		copy.plan[node].built = renames.threads[node];
	copy_weights(&copy, true);
	after->is_diff = true;
	after->has_waits |= before->has_waits;
	profile_add_losses(after, before->losses);
	return NULL;
}
