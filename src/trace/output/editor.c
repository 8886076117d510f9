#include "trace/output/editor.h"

#include "base/map.h"
#include "base/text.h"
#include "profile/marks.h"
#include "stack/image.h"
#include "trace/output/report.h"

/* A function or an inlined call, at one address. */
struct named_call {
	const char *function;	 /* As in a profile. The editor's own copy, so equal names have equal addresses. */
	const struct name *name; /* NULL if it is not shown. */
	uint8_t marks;
	uint8_t role; /* For hide_runtime. */
};

struct call_list VEC_OF(struct named_call);

struct edited_stack {
	const struct named_stack *stack;
	uint8_t marks; /* Of all the frames that it had. */
	bool is_final; /* It is the result of an edit. */
};

DEFINE_MAP(calls_by_name, const struct name *, struct call_list, map_hash_bytes, map_equal_bytes);
DEFINE_MAP(edited_stacks, const struct named_stack *, struct edited_stack, map_hash_bytes, map_equal_bytes);

struct editor {
	struct marker marker;
	bool lines;
	struct stack_store *store;
	struct arena arena;
	struct table functions;
	struct table names;  /* By text. */
	struct table stacks; /* By frames. */
	struct calls_by_name calls;
	struct edited_stacks edited;
	bool has_kept;
	bool has_dropped;
};

struct error *editor_new(const struct transforms *transforms, bool lines, struct stack_store *store,
			 struct editor **out)
{
	struct editor *editor = NEW(struct editor);
	editor->lines = lines;
	editor->store = store;
	struct error *error = marker_init(&editor->marker, transforms);
	if (error)
		editor_free(TAKE(editor));
	*out = editor;
	return error;
}

void editor_free(struct editor *editor)
{
	if (!editor)
		return;
	marker_deinit(&editor->marker);
	arena_deinit(&editor->arena);
	table_deinit(&editor->functions);
	table_deinit(&editor->names);
	table_deinit(&editor->stacks);
	calls_by_name_deinit(&editor->calls);
	edited_stacks_deinit(&editor->edited);
	free(editor);
}

/* app`main+0x17 (main.c:9), or app`helper [inlined] (util.h:3). */
static const struct name *name_with_line(struct editor *editor, const struct name *outer,
					 const struct source_frame *source, bool is_inlined)
{
	AUTO_BUF struct buf text = { 0 };
	struct address_name parts = outer->parts;
	if (is_inlined)
		parts = (struct address_name){ .module = parts.module,
					       .function = arena_strdup(&editor->arena, source->function) };
	address_name_text(&text, &parts);
	buf_puts(&text, is_inlined ? " [inlined]" : "");
	if (editor->lines && source->file && source->line) {
		const char *file = path_basename(source->file);
		buf_puts(&text, " (");
		text_add_printable(&text, file, strlen(file));
		buf_printf(&text, ":%u)", source->line);
	}
	struct table_entry *entry = table_insert(&editor->names, text.data, text.size, NULL);
	if (!entry->pointer)
		entry->pointer = arena_copy(&editor->arena, &(struct name){ .text = entry->key, .parts = parts },
					    sizeof(struct name));
	return entry->pointer;
}

static void add_call(struct editor *editor, struct call_list *calls, const struct frame *frame, const struct name *name)
{
	uint8_t marks = marker_marks(&editor->marker, frame);
	ARENA_PUSH(&editor->arena, calls,
		   { .function = table_insert(&editor->functions, frame->name, strlen(frame->name), NULL)->key,
		     .name = name,
		     .marks = marks,
		     .role = editor->marker.transforms->hide_runtime ? marks_role(frame, marks) : ROLE_OTHER });
}

/* From the outermost. `frame` is NULL for [truncated]. */
static struct call_list calls_at(struct editor *editor, const struct name *name, const struct stack_frame *frame)
{
	struct call_list *calls = &calls_by_name_insert(&editor->calls, name, NULL)->value;
	if (calls->count)
		return *calls;
	if (!frame || !frame->image->elf) {
		add_call(editor, calls, &(struct frame){ .name = name->parts.function ?: name->parts.module ?: "[unknown]" }, name);
		return *calls;
	}
	const struct code_name *code = symbolizer_name(stack_store_symbolizer(editor->store), frame->image->elf,
						       frame->place - frame->is_return);
	/* The program's own function may be inlined in one that is hidden. */
	bool shows_inlined = editor->lines || editor->marker.transforms->hide_runtime;
	for (size_t i = 0; i < code->frame_count; i++) {
		const struct name *shown = i ? NULL : name;
		if (i ? shows_inlined : editor->lines)
			shown = name_with_line(editor, name, &code->frames[i], i > 0);
		add_call(editor, calls,
			 &(struct frame){ .name = code->frames[i].function, .kind = i ? FRAME_INLINED : FRAME_USER },
			 shown);
	}
	return *calls;
}

/* If the calls end with one run twice over, drops the second. */
static void drop_repeat(struct call_list *calls)
{
	const struct named_call *end = calls->items + calls->count;
	for (ptrdiff_t length = 1; length <= LONGEST_CYCLE && 2 * length <= (ptrdiff_t)calls->count; length++) {
		ptrdiff_t same = 0;
		while (same < length && end[-1 - same].function == end[-1 - same - length].function)
			same++;
		if (same == length) {
			calls->count -= length;
			return;
		}
	}
}

