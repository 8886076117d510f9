/*
 * clang cannot know a link constant, so it loads each into a register and computes with it at run time. These passes
 * finish its work. They learn nothing that the verifier would not, so what was safe to it stays so.
 */
#include "bpfgen/simplify.h"

#define BIT(reg) (1U << (reg))

enum { CALL_CLOBBERS = BIT(BPF_REG_6) - 1 };

/* The registers that hold one constant, however the code has come here. */
struct known {
	bool is_reached;
	uint16_t registers;
	uint64_t values[MAX_BPF_REG];
};

struct folder {
	struct code_run run;
	struct load_patcher *patcher;
	uint32_t *target_numbers; /* For each instruction: its place in `targets`, or 0. */
	struct known *targets;
	bool is_unsettled; /* A jump back has brought news. */
	bool rewrites;
};

static bool is_arithmetic(struct bpf_insn instruction)
{
	return BPF_CLASS(instruction.code) == BPF_ALU || BPF_CLASS(instruction.code) == BPF_ALU64;
}

static bool is_narrow(struct bpf_insn instruction)
{
	return BPF_CLASS(instruction.code) == BPF_ALU || BPF_CLASS(instruction.code) == BPF_JMP32;
}

static bool is_atomic(struct bpf_insn instruction)
{
	return BPF_CLASS(instruction.code) == BPF_STX && BPF_MODE(instruction.code) == BPF_ATOMIC;
}

/* Of arithmetic or a jump. In a swap of bytes, that bit is the byte order. */
static bool has_source_register(struct bpf_insn instruction)
{
	return BPF_SRC(instruction.code) == BPF_X &&
	       !(is_arithmetic(instruction) && BPF_OP(instruction.code) == BPF_END);
}

static unsigned registers_written(struct bpf_insn instruction)
{
	if (instruction.code == (BPF_JMP | BPF_CALL))
		return CALL_CLOBBERS;
	if (is_atomic(instruction) && instruction.imm & BPF_FETCH)
		return BIT(instruction.imm == BPF_CMPXCHG ? BPF_REG_0 : instruction.src_reg);
	bool has_result =
		is_arithmetic(instruction) || is_wide_load(instruction) || BPF_CLASS(instruction.code) == BPF_LDX;
	return has_result ? BIT(instruction.dst_reg) : 0;
}

static unsigned registers_read(struct bpf_insn instruction, unsigned argument_count)
{
	unsigned destination = BIT(instruction.dst_reg), source = BIT(instruction.src_reg);
	switch (BPF_CLASS(instruction.code)) {
	case BPF_LD:
		return 0;
	case BPF_LDX:
		return source;
	case BPF_ST:
		return destination;
	case BPF_STX:
		return destination | source |
		       (is_atomic(instruction) && instruction.imm == BPF_CMPXCHG ? BIT(BPF_REG_0) : 0);
	default:
		break;
	}
	if (instruction.code == (BPF_JMP | BPF_CALL))
		return BIT(argument_count + 1) - BIT(BPF_REG_1);
	if (instruction.code == (BPF_JMP | BPF_EXIT))
		return BIT(BPF_REG_0);
	if (instruction.code == (BPF_JMP | BPF_JA))
		return 0;
	bool is_move = is_arithmetic(instruction) && BPF_OP(instruction.code) == BPF_MOV;
	return (is_move ? 0 : destination) | (has_source_register(instruction) ? source : 0);
}

/* As wide as the instruction sees it. */
static bool value_in(const struct known *known, struct bpf_insn instruction, unsigned reg, uint64_t *out)
{
	*out = is_narrow(instruction) ? (uint32_t)known->values[reg] : known->values[reg];
	return known->registers & BIT(reg);
}

static bool source_of(const struct known *known, struct bpf_insn instruction, uint64_t *out)
{
	if (has_source_register(instruction))
		return value_in(known, instruction, instruction.src_reg, out);
	*out = is_narrow(instruction) ? (uint32_t)instruction.imm : (uint64_t)(int64_t)instruction.imm;
	return true;
}

