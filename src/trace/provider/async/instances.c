#include "trace/provider/async/instances.h"

#include <dwarf.h>

#include "base/search.h"
#include "base/text.h"
#include "binary/future/name.h"
#include "binary/object/dwarf.h"
#include "binary/object/dwarf_name.h"

enum { MOST_PARAMETERS = 4096 };

struct pointer {
	uint64_t place;
	uint64_t target;
};

struct pointer_list VEC_OF(struct pointer);

struct pointers {
	struct pointer_list by_place;
	struct pointer_list by_target; /* Only those to code. */
};

void instances_find(const struct task_model *model, const char *path, struct function_matches *out)
{
	/* A path's parts have their lengths before them in both kinds of symbol. */
	const char *last = strrchr(path, '.') ? strrchr(path, '.') + 1 : path;
	AUTO_FREE char *word = strpbrk(last, "*?[{") ? xstrdup("") : xasprintf("%zu%s", strlen(last), last);
	module_match_spelt(model->module, path, word, out);
}

bool instances_have(const struct function_matches *functions, uint64_t address)
{
	VEC_FOR (function, functions) {
		if ((*function)->address == address)
			return true;
	}
	return false;
}

static bool is_code(const struct elf_file *elf, uint64_t address)
{
	VEC_FOR (segment, &elf->segments) {
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    address - segment->address < segment->memory_size)
			return true;
	}
	return false;
}

static void add_relocations(struct module *module, const struct elf_section *section, struct pointer_list *out)
{
	struct reader entries;
	struct elf_symbol symbol;
	if (!elf_section_raw_bytes(module->elf, section, &entries))
		return;
	for (Elf64_Rela entry; read_bytes(&entries, sizeof(entry), &entry);) {
		uint64_t base = 0;
		if (ELF64_R_SYM(entry.r_info)) {
			if (!elf_dynamic_symbol(module->elf, ELF64_R_SYM(entry.r_info), &symbol) || !symbol.section)
				continue;
			base = symbol.address;
		}
		ARENA_PUSH(module->arena, out, { entry.r_offset, base + entry.r_addend });
	}
}

/* A program at a fixed address has no relocations, and packed ones leave their values in place. */
static void add_plain_words(struct module *module, const struct elf_section *section, struct pointer_list *out)
{
	struct reader words;
	if (section->address % sizeof(uint64_t) || !elf_section_raw_bytes(module->elf, section, &words))
		return;
	for (uint64_t place = section->address, word; read_u64(&words, &word); place += sizeof(word)) {
		if (word && is_code(module->elf, word))
			ARENA_PUSH(module->arena, out, { place, word });
	}
}

static int compare_places(const void *left, const void *right)
{
	return COMPARE(((const struct pointer *)left)->place, ((const struct pointer *)right)->place);
}

static int compare_targets(const void *left, const void *right)
{
	return COMPARE(((const struct pointer *)left)->target, ((const struct pointer *)right)->target)
		       ?: compare_places(left, right);
}

static const struct pointers *pointers_of(struct task_model *model)
{
	if (model->pointers)
		return model->pointers;
	struct module *module = model->module;
	struct pointers *pointers = model->pointers = ARENA_NEW(module->arena, struct pointers);
	VEC_FOR (section, &module->elf->sections) {
		if (section->type == SHT_RELA && section->flags & SHF_ALLOC)
			add_relocations(module, section, &pointers->by_place);
	}
	VEC_SORT(&pointers->by_place, compare_places);
	VEC_FOR (pointer, &pointers->by_place) {
		if (is_code(module->elf, pointer->target))
			ARENA_PUSH(module->arena, &pointers->by_target, *pointer);
	}
	VEC_FOR (section, &module->elf->sections) {
		if (text_equal(section->name, ".data.rel.ro") ||
		    (module->elf->type == ET_EXEC && text_equal(section->name, ".rodata")))
			add_plain_words(module, section, &pointers->by_target);
	}
	VEC_SORT(&pointers->by_target, compare_targets);
	return pointers;
}

void instances_holders(struct task_model *model, uint64_t address, struct addresses *out)
{
	const struct pointer_list *all = &pointers_of(model)->by_target;
	uint64_t last = 0;
	for (size_t i = VEC_COUNT_UP_TO(all, target, address - 1); i < all->count && all->items[i].target == address;
	     i++) {
		if (all->items[i].place != last)
			last = *VEC_PUSH(out, all->items[i].place);
	}
}

bool instances_word_at(struct task_model *model, uint64_t address, uint64_t *out)
{
	const struct pointer_list *all = &pointers_of(model)->by_place;
	const size_t count = VEC_COUNT_UP_TO(all, place, address);
	struct reader bytes;
	if (!count || all->items[count - 1].place != address)
		return elf_bytes_at(model->module->elf, address, &bytes) && read_u64(&bytes, out);
	*out = all->items[count - 1].target;
	return true;
}

uint64_t instances_target(struct task_model *model, const struct instruction *instruction)
{
	uint64_t target = instruction->target;
	if (target || !instruction->reference || !(instruction->is_call || instruction->flow == FLOW_INDIRECT_JUMP))
		return target;
	return instances_word_at(model, instruction->reference, &target) && is_code(model->module->elf, target) ? target
														: 0;
}

