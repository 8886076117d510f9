#include "stack/recorder.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "record/namer.h"
#include "stack/kernel_lookup.h"
#include "stack/perf_map.h"
#include "stack/unnamed_code.h"

/* Past any of these the tables start afresh. They bound the memory of the recorder, and of whoever reads its file. */
enum { MOST_STACKS = 1 << 18, MOST_THREADS = 1 << 15, MOST_MODULES = 1 << 10, MOST_TEXT = 8 << 20 };
/* So they do after a minute's worth of samples, so that a long run takes no more memory than its first minute. */
enum { MOST_EVENTS = 1 << 16 };
enum { MOST_EVENTS_IN_CHUNK = 1 << 15, LONGEST_STRING = 1 << 16 };

/* What makes a frame one of its own. Other frames' symbols follow from their places, and are left out. */
struct frame_key {
	uint64_t place;
	uint32_t image; /* Its id, 0 for the kernel. Of a frame that is known by name, its module's row. */
	uint32_t symbol : 27;
	uint32_t named_kind : 3; /* Of a frame that is known by name. */
	uint32_t is_return : 1;
	uint32_t is_unsure : 1;
};

DEFINE_MAP(string_rows, const char *, uint32_t, map_hash_string, map_equal_string);
DEFINE_MAP(module_rows, uint32_t, uint32_t, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(thread_rows, struct recorded_thread, uint32_t, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(frame_rows, struct frame_key, uint32_t, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(stack_rows, struct recorded_stack, uint32_t, map_hash_bytes, map_equal_bytes);

struct loan {
	struct image *image;
	uint32_t module;
};

/* A frame of the latest stack. The next mostly starts the same, and following it costs no hashing. */
struct step {
	uint32_t image;
	uint64_t place;
	uint32_t parent;
	uint32_t stack;
};

struct recorder {
	struct recording recording;
	struct recording_sink *sinks;
	struct stack_store *store;
	struct kernel_lookup *kernel_lookup;

	struct string_rows strings;
	struct module_rows images;	  /* By id. */
	struct module_rows named_modules; /* The kernel's, and source files. */
	struct thread_rows threads;
	struct frame_rows frames;
	struct stack_rows stacks;
	size_t text_size;
	size_t event_count;
	VEC(struct step) latest;

	VEC(struct loan) loans;
	struct unnamed_code unnamed;
	struct frame_list scratch;
};

struct recorder *recorder_new(struct stack_store *store, struct recording_sink *sinks)
{
	struct recorder *recorder = NEW(struct recorder);
	recording_init(&recorder->recording);
	recorder->recording.namer = namer_for_lent_files(stack_store_symbolizer(store));
	recorder->sinks = sinks;
	recorder->store = store;
	return recorder;
}

void recorder_use_kernel_lookup(struct recorder *recorder, struct kernel_lookup *lookup)
{
	recorder->kernel_lookup = lookup;
}

static void end_loans(struct recorder *recorder)
{
	VEC_FOR (loan, &recorder->loans) {
		recorder->recording.modules.items[loan->module].file = NULL;
		image_unref(loan->image);
	}
	recorder->loans.count = 0;
}

static void forget_rows(struct recorder *recorder)
{
	string_rows_deinit(&recorder->strings);
	module_rows_deinit(&recorder->images);
	module_rows_deinit(&recorder->named_modules);
	thread_rows_deinit(&recorder->threads);
	frame_rows_deinit(&recorder->frames);
	stack_rows_deinit(&recorder->stacks);
	recorder->text_size = recorder->event_count = recorder->latest.count = 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	end_loans(recorder);
	forget_rows(recorder);
	kernel_lookup_free(recorder->kernel_lookup);
	unnamed_code_deinit(&recorder->unnamed);
	recorder->recording.namer->free(recorder->recording.namer);
	recording_deinit(&recorder->recording);
	vec_deinit(&recorder->latest);
	vec_deinit(&recorder->loans);
	vec_deinit(&recorder->scratch);
	free(recorder);
}

void recorder_start(struct recorder *recorder, enum recording_mode mode, uint64_t period_ns, const char *unit)
{
	struct recording_start *start = &recorder->recording.start;
	*start = (struct recording_start){
		.mode = mode, .period_ns = period_ns, .clock_ns = monotonic_ns(), .date_ns = clock_ns(CLOCK_REALTIME)
	};
	snprintf(start->unit, sizeof(start->unit), "%s", unit ? unit : "");
}

static uint32_t string_row(struct recorder *recorder, const char *text)
{
	if (!text || !*text)
		return 0;
	const struct string_rows_entry *known = string_rows_find(&recorder->strings, text);
	if (known)
		return known->value;
	size_t length = strnlen(text, LONGEST_STRING);
	uint32_t row = recording_add_string(&recorder->recording, text, length);
	recorder->text_size += length;
	return string_rows_insert(&recorder->strings, recorder->recording.strings.items[row], NULL)->value = row;
}

static void describe_file(struct recorder *recorder, const struct elf_file *file, struct recorded_module *module)
{
	AUTO_BUF struct buf id = { 0 };
	for (const uint8_t *byte = file->build_id.at; byte < file->build_id.end; byte++)
		buf_printf(&id, "%02x", *byte);
	module->build_id = string_row(recorder, id.data);
	uint64_t flags = 0;
	module->is_program = file->type == ET_EXEC || (elf_dynamic_value(file, DT_FLAGS_1, &flags) && flags & DF_1_PIE);
	module->size = reader_left(&file->bytes);
	module->modified = elf_file_modified_ns(file);
	VEC_FOR (segment, &file->segments) {
		if (segment->type != PT_LOAD || !(segment->flags & PF_X))
			continue;
		if (!module->limit) {
			module->start = segment->address;
			module->file_offset = segment->offset;
		}
		module->limit = segment->address + segment->memory_size;
	}
}

static uint32_t module_row(struct recorder *recorder, const struct image *image)
{
	struct recording *recording = &recorder->recording;
	uint32_t *row = &module_rows_insert(&recorder->images, image->id, NULL)->value;
	if (*row)
		return *row;
	struct recorded_module module = { .id = image->id, .path = string_row(recorder, image->path) };
	if (image->elf)
		describe_file(recorder, image->elf, &module);
	VEC_PUSH(&recording->modules, module);
	return *row = recording->modules.count - 1;
}

static uint32_t named_module_row(struct recorder *recorder, const char *name)
{
	uint32_t path = string_row(recorder, name);
	uint32_t *row = &module_rows_insert(&recorder->named_modules, path, NULL)->value;
	if (!*row && path) {
		VEC_PUSH(&recorder->recording.modules, { .path = path });
		*row = recorder->recording.modules.count - 1;
	}
	return *row;
}

static void describe_native(struct recorder *recorder, const struct stack_frame *frame, struct recorded_frame *out)
{
	struct image *image = frame->image;
	out->kind = RECORDED_NATIVE;
	out->module = module_row(recorder, image);
	out->address = frame->place;
	if (!image->elf)
		return;
	if (elf_offset_to_address(image->elf, frame->place - frame->is_return, &out->address))
		out->address += frame->is_return;
	const struct code_name *name =
		symbolizer_name(stack_store_symbolizer(recorder->store), image->elf, frame->place - frame->is_return);
	out->symbol = string_row(recorder, name->frames[0].function);

	struct recorded_module *module = &recorder->recording.modules.items[out->module];
	if (!module->file) {
		module->file = image->elf;
		image_ref(image);
		VEC_PUSH(&recorder->loans, { .image = image, .module = out->module });
	}
}

static void describe_kernel(struct recorder *recorder, const struct stack_frame *frame, struct recorded_frame *out)
{
	struct address_name name;
	if (kernel_lookup_name(recorder->kernel_lookup, (frame->place - frame->is_return) | KERNEL_BIT, &name))
		name.offset += frame->is_return;
	else
		name = stack_frame_name(recorder->store, frame);
	out->kind = RECORDED_KERNEL;
	out->module = named_module_row(recorder, name.module);
	out->symbol = string_row(recorder, name.function);
	out->address = name.function ? name.offset : 0;
}

static uint32_t frame_row(struct recorder *recorder, const struct stack_frame *frame, uint64_t time)
{
	struct image *image = frame->image;
	struct frame_key key = { .place = frame->place, .image = image->id, .is_return = frame->is_return };
	if (image->kind == IMAGE_JIT) {
		struct generated_name name = perf_map_name(image->perf_map, frame->place - frame->is_return, time);
		key.symbol = string_row(recorder, name.name);
		key.is_unsure = name.is_unsure;
	}
	const struct frame_rows_entry *known = frame_rows_find(&recorder->frames, key);
	if (known)
		return known->value;

	struct recorded_frame row = { .is_return = frame->is_return, .is_unsure = key.is_unsure, .symbol = key.symbol };
	if (image->kind == IMAGE_FILE) {
		describe_native(recorder, frame, &row);
	} else if (image->kind == IMAGE_KERNEL) {
		describe_kernel(recorder, frame, &row);
	} else {
		row.kind = RECORDED_GENERATED;
		row.module = module_row(recorder, image);
		row.address = frame->place;
		if (!row.symbol)
			unnamed_code_add(&recorder->unnamed, frame, time);
	}
	VEC_PUSH(&recorder->recording.frames, row);
	return frame_rows_insert(&recorder->frames, key, NULL)->value = recorder->recording.frames.count - 1;
}

static uint32_t stack_row(struct recorder *recorder, uint32_t parent, uint32_t frame)
{
	struct recorded_stack stack = { .parent = parent, .frame = frame };
	uint32_t *row = &stack_rows_insert(&recorder->stacks, stack, NULL)->value;
	if (!*row) {
		VEC_PUSH(&recorder->recording.stacks, stack);
		*row = recorder->recording.stacks.count - 1;
	}
	return *row;
}

uint32_t recorder_push_source(struct recorder *recorder, uint32_t parent, enum recorded_kind kind,
			      const struct source_frame *source)
{
	struct frame_key key = { .place = source->line,
				 .image = source->file ? named_module_row(recorder, source->file) : 0,
				 .symbol = string_row(recorder, source->function),
				 .named_kind = kind };
	uint32_t *row = &frame_rows_insert(&recorder->frames, key, NULL)->value;
	if (!*row) {
		VEC_PUSH(&recorder->recording.frames,
			 { .kind = kind, .symbol = key.symbol, .module = key.image, .address = key.place });
		*row = recorder->recording.frames.count - 1;
	}
	return stack_row(recorder, parent, *row);
}

uint32_t recorder_push_label(struct recorder *recorder, uint32_t parent, const char *text)
{
	return recorder_push_source(recorder, parent, RECORDED_LABEL, &(struct source_frame){ .function = text });
}

uint32_t recorder_push_frame(struct recorder *recorder, uint32_t parent, const struct stack_frame *frame)
{
	return stack_row(recorder, parent, frame_row(recorder, frame, PERF_MAP_NEWEST));
}

/* `frames` are leaf first. `depth` is how many have been pushed before them. */
static uint32_t push_frames(struct recorder *recorder, uint32_t parent, const struct stack_frame *frames, size_t count,
			    size_t depth, uint64_t time)
{
	for (; count--; depth++) {
		const struct stack_frame *frame = &frames[count];
		struct step step = { .image = frame->image->id,
				     .place = (uint64_t)frame->place << 1 | frame->is_return,
				     .parent = parent };
		if (depth == recorder->latest.count)
			VEC_PUSH(&recorder->latest, { 0 });
		struct step *old = &recorder->latest.items[depth];
		if (!old->stack || old->parent != parent || old->place != step.place || old->image != step.image ||
		    frame->image->kind == IMAGE_JIT) {
			step.stack = stack_row(recorder, parent, frame_row(recorder, frame, time));
			*old = step;
		}
		parent = old->stack;
	}
	return parent;
}

uint32_t recorder_push_stack(struct recorder *recorder, uint32_t parent, const struct stack *stack)
{
	if (stack->cut)
		parent = recorder_push_label(recorder, parent, TRUNCATED_FRAME);
	recorder->scratch.count = 0;
	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
		VEC_PUSH(&recorder->scratch, rest->frame);
	return push_frames(recorder, parent, recorder->scratch.items, recorder->scratch.count, 0, PERF_MAP_NEWEST);
}

uint32_t recorder_thread(struct recorder *recorder, pid_t pid, pid_t tid, const char *name)
{
	struct recorded_thread thread = { .pid = pid, .tid = tid, .name = string_row(recorder, name) };
	uint32_t *row = &thread_rows_insert(&recorder->threads, thread, NULL)->value;
	if (!*row) {
		VEC_PUSH(&recorder->recording.threads, thread);
		*row = recorder->recording.threads.count - 1;
	}
	return *row;
}

static bool are_tables_full(const struct recorder *recorder)
{
	const struct recording *recording = &recorder->recording;
	return recording->stacks.count > MOST_STACKS || recording->threads.count > MOST_THREADS ||
	       recording->modules.count > MOST_MODULES || recorder->text_size > MOST_TEXT ||
	       recorder->event_count > MOST_EVENTS;
}

void recorder_add_event(struct recorder *recorder, const struct event *event)
{
	VEC_PUSH(&recorder->recording.events, *event);
	recorder->event_count++;
	if (recorder->recording.events.count >= MOST_EVENTS_IN_CHUNK || are_tables_full(recorder))
		recorder_flush(recorder);
}

static uint32_t push_sample(struct recorder *recorder, uint32_t stack, const struct stack_sample *sample, uint64_t time)
{
	size_t kernel_count = 0;
	while (kernel_count < sample->frame_count && sample->frames[kernel_count].image->kind == IMAGE_KERNEL)
		kernel_count++;
	size_t user_count = sample->frame_count - kernel_count;

	if (sample->event.cut)
		stack = recorder_push_label(recorder, stack, TRUNCATED_FRAME);
	if (user_count)
		stack = push_frames(recorder, stack, sample->frames + kernel_count, user_count, 0, time);
	if (sample->is_kernel_cut)
		stack = recorder_push_label(recorder, stack, TRUNCATED_FRAME);
	return push_frames(recorder, stack, sample->frames, kernel_count, user_count, time);
}

static void add_waker(struct recorder *recorder, const struct waker *waker, struct event *event)
{
	const struct sample_thread *thread = &waker->stack.thread;
	if (thread->tid || *thread->name)
		event->waker_thread = recorder_thread(recorder, thread->pid, thread->tid, thread->name);
	uint32_t root = waker->label ? recorder_push_label(recorder, 0, waker->label) : 0;
	event->waker_stack = push_sample(recorder, root, &waker->stack, waker->stack.event.time);
}

void recorder_add(struct recorder *recorder, const struct stack_sample *sample)
{
	struct event event = sample->event;
	/* A sample of a clock was taken at the end of its time, and that of a wait at the start. */
	uint64_t time = event.time + (event.state == EVENT_RUNNING ? event.duration : 0);
	event.thread = recorder_thread(recorder, sample->thread.pid, sample->thread.tid, sample->thread.name);
	event.stack = push_sample(recorder, 0, sample, time);
	event.cut = sample_cut(sample);
	if (event.is_unsampled)
		event.stack = recorder_push_label(recorder, event.stack, UNSAMPLED_FRAME);
	if (sample->waker)
		add_waker(recorder, sample->waker, &event);
	recorder_add_event(recorder, &event);
}

static void hand_over(struct recorder *recorder)
{
	recording_hand_over(&recorder->recording, recorder->sinks);
	end_loans(recorder);
	if (are_tables_full(recorder)) {
		forget_rows(recorder);
		recording_start_afresh(&recorder->recording);
	}
}

static void add_late_name(void *context, const struct image *image, uint64_t address, struct generated_name name)
{
	struct recorder *recorder = context;
	VEC_PUSH(&recorder->recording.late_names, { .module_id = image->id,
						    .address = address,
						    .symbol = string_row(recorder, name.name),
						    .is_unsure = name.is_unsure });
	if (recorder->recording.late_names.count >= MOST_EVENTS_IN_CHUNK || are_tables_full(recorder))
		hand_over(recorder);
}

void recorder_flush(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	unnamed_code_review(&recorder->unnamed, false, add_late_name, recorder);
	if (recording->events.count || recording->late_names.count)
		hand_over(recorder);
	stack_store_refresh(recorder->store);
	symbolizer_release_unused(stack_store_symbolizer(recorder->store));
}

void recorder_finish(struct recorder *recorder, const struct recording_end *end)
{
	unnamed_code_review(&recorder->unnamed, true, add_late_name, recorder);
	recorder->recording.end = *end;
	recorder->recording.is_over = true;
	hand_over(recorder);
}
