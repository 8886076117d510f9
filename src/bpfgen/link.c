/*
 * The linker follows each function's control flow, and settles the branches that depend on link constants alone. What
 * lies behind a branch that is never taken is left out: so are its callees, its maps are not made, and its kernel
 * offsets do not cost a parse of BTF. The verifier would settle the same branches, but only after several passes.
 */
#include "bpfgen/link.h"

#include "base/text.h"
#include "bpfgen/runtime.h"

struct linker {
	const struct bpf_runtime *runtime;
	const struct program_spec *spec;
	struct linked_program *image;
	VEC(bool) is_kept; /* For each instruction of the functions that have been walked. */
};

/* The registers that hold link constants, within one straight run of code. */
struct known {
	uint16_t registers;
	uint64_t values[MAX_BPF_REG];
};

/* The walk through one function. Indexes count from its start. */
struct walk {
	const struct bpf_function *function;
	uint32_t start;
	struct step {
		const struct relocation *relocation;
		bool is_target;
		bool visited;
	} * steps;
	VEC(uint32_t) pending;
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

static struct error *relocate(struct linker *linker, const struct relocation *relocation, uint32_t at)
{
	if (relocation->kind == RELOCATE_SYMBOL) {
		struct link_value value;
		TRY(resolve(linker, relocation->name, &value));
		patch_symbol(&linker->image->code.items[at], value);
		return NULL;
	}
	const struct bpf_function *callee = relocation->target;
	if (!callee)
		TRY(find_function(linker, relocation->name, &callee));
	uint32_t start = place_function(linker->image, callee);
	struct bpf_insn *instruction = &linker->image->code.items[at];
	instruction->imm = (int32_t)(start - at - 1);
	if (relocation->kind == RELOCATE_CALLBACK)
		instruction->src_reg = BPF_PSEUDO_FUNC;
	return NULL;
}

static bool is_jump(struct bpf_insn instruction)
{
	unsigned class = BPF_CLASS(instruction.code);
	unsigned operation = BPF_OP(instruction.code);
	return (class == BPF_JMP || class == BPF_JMP32) && operation != BPF_CALL && operation != BPF_EXIT;
}

static bool is_wide_load(struct bpf_insn instruction)
{
	return instruction.code == (BPF_LD | BPF_DW);
}

static void track_constants(struct known *known, const struct bpf_insn *instruction)
{
	unsigned class = BPF_CLASS(instruction->code);
	if (is_wide_load(*instruction) && !instruction->src_reg) {
		known->registers |= 1U << instruction->dst_reg;
		known->values[instruction->dst_reg] = (uint32_t)instruction[0].imm | (uint64_t)instruction[1].imm << 32;
	} else if (instruction->code == (BPF_JMP | BPF_CALL) ||
		   (class == BPF_STX && BPF_MODE(instruction->code) == BPF_ATOMIC)) {
		known->registers = 0;
	} else if (class == BPF_LD || class == BPF_LDX || class == BPF_ALU || class == BPF_ALU64) {
		known->registers &= ~(1U << instruction->dst_reg);
	}
}

enum outcome { FALLS_THROUGH = 1, JUMPS = 2 };

static unsigned outcomes_of(const struct known *known, struct bpf_insn jump)
{
	bool is_equal = jump.code == (BPF_JMP | BPF_JEQ | BPF_K);
	if (jump.code == (BPF_JMP | BPF_JA))
		return JUMPS;
	if ((!is_equal && jump.code != (BPF_JMP | BPF_JNE | BPF_K)) || !(known->registers & 1U << jump.dst_reg))
		return FALLS_THROUGH | JUMPS;
	return (known->values[jump.dst_reg] == (uint64_t)(int64_t)jump.imm) == is_equal ? JUMPS : FALLS_THROUGH;
}

/* A settled branch becomes a plain jump, or goes. */
static void keep(struct bpf_insn *instruction, unsigned outcomes, bool *is_kept)
{
	is_kept[0] = !is_jump(*instruction) || outcomes & JUMPS;
	if (is_wide_load(*instruction))
		is_kept[1] = true;
	if (outcomes == JUMPS)
		*instruction = (struct bpf_insn){ .code = BPF_JMP | BPF_JA, .off = instruction->off };
}

static struct error *walk_from(struct linker *linker, struct walk *walk, uint32_t index)
{
	struct known known = { 0 };
	while (index < walk->function->code.count && !walk->steps[index].visited) {
		struct step *step = &walk->steps[index];
		step->visited = true;
		if (step->is_target)
			known.registers = 0;
		if (step->relocation)
			TRY(relocate(linker, step->relocation, walk->start + index));

		struct bpf_insn *instruction = &linker->image->code.items[walk->start + index];
		unsigned outcomes = is_jump(*instruction) ? outcomes_of(&known, *instruction) : FALLS_THROUGH;
		keep(instruction, outcomes, &linker->is_kept.items[walk->start + index]);
		if (outcomes & JUMPS)
			VEC_PUSH(&walk->pending, index + 1 + instruction->off);
		if (!(outcomes & FALLS_THROUGH) || instruction->code == (BPF_JMP | BPF_EXIT))
			break;
		track_constants(&known, instruction);
		index += is_wide_load(*instruction) ? 2 : 1;
	}
	return NULL;
}

static struct error *link_function(struct linker *linker, struct linked_function linked)
{
	const struct bpf_function *function = linked.function;
	AUTO_FREE struct step *steps = xcalloc(function->code.count + 1, sizeof(*steps));
	struct walk walk = { function, linked.start, steps };
	VEC_FOR (relocation, &function->relocations)
		steps[relocation->index].relocation = relocation;
	for (size_t i = 0; i < function->code.count; i++) {
		if (is_jump(function->code.items[i]))
			steps[i + 1 + function->code.items[i].off].is_target = true;
		VEC_PUSH(&linker->is_kept, false);
	}

	struct error *error = walk_from(linker, &walk, 0);
	while (!error && walk.pending.count)
		error = walk_from(linker, &walk, walk.pending.items[--walk.pending.count]);
	vec_deinit(&walk.pending);
	return error;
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
	return error;
}
