/*
 * The linker follows each function's control flow, and settles the branches that depend on link constants alone. What
 * lies behind a branch that is never taken is left out: so are its callees, its maps are not made, and its kernel
 * offsets do not cost a parse of BTF. The verifier would settle the same branches, but only after several passes.
 */
#include "bpfgen/link.h"

#include "base/table.h"
#include "base/text.h"
#include "bpfgen/runtime.h"
#include "bpfgen/simplify.h"

struct linker {
	const struct bpf_runtime *runtime;
	const struct program_spec *spec;
	struct linked_program *image;
	VEC(bool) is_kept; /* For each instruction of the functions that have been walked. */
	struct arena arena;
	struct table symbols; /* Those that have been resolved. */
};

/* The linking of one function. Indexes count from its start. */
struct walk {
	struct load_patcher patcher;
	struct linker *linker;
	const struct relocation **relocations; /* By instruction. */
};

void linked_program_deinit(struct linked_program *image)
{
	vec_deinit(&image->code);
	vec_deinit(&image->functions);
}

static struct error *find_function(const struct linker *linker, const char *name, const struct bpf_function **out)
{
	*out = bpf_runtime_find(linker->runtime, name);
	for (size_t i = 0; !*out && i < linker->spec->function_count; i++) {
		if (text_equal(linker->spec->functions[i]->name, name))
			*out = linker->spec->functions[i];
	}
	return *out ? NULL : error_new("undefined BPF function %s", name);
}

/* Returns where the function starts, adding it if it is new. */
static uint32_t place_function(struct linked_program *image, const struct bpf_function *function)
{
	VEC_FOR (linked, &image->functions) {
		if (linked->function == function)
			return linked->start;
	}
	uint32_t start = image->code.count;
	VEC_PUSH(&image->functions, { function, start });
	VEC_FOR (instruction, &function->code)
		VEC_PUSH(&image->code, *instruction);
	return start;
}

static struct error *resolve(const struct linker *linker, const char *name, struct link_value *out)
{
	*out = text_equal(name, "sleepable") ? link_constant(linker->spec->sleepable) : (struct link_value){ 0 };
	for (struct link_resolver *const *resolver = linker->spec->resolvers;
	     resolver && *resolver && out->kind == LINK_UNKNOWN; resolver++)
		TRY((*resolver)->resolve(*resolver, name, out));
	return out->kind == LINK_UNKNOWN ? error_new("undefined BPF symbol %s", name) : NULL;
}

static void patch_symbol(struct bpf_insn *load, struct link_value value)
{
	uint64_t sum = value.value + load[0].imm;
	if (value.kind == LINK_CONSTANT) {
		load[0].imm = (int32_t)sum;
		load[1].imm = (int32_t)(sum >> 32);
	} else {
		load[0].src_reg = value.kind == LINK_MAP ? BPF_PSEUDO_MAP_FD : BPF_PSEUDO_MAP_VALUE;
		load[0].imm = value.fd;
		load[1].imm = (int32_t)sum;
	}
}

static struct error *patch_load(struct load_patcher *patcher, size_t index, struct bpf_insn *load)
{
	const struct walk *walk = CONTAINER_OF(patcher, struct walk, patcher);
	const struct relocation *relocation = walk->relocations[index];
	if (!relocation)
		return NULL;
	if (relocation->kind == RELOCATE_CALLBACK) {
		load->src_reg = BPF_PSEUDO_FUNC;
		return NULL;
	}
	struct link_value *value = table_get(&walk->linker->symbols, relocation->name);
	if (!value) {
		value = ARENA_NEW(&walk->linker->arena, struct link_value);
		TRY(resolve(walk->linker, relocation->name, value));
		table_put(&walk->linker->symbols, relocation->name, value);
	}
	patch_symbol(load, *value);
	return NULL;
}