/* False for what is not worth folding, and for a constant that the verifier would refuse as an immediate. */
static bool compute(struct bpf_insn instruction, uint64_t b, uint64_t *a)
{
	bool can_shift = b < (is_narrow(instruction) ? 32 : 64);
	switch (instruction.off ? BPF_END : BPF_OP(instruction.code)) {
	case BPF_MOV:
		return *a = b, true;
	case BPF_ADD:
		return *a += b, true;
	case BPF_SUB:
		return *a -= b, true;
	case BPF_MUL:
		return *a *= b, true;
	case BPF_AND:
		return *a &= b, true;
	case BPF_OR:
		return *a |= b, true;
	case BPF_XOR:
		return *a ^= b, true;
	case BPF_LSH:
		return *a <<= b & 63, can_shift;
	case BPF_RSH:
		return *a >>= b & 63, can_shift;
	default:
		return false;
	}
}

static void make_immediate(struct bpf_insn *instruction, uint64_t source)
{
	if (is_narrow(*instruction) || fits_32_bits((int64_t)source))
		*instruction = (struct bpf_insn){ .code = instruction->code & ~BPF_X,
						  .dst_reg = instruction->dst_reg,
						  .off = instruction->off,
						  .imm = (int32_t)source };
}

/* False if it takes a 64-bit load. */
static bool make_move(struct bpf_insn *instruction, uint64_t value)
{
	if (value > UINT32_MAX && !fits_32_bits((int64_t)value))
		return false;
	*instruction = (struct bpf_insn){ .code = (fits_32_bits((int64_t)value) ? BPF_ALU64 : BPF_ALU) | BPF_MOV,
					  .dst_reg = instruction->dst_reg,
					  .imm = (int32_t)value };
	return true;
}

static void learn(struct known *known, unsigned reg, uint64_t value)
{
	known->registers |= BIT(reg);
	known->values[reg] = value;
}

static void fold_arithmetic(const struct folder *folder, struct known *known, struct bpf_insn *instruction)
{
	uint64_t value, source;
	unsigned reg = instruction->dst_reg;
	bool is_constant = value_in(known, *instruction, reg, &value) || BPF_OP(instruction->code) == BPF_MOV;
	bool is_foldable = source_of(known, *instruction, &source) && compute(*instruction, source, &value);
	known->registers &= ~BIT(reg);
	if (!is_foldable)
		return;
	if (is_constant)
		learn(known, reg, is_narrow(*instruction) ? (uint32_t)value : value);
	if (folder->rewrites && !(is_constant && make_move(instruction, known->values[reg])))
		make_immediate(instruction, source);
}

static struct error *fold_load(const struct folder *folder, struct known *known, size_t index)
{
	struct bpf_insn *load = &folder->run.code[index];
	bool *is_kept = &folder->run.is_kept[index];
	if (!is_kept[1])
		TRY(folder->patcher->patch(folder->patcher, index, load));
	is_kept[1] = true;
	known->registers &= ~BIT(load->dst_reg);
	if (load->src_reg)
		return NULL;
	uint64_t value = (uint32_t)load[0].imm | (uint64_t)load[1].imm << 32;
	learn(known, load->dst_reg, value);
	if (folder->rewrites && make_move(load, value))
		is_kept[1] = false;
	return NULL;
}

enum outcome { FALLS_THROUGH = 1, JUMPS = 2, EITHER = 3 };

static enum outcome outcome_of(const struct known *known, struct bpf_insn jump)
{
	uint64_t a, b;
	if (jump.code == (BPF_JMP | BPF_JA))
		return JUMPS;
	if (!value_in(known, jump, jump.dst_reg, &a) || !source_of(known, jump, &b))
		return EITHER;
	switch (BPF_OP(jump.code)) {
	case BPF_JEQ:
		return a == b ? JUMPS : FALLS_THROUGH;
	case BPF_JNE:
		return a != b ? JUMPS : FALLS_THROUGH;
	case BPF_JGT:
		return a > b ? JUMPS : FALLS_THROUGH;
	case BPF_JGE:
		return a >= b ? JUMPS : FALLS_THROUGH;
	case BPF_JLT:
		return a < b ? JUMPS : FALLS_THROUGH;
	case BPF_JLE:
		return a <= b ? JUMPS : FALLS_THROUGH;
	default:
		return EITHER;
	}
}

/* Returns whether the target has changed. */
static bool merge(struct known *target, const struct known *known)
{
	if (!known->is_reached)
		return false;
	if (!target->is_reached) {
		*target = *known;
		return true;
	}
	uint16_t before = target->registers;
	target->registers &= known->registers;
	for (unsigned reg = 0; reg < MAX_BPF_REG; reg++) {
		if (target->values[reg] != known->values[reg])
			target->registers &= ~BIT(reg);
	}
	return target->registers != before;
}

