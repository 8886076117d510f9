#include "command/tool/async/frames.h"

#include "base/text.h"
#include "binary/future/hiding.h"
#include "binary/future/name.h"

/* What the name of a function says. */
struct meaning {
	const char *future; /* Its name if it is one. */
	bool is_known;	    /* Some chain has that name. */
	bool is_inner;	    /* And it is not only a leaf. */
	bool is_block;	    /* A closure, or the body of an async function or block. */
	bool is_poll;
	bool is_runtime;
};

struct call {
	struct task_frame frame;
	const struct meaning *meaning;
};

struct calls VEC_OF(struct call);

void task_namer_deinit(struct task_namer *namer)
{
	table_deinit(&namer->futures);
	table_deinit(&namer->calls);
	arena_deinit(&namer->arena);
}

static struct task_frame future_frame(const char *name, const char *file, uint32_t line)
{
	return (struct task_frame){ .source = { .function = name, .file = file, .line = line },
				    .kind = RECORDED_FUTURE };
}

void task_frames_of_chain(struct task_namer *namer, const struct task_kind *kind, uint64_t chain,
			  struct task_frames *out)
{
	AUTO_VEC struct await_frames awaits = { 0 };
	if (chain)
		chains_frames(namer->chains, chain, &awaits);
	out->count = 0;
	if (!awaits.count || !future_name_fits(kind->name, awaits.items[0].name))
		VEC_PUSH(out, future_frame(kind->name, NULL, 0));
	VEC_FOR (await, &awaits) {
		struct task_frame *frame = VEC_PUSH(out, future_frame(await->name, await->file, await->line));
		frame->starts_branch =
			await > awaits.items && await->depth <= await[-1].depth && !frame[-1].starts_branch;
	}
	out->items[0].source.function = kind->name;
}

void task_namer_learn(struct task_namer *namer, uint64_t chain)
{
	AUTO_VEC struct await_frames awaits = { 0 };
	if (chain)
		chains_frames(namer->chains, chain, &awaits);
	VEC_FOR (await, &awaits) {
		struct table_entry *entry = table_insert(&namer->futures, await->name, strlen(await->name), NULL);
		entry->number |=
			await < VEC_LAST(&awaits) && await[1].depth > await->depth && await[1].kind != AWAIT_MARK;
	}
}

/* A name from a legacy symbol lacks the numbers of blocks. It gets them if only one future can be meant. */
static void find_future(const struct task_namer *namer, struct meaning *meaning)
{
	const char *full = NULL;
	size_t count = 0;
	TABLE_FOR (entry, &namer->futures) {
		if (future_name_fits(meaning->future, entry->key)) {
			full = entry->key;
			meaning->is_inner |= entry->number;
			count++;
		}
	}
	meaning->is_known = count > 0;
	if (count == 1)
		meaning->future = full;
}

static bool ends_in_block(const char *function)
{
	/* That is named after the type which it drops. */
	if (text_starts_with(function, "core::ptr::drop_in_place"))
		return false;
	const char *brace = strrchr(function, '{');
	return brace && text_starts_with(brace, "{closure") && !strstr(brace, ">::") && !strstr(brace, "}::");
}

static const struct meaning *meaning_of(struct task_namer *namer, const char *function)
{
	struct table_entry *entry = table_insert(&namer->calls, function, strlen(function), NULL);
	if (entry->pointer)
		return entry->pointer;
	struct meaning *meaning = entry->pointer = ARENA_NEW(&namer->arena, struct meaning);
	AUTO_FREE char *name = future_name(function);
	meaning->future = arena_strdup(&namer->arena, name);
	meaning->is_block = ends_in_block(function);
	meaning->is_poll = text_ends_with(function, ">::poll") && strstr(function, "future::Future");
	meaning->is_runtime = is_runtime_frame(function);
	if (meaning->is_block || meaning->is_poll)
		find_future(namer, meaning);
	return meaning;
}

static void add_calls(struct task_namer *namer, const struct stack_frame *frame, struct calls *out)
{
	const struct code_name *code = frame->image->elf
					       ? symbolizer_name(stack_store_symbolizer(namer->store),
								 frame->image->elf, frame->place - frame->is_return)
					       : NULL;
	if (!code || !strstr(code->frames[0].function, "::")) {
		struct address_name name = stack_frame_name(namer->store, frame);
		struct source_frame source = { .function = name.function ?: name.module ?: "[unknown]" };
		source = code ? code->frames[0] : source;
		VEC_PUSH(out, { .frame = { .source = source, .kind = RECORDED_FUNCTION, .native = frame },
				.meaning = meaning_of(namer, source.function) });
		return;
	}
	for (size_t i = 0; i < code->frame_count; i++) {
		VEC_PUSH(out,
			 { .frame = { .source = code->frames[i], .kind = i ? RECORDED_INLINED : RECORDED_FUNCTION },
			   .meaning = meaning_of(namer, code->frames[i].function) });
	}
}

/* From the thread's start. */
static void list_calls(struct task_namer *namer, const struct stack *stack, struct calls *out)
{
	AUTO_VEC VEC(const struct stack_frame *) frames = { 0 };
	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
		VEC_PUSH(&frames, &rest->frame);
	while (frames.count)
		add_calls(namer, frames.items[--frames.count], out);
}

static bool is_future_of(const struct call *call, const struct task_kind *kind)
{
	const struct meaning *meaning = call->meaning;
	return (meaning->is_block || meaning->is_poll || kind->class == TASK_BLOCKING) &&
	       future_name_fits(meaning->future, kind->name);
}

