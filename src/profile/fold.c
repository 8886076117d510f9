/*
 * Some names come late: generated code's, and those in a debug file that is being downloaded. Such a frame goes into
 * the profile as a placeholder, and all of those are replaced at the end. So no event has to wait for a name.
 */
#include "profile/fold.h"

#include <math.h>

#include "base/map.h"
#include "base/text.h"
#include "profile/fold_waits.h"
#include "record/namer.h"

#define UNKNOWN_FRAME "[unknown]"

/* A place in a module. It has no padding. */
struct place {
	uint64_t module_id;
	uint64_t address;
};

/* The profile's frames for one of the recording's, as a part of `ids`. */
struct named_frame {
	uint32_t first;
	uint32_t count;
};

struct placeholder {
	uint32_t id;
	struct frame frame;    /* What stands if no better name comes. Its strings are the profile's. */
	struct elf_file *file; /* Of a native frame. */
	uint64_t address;      /* To name it by. */
};

DEFINE_MAP(placeholders, struct place, struct placeholder, map_hash_bytes, map_equal_bytes);

struct folded_module {
	uint32_t mapping;
	bool is_open; /* These three are for one chunk. */
	bool awaits;
	struct elf_file *file;
};

struct fold {
	struct recording_sink sink;
	struct profile *profile;
	struct fold_options options;
	double remainder; /* Of whole samples, from time that was not sampled. */
	uint32_t program; /* The mapping of the only one, or UINT32_MAX if there are several. */
	struct wait_fold waits;
	struct placeholders placeholders;
	void (*close_file)(struct elf_file *file); /* For theirs, which can outlast the namer. */

	/* By the rows of the recording's tables. */
	VEC(struct folded_module) modules;
	struct index_list thread_frames;
	VEC(struct named_frame) frames;
	struct index_list ids;
	struct pair_index nodes;       /* From a thread's node and a stack. */
	struct pair_index waker_nodes; /* From a wait's node and its waker's stack. */
	struct index_list path;
};

static void set_unit(struct fold *fold, const struct recording_start *start)
{
	static const struct {
		const char *kind_of_time;
		const char *title;
	} modes[RECORDING_MODES] = {
		[RECORDING_ON_CPU] = { .kind_of_time = "time on a CPU" },
		[RECORDING_OFF_CPU] = { .kind_of_time = "time off the CPU", .title = "Off-CPU Flame Graph" },
		[RECORDING_WALL] = { .kind_of_time = "wall-clock time", .title = "Wall-Clock Flame Graph" },
		[RECORDING_ASYNC] = { .kind_of_time = "the lives of tasks", .title = "Async Flame Graph" },
	};
	struct profile *profile = fold->profile;
	profile->title = modes[start->mode].title;
	profile->kind_of_time = modes[start->mode].kind_of_time;
	if (start->mode == RECORDING_ON_CPU) {
		profile_set_unit(profile, UNIT_SAMPLES, NULL);
		profile->period_ns = start->period_ns;
	} else if (start->mode == RECORDING_COUNTS) {
		/* A script's numbers stay as they are, so milliseconds are not called nanoseconds. */
		if (profile_name_unit(profile, start->unit) != 1)
			profile_set_unit(profile, UNIT_OTHER, start->unit);
		profile->period_ns = profile->unit == UNIT_SAMPLES ? start->period_ns : 0;
	} else {
		profile_set_unit(profile, UNIT_NANOSECONDS, NULL);
		profile->has_waits = true;
		fold->waits.is_of_tasks = start->mode == RECORDING_ASYNC;
	}
}

static void add_module(struct fold *fold, const struct recording *recording, const struct recorded_module *module)
{
	struct folded_module *folded = VEC_PUSH(&fold->modules, { 0 });
	if (!module->limit || !(fold->profile->keep & KEEP_ADDRESSES))
		return;
	folded->mapping = profile_module(
		fold->profile, &(struct profile_module){ .path = recording->strings.items[module->path],
							 .build_id = recording->strings.items[module->build_id],
							 .start = module->start,
							 .limit = module->limit,
							 .file_offset = module->file_offset });
	if (module->is_program)
		fold->program = !fold->program || fold->program == folded->mapping ? folded->mapping : UINT32_MAX;
}