static void fold_jump(struct folder *folder, struct known *known, size_t index)
{
	struct bpf_insn *jump = &folder->run.code[index];
	enum outcome outcome = outcome_of(known, *jump);
	if (outcome & JUMPS && merge(&folder->targets[folder->target_numbers[index + 1 + jump->off]], known))
		folder->is_unsettled |= jump->off < 0;
	known->is_reached = outcome & FALLS_THROUGH;
	if (!folder->rewrites)
		return;
	uint64_t source;
	folder->run.is_kept[index] = outcome & JUMPS;
	if (outcome == JUMPS)
		*jump = (struct bpf_insn){ .code = BPF_JMP | BPF_JA, .off = jump->off };
	else if (source_of(known, *jump, &source))
		make_immediate(jump, source);
}

static struct error *sweep(struct folder *folder)
{
	struct known known = { .is_reached = true };
	folder->is_unsettled = false;
	for (size_t i = 0, next; i < folder->run.count; i = next) {
		struct bpf_insn *instruction = &folder->run.code[i];
		next = i + 1 + is_wide_load(*instruction);
		if (folder->target_numbers[i]) {
			merge(&folder->targets[folder->target_numbers[i]], &known);
			known = folder->targets[folder->target_numbers[i]];
		}
		if (!known.is_reached)
			continue;
		folder->run.is_kept[i] = true;
		if (is_wide_load(*instruction)) {
			TRY(fold_load(folder, &known, i));
		} else if (is_arithmetic(*instruction)) {
			fold_arithmetic(folder, &known, instruction);
		} else if (is_jump(*instruction)) {
			fold_jump(folder, &known, i);
		} else {
			known.registers &= ~registers_written(*instruction);
			known.is_reached = instruction->code != (BPF_JMP | BPF_EXIT);
		}
	}
	return NULL;
}

struct error *fold_constants(struct code_run run, struct load_patcher *patcher)
{
	AUTO_FREE uint32_t *numbers = xcalloc(run.count + 1, sizeof(*numbers));
	uint32_t target_count = 0;
	bool has_loop = false;
	for (size_t i = 0; i < run.count; i++) {
		if (is_jump(run.code[i])) {
			numbers[i + 1 + run.code[i].off] = ++target_count;
			has_loop |= run.code[i].off < 0;
		}
	}
	AUTO_FREE struct known *targets = xcalloc(target_count + 1, sizeof(*targets));
	struct folder folder = {
		.run = run, .patcher = patcher, .target_numbers = numbers, .targets = targets, .is_unsettled = has_loop
	};
	while (folder.is_unsettled)
		TRY(sweep(&folder));
	folder.rewrites = true;
	return sweep(&folder);
}

/* `needed` has the registers that matter at the start of each instruction. */
static unsigned needed_after(struct code_run run, const uint16_t *needed, size_t index)
{
	struct bpf_insn instruction = run.code[index];
	bool ends = instruction.code == (BPF_JMP | BPF_JA) || instruction.code == (BPF_JMP | BPF_EXIT);
	return (ends ? 0 : needed[index + 1]) | (is_jump(instruction) ? needed[index + 1 + instruction.off] : 0);
}

static bool is_unused(struct code_run run, const uint16_t *needed, size_t index)
{
	struct bpf_insn instruction = run.code[index];
	return (is_arithmetic(instruction) || is_wide_load(instruction)) &&
	       !(needed[index + 1] & BIT(instruction.dst_reg));
}

void drop_unused_results(struct code_run run, const uint8_t *argument_counts)
{
	AUTO_FREE uint16_t *needed = xcalloc(run.count + 1, sizeof(*needed));
	for (bool has_changed = true, has_loop = true; has_changed && has_loop;) {
		has_changed = has_loop = false;
		for (size_t i = run.count; i--;) {
			unsigned before = needed[i + 1];
			if (run.is_kept[i] && !is_unused(run, needed, i)) {
				before = (needed_after(run, needed, i) & ~registers_written(run.code[i])) |
					 registers_read(run.code[i], argument_counts[i]);
				has_loop |= is_jump(run.code[i]) && run.code[i].off < 0;
			}
			has_changed |= before != needed[i];
			needed[i] = before;
		}
	}
	for (size_t i = 0; i < run.count; i++) {
		if (run.is_kept[i] && is_unused(run, needed, i))
			run.is_kept[i] = run.is_kept[i + is_wide_load(run.code[i])] = false;
	}
}
