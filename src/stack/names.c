/* What frames and addresses are called. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "stack/kernel_lookup.h"
#include "stack/perf_map.h"
#include "stack/store_parts.h"

void stack_store_expect_kernel(struct stack_store *store)
{
	kallsyms_prefetch(store->kallsyms);
}

struct error *stack_store_check_kernel(struct stack_store *store)
{
	return kallsyms_check(store->kallsyms);
}

struct symbolizer *stack_store_symbolizer(struct stack_store *store)
{
	return store->symbolizer;
}

size_t stack_store_refresh(struct stack_store *store)
{
	return symbolizer_refresh(store->symbolizer);
}

void stack_store_finish_downloads(struct stack_store *store)
{
	symbolizer_finish_downloads(store->symbolizer);
}

struct address_name stack_kernel_name(struct stack_store *store, uint64_t address)
{
	if (!store->has_checked_kallsyms)
		notice_error(store->options.notices, kallsyms_check(store->kallsyms));
	store->has_checked_kallsyms = true;
	const struct kernel_symbol *symbol = kallsyms_at(store->kallsyms, address);
	if (!symbol)
		return (struct address_name){ .offset = address };
	return (struct address_name){ symbol->module, symbol->name, address - symbol->address };
}

static struct address_name name_place(struct stack_store *store, struct image *image, uint64_t place)
{
	struct address_name name = { .offset = place };
	if (image->kind == IMAGE_KERNEL)
		return stack_kernel_name(store, place | KERNEL_BIT);
	if (image->kind == IMAGE_JIT) {
		struct generated_name generated = perf_map_name(image->perf_map, place, PERF_MAP_NEWEST);
		if (!generated.name)
			return name;
		AUTO_FREE char *text = xasprintf("%s%s", generated.name, generated.is_unsure ? UNSURE_SUFFIX : "");
		name.function = table_insert(&store->generated_names, text, strlen(text), NULL)->key;
		name.offset = generated.offset;
		return name;
	}
	name.module = path_basename(image->path);
	if (!image->elf)
		return name;
	const struct code_name *code = symbolizer_name(store->symbolizer, image->elf, place);
	return (struct address_name){ code->module, code->function, code->offset };
}

struct address_name stack_frame_name(struct stack_store *store, const struct stack_frame *frame)
{
	struct address_name name = name_place(store, frame->image, frame->place - frame->is_return);
	name.offset += frame->is_return;
	return name;
}

struct address_name stack_image_name(struct stack_store *store, struct image *image, uint64_t address)
{
	if (!image->elf)
		return name_place(store, image, address);
	VEC_FOR (segment, &image->elf->segments)
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    address - segment->address < segment->file_size)
			return name_place(store, image, address - segment->address + segment->offset);
	struct address_name name = { .module = image->elf->name };
	name.function = symbolizer_object(store->symbolizer, image->elf, address, &name.offset);
	name.offset = name.function ? name.offset : address;
	return name;
}

void address_name_text(struct buf *out, const struct address_name *name)
{
	if (name->module) {
		text_add_printable(out, name->module, strlen(name->module));
		buf_putc(out, '`');
	}
	if (name->function)
		text_add_printable(out, name->function, strlen(name->function));
	if (name->offset || !name->function)
		buf_printf(out, "%s0x%" PRIx64, name->function ? "+" : "", name->offset);
}