static uint32_t thread_frame(struct fold *fold, const struct recording *recording, const struct recorded_thread *thread)
{
	struct profile *profile = fold->profile;
	const char *name = recording->strings.items[thread->name];
	return thread->tid ? profile_thread_with_ids(profile, name, (pid_t)thread->pid, (pid_t)thread->tid)
			   : profile_thread(profile, name);
}

/* Adds the function and the calls that are inlined there, or `frame` as it is if the file has no name for it. */
static void add_native(struct fold *fold, struct namer *namer, struct elf_file *file, uint64_t address,
		       struct frame frame, struct index_list *ids)
{
	struct profile *profile = fold->profile;
	const struct source_frame *sources = NULL;
	uint64_t offset = address;
	size_t count = namer && file ? namer->name(namer, file, address, &sources, &offset) : 0;
	frame.address += fold->options.offsets ? offset : 0;
	if (!count)
		VEC_PUSH(ids, profile_frame(profile, &frame));
	for (size_t i = 0; i < count; i++) {
		frame.name = sources[i].function;
		frame.file = sources[i].file;
		frame.line = sources[i].line;
		frame.kind = i ? FRAME_INLINED : FRAME_USER;
		frame.address = i && fold->options.offsets ? FOLD_INLINED_OFFSET : frame.address;
		VEC_PUSH(ids, profile_frame(profile, &frame));
	}
}

static const char *generated_name(struct profile *profile, const char *symbol, bool is_unsure)
{
	AUTO_FREE char *name = xasprintf("%s%s", symbol, is_unsure ? UNSURE_SUFFIX : "");
	return profile_string(profile, name);
}

static struct placeholder *add_placeholder(struct fold *fold, struct place place, struct frame frame)
{
	bool is_new = false;
	struct placeholder *placeholder = &placeholders_insert(&fold->placeholders, place, &is_new)->value;
	if (is_new) {
		/* No other frame of this kind has a number for its name. */
		AUTO_FREE char *name = xasprintf("%zu", fold->placeholders.count);
		placeholder->id = profile_frame(fold->profile, &(struct frame){ .name = name, .kind = FRAME_STATE });
		placeholder->frame = frame;
		placeholder->frame.name = profile_string(fold->profile, frame.name);
		placeholder->frame.module = profile_string(fold->profile, frame.module);
	}
	VEC_PUSH(&fold->ids, placeholder->id);
	return placeholder;
}

static void name_native(struct fold *fold, const struct recording *recording, const struct recorded_frame *row,
			struct frame frame)
{
	const struct recorded_module *module = &recording->modules.items[row->module];
	struct folded_module *folded = &fold->modules.items[row->module];
	if (recording->namer && !folded->is_open) {
		folded->is_open = true;
		folded->file = recording->namer->open(recording->namer, recording, module);
		folded->awaits = folded->file && recording->namer->awaits(recording->namer, folded->file);
	}
	uint64_t address = row->address - row->is_return;
	frame.mapping = folded->mapping;
	frame.address = fold->options.offsets ? row->is_return : folded->mapping ? address : 0;
	if (!recording->namer || !folded->awaits) {
		add_native(fold, recording->namer, folded->file, address, frame, &fold->ids);
		return;
	}
	struct placeholder *placeholder = add_placeholder(fold, (struct place){ module->id, address }, frame);
	placeholder->address = address;
	fold->close_file = recording->namer->close;
	if (!placeholder->file)
		placeholder->file = recording->namer->open(recording->namer, recording, module);
}

static void name_frame(struct fold *fold, const struct recording *recording, const struct recorded_frame *row)
{
	static const enum frame_kind kinds[RECORDED_KINDS] = {
		[RECORDED_KERNEL] = FRAME_KERNEL,
		[RECORDED_GENERATED] = FRAME_JIT,
		[RECORDED_INLINED] = FRAME_INLINED,
		[RECORDED_FUTURE] = FRAME_FUTURE,
	};
	const struct recorded_module *module = &recording->modules.items[row->module];
	const char *symbol = recording->strings.items[row->symbol];
	struct frame frame = { .name = symbol, .kind = kinds[row->kind] };
	if (row->kind >= RECORDED_FUNCTION) {
		frame.file = recording->strings.items[module->path];
		frame.line = (uint32_t)row->address;
	} else if (row->kind != RECORDED_GENERATED) {
		frame.module = path_basename(recording->strings.items[module->path]);
	}
	/* With no idea where functions start, naming by address would only break the graph into slivers. */
	if (!*symbol && row->kind != RECORDED_LABEL && !(fold->options.offsets && row->kind == RECORDED_NATIVE))
		frame.name = frame.module && *frame.module ? frame.module : UNKNOWN_FRAME;

	size_t first = fold->ids.count;
	if (row->kind == RECORDED_NATIVE) {
		name_native(fold, recording, row, frame);
	} else if (row->kind == RECORDED_GENERATED && !*symbol) {
		add_placeholder(fold, (struct place){ module->id, row->address }, frame);
	} else {
		frame.address = fold->options.offsets && row->kind == RECORDED_KERNEL ? row->address : 0;
		frame.name = row->is_unsure ? generated_name(fold->profile, symbol, true) : frame.name;
		VEC_PUSH(&fold->ids, profile_frame(fold->profile, &frame));
	}
	VEC_PUSH(&fold->frames, { .first = first, .count = fold->ids.count - first });
}