const struct function_symbol *instances_callee(struct task_model *model, const struct body *body,
					       const struct instruction *instruction)
{
	const uint64_t target = instances_target(model, instruction);
	return target && !body_has(body, target) ? module_function_at(model->module, target) : NULL;
}

/* The length of the text before the first comma or closing bracket that is in no brackets of its own. */
static size_t argument_length(const char *text)
{
	size_t length = 0;
	for (int depth = 0; text[length]; length++) {
		const char next = text[length];
		const bool closes = next == ')' || next == ']' || (next == '>' && (!length || text[length - 1] != '-'));
		if (!depth && (closes || next == ','))
			break;
		depth += (next == '<' || next == '(' || next == '[') - closes;
	}
	return length;
}

/* Those of the function itself, which end its name, or else those of its type. */
static const char *arguments_in(struct arena *arena, const char *name)
{
	const char *open = strchr(name + (*name == '<'), '<');
	if (!open)
		return NULL;
	const char *end = open + 1 + argument_length(open + 1);
	while (*end == ',')
		end += 1 + argument_length(end + 1);
	return arena_strndup(arena, open + 1, end - open - 1);
}

const char *instance_arguments(const struct task_model *model, const struct function_symbol *function)
{
	struct arena *arena = model->module->arena;
	Dwarf_Die die;
	const char *arguments = NULL;
	if (model->dwarf && dwarf_index_function(model->dwarf, function->address, &die))
		arguments = arguments_in(arena, entry_name(&die) ?: "");
	if (!arguments && text_starts_with(function->name, "_R"))
		arguments = arguments_in(arena, function_name(model->module, function));
	return arguments;
}

const char *instance_first_argument(const struct task_model *model, const char *arguments)
{
	return arena_strndup(model->module->arena, arguments, argument_length(arguments));
}

static bool is_merged(const struct module *module, const struct function_symbol *function)
{
	const struct function_list *all = module->functions;
	const char *suffix = strstr(function->name, ".llvm.");
	const size_t length = suffix ? (size_t)(suffix - function->name) : strlen(function->name);
	for (size_t i = VEC_COUNT_UP_TO(all, address, function->address - 1);
	     i < all->count && all->items[i].address == function->address; i++) {
		if (strncmp(all->items[i].name, function->name, length) != 0)
			return true;
	}
	return false;
}

const char *instance_name(const struct task_model *model, const struct function_symbol *function, const char *future)
{
	if (!future)
		return "[unnamed future]";
	AUTO_FREE char *name = future_name(future);
	return arena_printf(model->module->arena, "%s%s", name,
			    is_merged(model->module, function) ? " [or identical code]" : "");
}

static bool find_parameter(Dwarf_Die *function, const char *parameter, Dwarf_Die *out)
{
	Dwarf_Die child;
	Dwarf_Attribute type;
	bool has_child = dwarf_child(function, &child) == 0;
	for (int i = 0; has_child && i < MOST_PARAMETERS; i++, has_child = dwarf_siblingof(&child, &child) == 0) {
		if (dwarf_tag(&child) == DW_TAG_template_type_parameter &&
		    text_equal(entry_name(&child) ?: "", parameter))
			return dwarf_formref_die(dwarf_attr(&child, DW_AT_type, &type), out);
	}
	return false;
}

bool instance_type(const struct task_model *model, const struct function_symbol *function, const char *parameter,
		   Dwarf_Die *out)
{
	Dwarf_Die die, origin;
	Dwarf_Attribute link;
	if (!model->dwarf || !dwarf_index_function(model->dwarf, function->address, &die))
		return false;
	if (dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &link), &origin))
		die = origin;
	return find_parameter(&die, parameter, out) ||
	       (dwarf_formref_die(dwarf_attr(&die, DW_AT_specification, &link), &origin) &&
		find_parameter(&origin, parameter, out));
}

struct error *instances_are_nameless(const struct task_model *model, const char *executor)
{
	return error_hint(error_new("%s uses %s, but neither its symbols nor debug information say what its tasks are",
				    model->module->name, executor),
			  "Build it with debug = 2 in Cargo.toml's profile, as `cargo dowse --async` does.");
}

bool instance_first_parameter(const struct task_model *model, uint64_t address, Dwarf_Die *out)
{
	Dwarf_Die die, child;
	Dwarf_Attribute link;
	if (!model->dwarf || !dwarf_index_function(model->dwarf, address, &die))
		return false;
	/* A method's declaration has its parameters even if the optimiser has left none. */
	if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_specification, &link), &child))
		die = child;
	bool has_child = dwarf_child(&die, &child) == 0;
	for (int i = 0; has_child && i < MOST_PARAMETERS; i++, has_child = dwarf_siblingof(&child, &child) == 0) {
		if (dwarf_tag(&child) == DW_TAG_formal_parameter)
			return dwarf_formref_die(dwarf_attr_integrate(&child, DW_AT_type, &link), out);
	}
	return false;
}