/* `calls` are from the root. */
static const struct named_stack *intern_stack(struct editor *editor, const struct stack *origin,
					      const struct call_list *calls)
{
	AUTO_FREE const struct name **frames = xcalloc(calls->count + 1, sizeof(*frames));
	for (size_t i = 0; i < calls->count; i++)
		frames[i] = calls->items[calls->count - 1 - i].name;
	struct table_entry *entry = table_insert(&editor->stacks, frames, calls->count * sizeof(*frames), NULL);
	if (!entry->pointer) {
		struct named_stack named = { .stack = origin, .count = calls->count, .frames = entry->key };
		entry->pointer = arena_copy(&editor->arena, &named, sizeof(named));
		edited_stacks_insert(&editor->edited, entry->pointer, NULL)->value =
			(struct edited_stack){ .stack = entry->pointer, .is_final = true };
	}
	return entry->pointer;
}

/* Whether the call is hidden. It may also take its callers from `kept`. */
static bool hide_runtime(struct hiding *hiding, const struct named_call *call, struct call_list *kept)
{
	uint32_t place = kept->count;
	bool is_shown = hiding_step(hiding, call->role, place + 1, &place);
	kept->count = MIN(kept->count, place);
	return !is_shown;
}

static struct edited_stack edit_stack(struct editor *editor, const struct named_stack *stack)
{
	const struct edited_stacks_entry *known = edited_stacks_find(&editor->edited, stack);
	if (known)
		return known->value;
	AUTO_FREE const struct stack_frame **frames = xcalloc(stack->count + 1, sizeof(*frames));
	size_t depth = 0;
	for (const struct stack *rest = stack->stack; rest->count && depth < stack->count; rest = rest->caller)
		frames[depth++] = &rest->frame;

	struct edited_stack edited = { 0 };
	AUTO_VEC struct call_list kept = { 0 };
	struct hiding hiding = { 0 };
	for (size_t i = stack->count; i--;) {
		struct call_list calls = calls_at(editor, stack->frames[i], frames[i]);
		/* An inlined call that is not shown is stood for by its function. */
		size_t shown_from = kept.count;
		VEC_FOR (call, &calls) {
			edited.marks |= call->marks;
			if (call->marks & MARK_NEW_ROOT)
				kept.count = shown_from = 0;
			if (hide_runtime(&hiding, call, &kept))
				continue;
			if (call->name || kept.count == shown_from)
				VEC_PUSH(&kept, call->name ? *call : calls.items[0]);
		}
		if (editor->marker.transforms->fold_recursion)
			drop_repeat(&kept);
	}
	edited.stack = intern_stack(editor, stack->stack, &kept);
	return edited_stacks_insert(&editor->edited, stack, NULL)->value = edited;
}

bool editor_edit_values(struct editor *editor, struct value_list *values)
{
	uint8_t marks = 0;
	bool has_stack = false;
	bool starts_in_kernel = false;
	VEC_FOR (value, values) {
		if (value->type->kind == TYPE_STRING)
			marks |= marker_marks(&editor->marker,
					      &(struct frame){ .name = value->bytes, .kind = FRAME_THREAD });
		if (!type_is_stack(value->type))
			continue;
		struct edited_stack edited = edit_stack(editor, value->stack);
		if (edited.is_final)
			return true;
		has_stack = true;
		marks |= edited.marks;
		starts_in_kernel |= value->type->kind == TYPE_STACK && edited.marks & MARK_NEW_ROOT;
		value->stack = edited.stack;
	}
	VEC_FOR (value, values) {
		if (starts_in_kernel && value->type->kind == TYPE_USTACK)
			value->stack = intern_stack(editor, value->stack->stack, &(struct call_list){ 0 });
	}
	bool is_kept = !has_stack || marks_keep_stack(editor->marker.transforms, marks);
	editor->has_kept |= has_stack && is_kept;
	editor->has_dropped |= !is_kept;
	return is_kept;
}

void editor_edit_aggregate(struct editor *editor, struct aggregate *aggregate)
{
	enum aggregation_kind kind = aggregate->aggregation->kind;
	if (kind != AGGREGATE_COUNT && kind != AGGREGATE_SUM)
		return;
	AUTO(aggregate_deinit) struct aggregate old = *aggregate;
	aggregate->keys = (struct table){ 0 };
	memset(&aggregate->cells, 0, sizeof(aggregate->cells));
	AUTO_VEC struct value_list values = { 0 };
	AUTO_BUF struct buf key = { 0 };
	for (size_t i = 0; i < old.cells.count; i++) {
		/* What --leaks has seen freed is not a stack that the options left. */
		if (!old.cells.items[i].value && old.aggregation->keys.count)
			continue;
		load_keys(&old, old.keys.entries.items[i].key, &values);
		if (!editor_edit_values(editor, &values))
			continue;
		buf_resize(&key, 0);
		VEC_FOR (value, &values)
			value_store(&key, value);
		aggregate_add(aggregate, &key, 0,
			      &(struct aggregate_value){ .count = old.cells.items[i].count,
							 .value = old.cells.items[i].value });
	}
}

void editor_report(const struct editor *editor, struct notices *notices)
{
	const struct transforms *transforms = editor->marker.transforms;
	if (editor->has_dropped && !editor->has_kept)
		notice(notices, NOTICE_WARNING, "%s left no stacks", transforms_name_filters(transforms));
	VEC_FOR (name, &transforms->skip_after) {
		if (!table_find(&editor->functions, *name, strlen(*name)))
			notice(notices, NOTICE_WARNING, "--skip-after: no function has the whole name '%s'", *name);
	}
}