static void forget_rows(struct fold *fold)
{
	fold->modules.count = fold->thread_frames.count = fold->frames.count = fold->ids.count = 0;
	pair_index_deinit(&fold->nodes);
	pair_index_deinit(&fold->waker_nodes);
	VEC_PUSH(&fold->modules, { 0 });
	VEC_PUSH(&fold->thread_frames, 0);
	VEC_PUSH(&fold->frames, { 0 });
}

static void add_rows(struct fold *fold, const struct recording *recording)
{
	while (fold->modules.count < recording->modules.count)
		add_module(fold, recording, &recording->modules.items[fold->modules.count]);
	while (fold->thread_frames.count < recording->threads.count)
		VEC_PUSH(&fold->thread_frames,
			 thread_frame(fold, recording, &recording->threads.items[fold->thread_frames.count]));
	while (fold->frames.count < recording->frames.count)
		name_frame(fold, recording, &recording->frames.items[fold->frames.count]);
	VEC_FOR (module, &fold->modules) {
		if (module->file)
			recording->namer->close(TAKE(module->file));
		module->is_open = module->awaits = false;
	}
	VEC_FOR (late, &recording->late_names) {
		struct placeholders_entry *entry =
			placeholders_find(&fold->placeholders, (struct place){ late->module_id, late->address });
		if (entry && late->symbol)
			entry->value.frame.name =
				generated_name(fold->profile, recording->strings.items[late->symbol], late->is_unsure);
	}
}

static uint32_t node_of(struct fold *fold, const struct recording *recording, const struct event *event)
{
	const uint32_t thread = fold->thread_frames.items[event->thread];
	const uint32_t root = thread ? profile_child(fold->profile, PROFILE_ROOT, thread) : PROFILE_ROOT;
	uint32_t node = root;
	fold->path.count = 0;
	for (uint32_t stack = event->stack; stack; stack = recording->stacks.items[stack].parent) {
		const struct pair_index_entry *known = pair_index_find(&fold->nodes, pair_key(root, stack));
		if (known) {
			node = known->value;
			break;
		}
		VEC_PUSH(&fold->path, stack);
	}
	while (fold->path.count) {
		uint32_t stack = fold->path.items[--fold->path.count];
		struct named_frame frame = fold->frames.items[recording->stacks.items[stack].frame];
		for (uint32_t i = 0; i < frame.count; i++)
			node = profile_child(fold->profile, node, fold->ids.items[frame.first + i]);
		pair_index_insert(&fold->nodes, pair_key(root, stack), NULL)->value = node;
	}
	return node;
}

/* The waker follows the wait's `node` from its leaf to its thread, so that the two stacks meet where they touched. */
static uint32_t add_waker(struct fold *fold, const struct recording *recording, const struct event *event,
			  uint32_t node)
{
	struct profile *profile = fold->profile;
	uint32_t *known = &pair_index_insert(&fold->waker_nodes, pair_key(node, event->waker_stack), NULL)->value;
	if (!*known) {
		node = waits_add_separator(&fold->waits, node);
		for (uint32_t stack = event->waker_stack; stack; stack = recording->stacks.items[stack].parent) {
			struct named_frame frame = fold->frames.items[recording->stacks.items[stack].frame];
			while (frame.count--)
				node = profile_child(
					profile, node,
					waits_as_waker(&fold->waits, fold->ids.items[frame.first + frame.count]));
		}
		*known = node;
	}
	uint32_t thread = fold->thread_frames.items[event->waker_thread];
	return thread ? profile_child(profile, *known, waits_as_waker(&fold->waits, thread)) : *known;
}