/* Where an executor drops a task that it is not running. */
static bool starts_drop(const char *function)
{
	if (strstr(function, "async_task::"))
		return strstr(function, "::drop_future") || strstr(function, "async_task::runnable::Runnable");
	return text_starts_with(function + (*function == '<'), "tokio::runtime::task::") &&
	       strstr(function, "::shutdown");
}

static bool starts_poll(const struct call *call, const struct task_kind *kind)
{
	const struct meaning *meaning = call->meaning;
	if (kind->class == TASK_BLOCK_ON)
		return text_ends_with(meaning->future, "::block_on");
	return meaning->is_runtime && !meaning->is_poll &&
	       (text_ends_with(meaning->future, "::poll") || text_ends_with(meaning->future, "::run"));
}

/*
 * The first call that is the task's own. Its future is in no frame if it has been inlined and there is no debug
 * information, or if the executor was on its way in or out.
 */
static size_t find_start(const struct calls *calls, const struct task_kind *kind, bool is_cut)
{
	size_t start = is_cut ? 0 : calls->count;
	for (size_t i = 0; i < calls->count; i++) {
		if (is_future_of(&calls->items[i], kind))
			return i;
		if (starts_poll(&calls->items[i], kind) || starts_drop(calls->items[i].frame.source.function))
			start = i + 1;
	}
	return start;
}

/* What chains pass over on the way from one future to the next: the closure of select!, or PollFn and its like. */
static bool is_combinator(const struct meaning *meaning)
{
	static const char *const libraries[] = { "std::", "futures::", "futures_lite::", "tokio::", "tracing::" };
	for (size_t i = 0; meaning->is_poll && i < ARRAY_LEN(libraries); i++) {
		if (text_starts_with(meaning->future, libraries[i]))
			return true;
	}
	return meaning->is_block && strstr(meaning->future, "{block");
}

/* An async function that never had to wait is in no chain. But only a future calls another function's block. */
static bool is_future(const struct meaning *meaning, const struct task_frames *callers)
{
	return meaning->is_known || meaning->is_poll ||
	       (meaning->is_block && !is_combinator(meaning) && VEC_LAST(callers)->kind == RECORDED_FUTURE);
}

static bool is_left_out(const struct meaning *meaning, bool leads_to_future)
{
	if (leads_to_future && !meaning->is_inner && is_combinator(meaning))
		return true;
	return meaning->is_runtime && !meaning->is_known;
}

static void add_own_calls(const struct calls *calls, size_t start, const struct task_kind *kind,
			  struct task_frames *out)
{
	size_t last_known = 0;
	for (size_t i = start; i < calls->count; i++)
		last_known = calls->items[i].meaning->is_known ? i : last_known;
	/* The poll of a wrapper such as Pin has the name of the future in it, so it stands only until that one comes.
	 */
	bool is_stand_in = true;
	for (size_t i = start; i < calls->count; i++) {
		const struct meaning *meaning = calls->items[i].meaning;
		struct task_frame frame = calls->items[i].frame;
		struct task_frame *last = VEC_LAST(out);
		bool is_root = out->count == 1 && is_future_of(&calls->items[i], kind);
		if (is_stand_in && (is_root || text_equal(meaning->future, last->source.function)))
			*last = future_frame(last->source.function, frame.source.file, frame.source.line);
		else if (is_left_out(meaning, i < last_known))
			continue;
		else if (is_future(meaning, out))
			VEC_PUSH(out, future_frame(meaning->future, frame.source.file, frame.source.line));
		else
			VEC_PUSH(out, frame);
		is_stand_in = meaning->is_poll;
	}
}

void task_frames_of_poll(struct task_namer *namer, const struct task_kind *kind, const struct stack *stack,
			 struct task_frames *out)
{
	task_frames_of_chain(namer, kind, 0, out);
	if (!stack || (!stack->count && !stack->cut)) {
		VEC_PUSH(out, { .source.function = UNSAMPLED_FRAME, .kind = RECORDED_LABEL });
		return;
	}
	AUTO_VEC struct calls calls = { 0 };
	list_calls(namer, stack, &calls);
	add_own_calls(&calls, find_start(&calls, kind, stack->cut), kind, out);
	if (!stack->cut)
		return;
	/* The task is known all the same, so the mark comes after its future. */
	VEC_PUSH(out, { 0 });
	memmove(out->items + 2, out->items + 1, (out->count - 2) * sizeof(*out->items));
	out->items[1] = (struct task_frame){ .source.function = TRUNCATED_FRAME, .kind = RECORDED_LABEL };
}

bool task_stack_is_in_place(const struct task_namer *namer, const struct task_kind *kind, const struct stack *stack)
{
	if (!stack)
		return false;
	/* The caller's may have chains yet to learn, and would remember what the names meant without them. */
	AUTO(task_namer_deinit) struct task_namer own = { .store = namer->store };
	AUTO_VEC struct calls calls = { 0 };
	list_calls(&own, stack, &calls);
	for (size_t i = find_start(&calls, kind, stack->cut); i < calls.count; i++) {
		const struct meaning *meaning = calls.items[i].meaning;
		if (!meaning->is_block && text_starts_with(meaning->future, "tokio::") &&
		    text_ends_with(meaning->future, "::block_in_place"))
			return true;
	}
	return false;
}

uint32_t task_frames_record(const struct task_frames *frames, struct recorder *recorder)
{
	uint32_t stack = 0;
	VEC_FOR (frame, frames) {
		stack = frame->native ? recorder_push_frame(recorder, stack, frame->native)
				      : recorder_push_source(recorder, stack, frame->kind, &frame->source);
	}
	return stack;
}
