#include "trace/output/names.h"

#include "base/text.h"
#include "stack/stacks.h"

/* A frame, or else an address. */
struct source {
	struct stack_frame frame;
	uint64_t kind; /* An enum type_kind. */
	uint64_t mapping_id;
	uint64_t address;
};

DEFINE_MAP_FUNCTIONS(named_stacks, const struct stack *, map_hash_bytes, map_equal_bytes);

void names_deinit(struct names *names)
{
	arena_deinit(&names->arena);
	table_deinit(&names->by_text);
	table_deinit(&names->stacks_by_frames);
	table_deinit(&names->by_source);
	named_stacks_deinit(&names->by_stack);
}

static const struct name *intern(struct names *names, const char *text, struct address_name parts)
{
	struct table_entry *entry = table_insert(&names->by_text, text, strlen(text), NULL);
	if (!entry->pointer)
		entry->pointer = arena_copy(&names->arena, &(struct name){ entry->key, parts }, sizeof(struct name));
	return entry->pointer;
}

static const struct name *intern_address(struct names *names, struct address_name parts)
{
	AUTO_BUF struct buf text = { 0 };
	address_name_text(&text, &parts);
	return intern(names, buf_text(&text), parts);
}

static const struct name *intern_module(struct names *names, const char *module)
{
	AUTO_BUF struct buf text = { 0 };
	text_add_printable(&text, module, strlen(module));
	return intern(names, buf_text(&text), (struct address_name){ .module = module });
}

static const struct name *name_symbol(struct names *names, enum type_kind kind, uint64_t mapping_id, uint64_t address)
{
	struct address_name parts = kind == TYPE_SYMBOL || kind == TYPE_MODULE
					    ? stack_kernel_name(stacks_store(names->stacks), address)
					    : stacks_user_name(names->stacks, mapping_id, address);
	if (kind == TYPE_MODULE || kind == TYPE_UMODULE)
		return parts.module ? intern_module(names, parts.module)
				    : intern_address(names, (struct address_name){ .offset = address });
	if (kind != TYPE_UADDR && parts.function)
		parts.offset = 0;
	return intern_address(names, parts);
}

static const struct name *name_anew(struct names *names, const struct source *source)
{
	if (source->frame.image)
		return intern_address(names, stack_frame_name(stacks_store(names->stacks), &source->frame));
	return name_symbol(names, source->kind, source->mapping_id, source->address);
}

static const struct name *name_of(struct names *names, const struct source *source)
{
	struct table_entry *entry = table_insert(&names->by_source, source, sizeof(*source), NULL);
	/* Generated code, which is in no module, can get a new name at any time. */
	if (!entry->pointer || !((const struct name *)entry->pointer)->parts.module)
		entry->pointer = (void *)name_anew(names, source);
	return entry->pointer;
}

static const struct named_stack *name_stack(struct names *names, const struct stack *stack)
{
	AUTO_FREE const struct name **frames = xcalloc(stack->count + 1, sizeof(*frames));
	size_t count = 0;
	for (const struct stack *rest = stack; rest->count; rest = rest->caller)
		frames[count++] = name_of(names, &(struct source){ .frame = rest->frame });
	if (stack->cut != CUT_NONE)
		frames[count++] = intern(names, TRUNCATED_FRAME, (struct address_name){ .function = TRUNCATED_FRAME });

	struct table_entry *entry = table_insert(&names->stacks_by_frames, frames, count * sizeof(*frames), NULL);
	if (!entry->pointer) {
		struct named_stack named = { stack, count, entry->key };
		entry->pointer = arena_copy(&names->arena, &named, sizeof(named));
	}
	return entry->pointer;
}

const struct named_stack *names_stack(struct names *names, uint64_t id)
{
	return names_walked_stack(names, stacks_get(names->stacks, id));
}

const struct named_stack *names_walked_stack(struct names *names, const struct stack *stack)
{
	struct named_stacks_entry *entry = named_stacks_insert(&names->by_stack, stack, NULL);
	if (!entry->value || stack->has_generated)
		entry->value = name_stack(names, stack);
	return entry->value;
}

const struct name *names_symbol(struct names *names, enum type_kind kind, uint64_t mapping_id, uint64_t address)
{
	return name_of(names, &(struct source){ .kind = kind, .mapping_id = mapping_id, .address = address });
}

/* Aggregations hold the old object, so that one takes the new text. */
static void rename_as(struct names *names, struct name *old, const struct name *fresh)
{
	if (old == fresh)
		return;
	*old = *fresh;
	table_find(&names->by_text, old->text, strlen(old->text))->pointer = old;
}

void names_refresh(struct names *names)
{
	size_t version = names->stacks ? stack_store_refresh(stacks_store(names->stacks)) : 0;
	if (version == names->version)
		return;
	names->version = version;
	TABLE_FOR (entry, &names->by_source)
		rename_as(names, entry->pointer, name_anew(names, entry->key));
}

void names_add_kernel_address(struct names *names, struct buf *out, uint64_t address)
{
	struct address_name parts = stack_kernel_name(stacks_store(names->stacks), address);
	address_name_text(out, &parts);
}

void names_add_target_address(struct names *names, struct buf *out, uint64_t address)
{
	struct address_name parts = { .offset = address };
	if (names->target)
		parts = stacks_process_name(names->stacks, names->target, address);
	address_name_text(out, &parts);
}

bool named_stack_is_in_uprobe(const struct named_stack *kernel)
{
	static const char *const entrances[] = { "asm_exc_int3", "asm_exc_debug", "__x64_sys_uprobe",	 "el0_dbg",
						 "el0_brk64",	 "el0_softstp",	  "uprobe_notify_resume" };
	for (size_t depth = 0; depth < kernel->count; depth++) {
		for (size_t i = 0; i < ARRAY_LEN(entrances); i++) {
			if (text_equal(kernel->frames[depth]->parts.function ?: "", entrances[i]))
				return true;
		}
	}
	return false;
}

int named_stack_compare(const struct named_stack *a, const struct named_stack *b)
{
	for (size_t i = 0; i < MIN(a->count, b->count); i++) {
		if (a->frames[i] != b->frames[i])
			return strcmp(a->frames[i]->text, b->frames[i]->text);
	}
	return COMPARE(a->count, b->count);
}