static double weight_of(struct fold *fold, const struct recording_start *start, const struct event *event)
{
	if (fold->options.count_samples)
		return (double)event->count;
	if (start->mode != RECORDING_ON_CPU)
		return (double)event->weight;
	/* Counts of samples are whole, for the tools that read folded text. What is left over goes to the next. */
	double exact = (double)event->weight / (double)start->period_ns;
	double whole = exact == floor(exact) ? exact : fmax(round(exact + fold->remainder), 0);
	fold->remainder += exact - whole;
	return whole;
}

static void add_event(struct fold *fold, const struct recording *recording, const struct event *event)
{
	uint32_t tid = recording->threads.items[event->thread].tid;
	struct wait_piece piece = { .sample = { .weight = weight_of(fold, &recording->start, event),
						.count = event->count,
						.time_ns = event->time,
						.duration_ns = event->duration } };
	if (piece.sample.weight)
		piece.node = waits_add_state(&fold->waits, node_of(fold, recording, event), event->state);
	if (!event_has_waker(event) || event->awaits_waker) {
		if (piece.sample.weight && event->awaits_waker)
			waits_hold(&fold->waits, tid, piece);
		else if (piece.sample.weight)
			profile_add(fold->profile, piece.node, &piece.sample);
		return;
	}
	AUTO_VEC struct piece_list held = waits_release(&fold->waits, tid);
	VEC_FOR (earlier, &held)
		profile_add(fold->profile, add_waker(fold, recording, event, earlier->node), &earlier->sample);
	if (piece.sample.weight)
		profile_add(fold->profile, add_waker(fold, recording, event, piece.node), &piece.sample);
}

static void replace_placeholders(struct fold *fold, struct namer *namer)
{
	struct profile *profile = fold->profile;
	size_t count = profile->frames.count;
	AUTO_FREE struct index_list *replacements = xcalloc(count, sizeof(*replacements));
	if (namer)
		namer->wait(namer);
	MAP_FOR (entry, &fold->placeholders) {
		struct placeholder *placeholder = &entry->value;
		add_native(fold, namer, placeholder->file, placeholder->address, placeholder->frame,
			   &replacements[placeholder->id]);
		waits_replace_waker(&fold->waits, placeholder->id, replacements);
	}
	profile_replace_frames(profile, replacements);
	for (size_t i = 0; i < count; i++)
		vec_deinit(&replacements[i]);
}

static void take(struct recording_sink *sink, const struct recording *recording)
{
	struct fold *fold = CONTAINER_OF(sink, struct fold, sink);
	struct profile *profile = fold->profile;
	if (recording->is_fresh) {
		set_unit(fold, &recording->start);
		forget_rows(fold);
	}
	add_rows(fold, recording);
	VEC_FOR (event, &recording->events) {
		if (!fold->options.most_nodes || profile->nodes.count <= fold->options.most_nodes)
			add_event(fold, recording, event);
	}
	if (!recording->is_over)
		return;
	waits_finish(&fold->waits);
	profile->elapsed_ns = recording->end.elapsed_ns;
	profile_add_losses(profile, recording->end.losses);
	if (fold->placeholders.count)
		replace_placeholders(fold, recording->namer);
	if (fold->program && fold->program != UINT32_MAX)
		profile->modules.items[fold->program - 1].is_main = true;
}

struct recording_sink *fold_new(struct profile *profile, const struct fold_options *options)
{
	struct fold *fold = NEW(struct fold);
	*fold = (struct fold){ .sink.take = take, .profile = profile, .options = *options, .waits.profile = profile };
	return &fold->sink;
}

void fold_free(struct recording_sink **sink)
{
	if (!*sink)
		return;
	struct fold *fold = CONTAINER_OF(TAKE(*sink), struct fold, sink);
	MAP_FOR (entry, &fold->placeholders) {
		if (entry->value.file)
			fold->close_file(entry->value.file);
	}
	placeholders_deinit(&fold->placeholders);
	waits_deinit(&fold->waits);
	vec_deinit(&fold->modules);
	vec_deinit(&fold->thread_frames);
	vec_deinit(&fold->frames);
	vec_deinit(&fold->ids);
	pair_index_deinit(&fold->nodes);
	pair_index_deinit(&fold->waker_nodes);
	vec_deinit(&fold->path);
	free(fold);
}
