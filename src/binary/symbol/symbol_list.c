#include "binary/symbol/symbol_list.h"

#include "base/search.h"

/* How many symbols may lie between an address and the start of the larger one that holds them all. */
enum { NESTED_SYMBOLS_MAX = 32 };

static bool is_of_class(const struct elf_file *file, const struct elf_symbol *symbol, enum symbol_class class)
{
	if (class == SYMBOLS_FUNCTIONS)
		return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
	if (class == SYMBOLS_VARIABLES)
		return symbol->type == STT_OBJECT;
	/* arm64's $x and $d only tell code from data. */
	return symbol->type == STT_NOTYPE && symbol->section < file->sections.count &&
	       (file->sections.items[symbol->section].flags & SHF_EXECINSTR) && !strchr("$.", symbol->name[0]);
}

void symbol_list_add(struct function_list *list, const struct elf_file *file, enum symbol_class class)
{
	struct elf_symbols symbols = { .file = file };
	struct elf_symbol symbol;
	while (file && elf_next_symbol(&symbols, &symbol)) {
		if (!is_of_class(file, &symbol, class))
			continue;
		struct function_symbol entry = {
			.name = symbol.name,
			.address = symbol.address,
			.size = symbol.size,
			.binding = symbol.binding,
			.is_ifunc = symbol.type == STT_GNU_IFUNC,
		};
		VEC_PUSH(list, entry);
	}
}

static int binding_rank(uint8_t binding)
{
	if (binding == STB_LOCAL)
		return 2;
	return binding == STB_WEAK;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct function_symbol *a = left;
	const struct function_symbol *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	int order = binding_rank(a->binding) - binding_rank(b->binding);
	if (order == 0)
		order = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
	if (order == 0)
		order = (int)strcspn(a->name, "@") - (int)strcspn(b->name, "@");
	return order ? order : strcmp(a->name, b->name);
}

void symbol_list_sort(struct function_list *list)
{
	VEC_SORT(list, compare_symbols);
	/* An alias made in assembly has no size of its own. */
	for (size_t first = 0, end = 0; first < list->count; first = end) {
		uint64_t size = 0;
		for (; end < list->count && list->items[end].address == list->items[first].address; end++)
			size = MAX(size, list->items[end].size);
		for (size_t i = first; i < end; i++)
			list->items[i].size = size;
	}
}

void symbol_list_tidy(struct function_list *list, struct arena *arena)
{
	size_t kept = 0;
	VEC_FOR (symbol, list) {
		const char *version = strchr(symbol->name, '@');
		if (version)
			symbol->name = arena_strndup(arena, symbol->name, version - symbol->name);
		const struct function_symbol *last = kept ? &list->items[kept - 1] : NULL;
		if (!last || last->address != symbol->address || strcmp(last->name, symbol->name) != 0)
			list->items[kept++] = *symbol;
	}
	list->count = kept;
}

/* Of the first `count` symbols, the best name for the last address. NULL if `count` is 0. */
static const struct function_symbol *last_of(const struct function_list *list, size_t count)
{
	if (count == 0)
		return NULL;
	const struct function_symbol *last = &list->items[count - 1];
	if (count == 1 || last[-1].address != last->address)
		return last;
	return &list->items[last->address ? VEC_COUNT_UP_TO(list, address, last->address - 1) : 0];
}

const struct function_symbol *symbol_list_before(const struct function_list *list, uint64_t address)
{
	return last_of(list, VEC_COUNT_UP_TO(list, address, address));
}

const struct function_symbol *symbol_list_covering(const struct function_list *list, uint64_t address)
{
	const struct function_symbol *symbol = symbol_list_before(list, address);
	for (int skipped = 0; symbol && skipped < NESTED_SYMBOLS_MAX; skipped++) {
		if (address - symbol->address < symbol->size)
			return symbol;
		symbol = last_of(list, symbol - list->items);
	}
	return NULL;
}