static struct error *place_callees(struct linker *linker, struct linked_function linked, uint8_t *argument_counts)
{
	VEC_FOR (relocation, &linked.function->relocations) {
		uint32_t at = linked.start + relocation->index;
		if (relocation->kind == RELOCATE_SYMBOL || !linker->is_kept.items[at])
			continue;
		const struct bpf_function *callee = relocation->target;
		if (!callee)
			TRY(find_function(linker, relocation->name, &callee));
		uint32_t start = place_function(linker->image, callee);
		linker->image->code.items[at].imm = (int32_t)(start - at - 1);
		if (callee->standalone)
			argument_counts[relocation->index] = callee->argument_count;
	}
	return NULL;
}

/* It is valid until another function is placed. */
static struct code_run code_of(const struct linker *linker, struct linked_function linked)
{
	return (struct code_run){ .code = linker->image->code.items + linked.start,
				  .is_kept = linker->is_kept.items + linked.start,
				  .count = linked.function->code.count };
}

static struct error *link_function(struct linker *linker, struct linked_function linked)
{
	size_t count = linked.function->code.count;
	AUTO_FREE const struct relocation **relocations = xcalloc(count, sizeof(const struct relocation *));
	VEC_FOR (relocation, &linked.function->relocations)
		relocations[relocation->index] = relocation;
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&linker->is_kept, false);
	struct walk walk = { .patcher.patch = patch_load, .linker = linker, .relocations = relocations };
	TRY(fold_constants(code_of(linker, linked), &walk.patcher));

	AUTO_FREE uint8_t *argument_counts = xcalloc(count, sizeof(*argument_counts));
	memset(argument_counts, BPF_REG_5, count);
	TRY(place_callees(linker, linked, argument_counts));
	drop_unused_results(code_of(linker, linked), argument_counts);
	return NULL;
}

static bool refers_to_function(struct bpf_insn instruction)
{
	return (instruction.code == (BPF_JMP | BPF_CALL) && instruction.src_reg == BPF_PSEUDO_CALL) ||
	       (is_wide_load(instruction) && instruction.src_reg == BPF_PSEUDO_FUNC);
}

/* The kernel takes out a jump to the next instruction by itself, but moves the whole program each time. */
static void drop_idle_jumps(struct linker *linker)
{
	bool *is_kept = linker->is_kept.items;
	for (size_t i = linker->is_kept.count, next = i; i--;) {
		struct bpf_insn instruction = linker->image->code.items[i];
		if (instruction.code == (BPF_JMP | BPF_JA) && instruction.off >= 0 && i + 1 + instruction.off <= next)
			is_kept[i] = false;
		if (is_kept[i])
			next = i;
	}
}

static void close_gaps(const struct linker *linker)
{
	struct linked_program *image = linker->image;
	const bool *is_kept = linker->is_kept.items;
	size_t count = linker->is_kept.count;
	AUTO_FREE int32_t *places = xcalloc(count + 1, sizeof(*places));
	for (size_t i = 0; i < count; i++)
		places[i + 1] = places[i] + is_kept[i];
	for (size_t i = 0; i < count; i++) {
		struct bpf_insn instruction = image->code.items[i];
		if (!is_kept[i])
			continue;
		if (is_jump(instruction))
			instruction.off = (int16_t)(places[i + 1 + instruction.off] - places[i + 1]);
		else if (refers_to_function(instruction))
			instruction.imm = places[i + 1 + instruction.imm] - places[i + 1];
		image->code.items[places[i]] = instruction;
	}
	image->code.count = places[count];
	VEC_FOR (linked, &image->functions)
		linked->start = places[linked->start];
}

struct error *program_link(const struct bpf_runtime *runtime, const struct program_spec *spec,
			   struct linked_program *out)
{
	struct linker linker = { .runtime = runtime, .spec = spec, .image = out };
	const struct bpf_function *entry;
	TRY(find_function(&linker, spec->entry, &entry));
	place_function(out, entry);
	struct error *error = NULL;
	for (size_t i = 0; !error && i < out->functions.count; i++)
		error = link_function(&linker, out->functions.items[i]);
	if (!error) {
		drop_idle_jumps(&linker);
		close_gaps(&linker);
	}
	vec_deinit(&linker.is_kept);
	table_deinit(&linker.symbols);
	arena_deinit(&linker.arena);
	return error;
}
