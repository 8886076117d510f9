#include "binary/object/path.h"

#include "base/hash.h"
#include "binary/object/zydis.h"

/* The roots that are not an instruction's. A table's offset is its address. */
enum { ROOT_ENTRY = 1, ROOT_RELATIVE_TABLE = ROOT_ENTRY + X86_REGISTERS, ROOT_ABSOLUTE_TABLE, ROOTS_EACH = 32 };
enum { MOST_CELLS_SEARCHED = 4096 };

/* In a root: what was loaded from the fixed address in its other bits. */
#define ROOT_IS_SLOT (UINT64_C(1) << 62)
#define ROOT_IS_SUM (UINT64_C(1) << 63)

enum {
	SAVED_BY_CALLER = 1 << X86_RAX | 1 << X86_RCX | 1 << X86_RDX | 1 << X86_RSI | 1 << X86_RDI | 1 << X86_R8 |
			  1 << X86_R9 | 1 << X86_R10 | 1 << X86_R11,
};

/* The latest comes first. Addresses with different roots are taken to differ. */
struct memory_cell {
	struct term address;
	struct term value;
	uint16_t size;
	const struct memory_cell *earlier;
};

struct step {
	const struct path *before;
	uint64_t address;
	struct decoded decoded;
};

void path_init(struct path *path, struct elf_file *elf, struct arena *arena)
{
	*path = (struct path){ .elf = elf, .arena = arena };
	for (size_t number = 0; number < X86_REGISTERS; number++)
		path->registers[number].root = ROOT_ENTRY + number;
}

static bool step_init(struct step *step, const struct path *path, uint64_t address)
{
	struct reader code;
	step->before = path;
	step->address = address;
	return elf_bytes_at(path->elf, address, &code) && decode_without_operands(&code, &step->decoded) &&
	       decode_operands(&step->decoded);
}

static struct term unknown(const struct step *step, uint8_t which)
{
	return (struct term){ .root = (step->address + 1) * ROOTS_EACH + which % ROOTS_EACH };
}

static struct term number_of(uint64_t value)
{
	return (struct term){ .offset = value };
}

static struct term narrowed(const struct step *step, struct term value, unsigned bits)
{
	if (bits == 64)
		return value;
	return value.root || bits > 64 ? unknown(step, NO_REGISTER) : number_of(value.offset & ((1ULL << bits) - 1));
}

static struct term register_term(const struct step *step, ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_NONE)
		return number_of(0);
	if (name == ZYDIS_REGISTER_RIP)
		return number_of(step->address + step->decoded.instruction.length);
	const uint8_t number = whole_register_number(name);
	if (number == NO_REGISTER || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH))
		return unknown(step, NO_REGISTER);
	return step->before->registers[number];
}

static struct term sum(const struct step *step, struct term a, struct term b)
{
	if (a.root == ROOT_RELATIVE_TABLE || b.root == ROOT_RELATIVE_TABLE)
		return a.offset == b.offset ? (struct term){ ROOT_RELATIVE_TABLE, a.offset }
					    : unknown(step, NO_REGISTER);
	/* A sum of two unknowns is the same wherever it is made. */
	const uint64_t both = (hash_bytes(&a.root, sizeof(a.root)) + hash_bytes(&b.root, sizeof(b.root))) | ROOT_IS_SUM;
	return (struct term){ a.root && b.root ? both : a.root | b.root, a.offset + b.offset };
}

static struct term address_of(const struct step *step, const ZydisDecodedOperand *memory)
{
	struct term index = register_term(step, memory->mem.index);
	if (memory->mem.segment == ZYDIS_REGISTER_FS || memory->mem.segment == ZYDIS_REGISTER_GS ||
	    (index.root && memory->mem.scale > 1))
		return unknown(step, X86_RIP);
	index.offset *= memory->mem.scale;
	struct term address = sum(step, register_term(step, memory->mem.base), index);
	address.offset += memory->mem.disp.value;
	return address;
}

static void remember(struct path *path, struct term address, uint16_t size, struct term value)
{
	const struct memory_cell cell = { .address = address, .value = value, .size = size, .earlier = path->memory };
	path->memory = arena_copy(path->arena, &cell, sizeof(cell));
}

void path_assume_byte(struct path *path, struct term address, uint8_t value)
{
	remember(path, address, 1, number_of(value));
}

static struct term recall(const struct step *step, struct term address, uint16_t size)
{
	const struct memory_cell *cell = step->before->memory;
	for (size_t searched = 0; cell && searched < MOST_CELLS_SEARCHED; cell = cell->earlier, searched++) {
		if (cell->address.root != address.root || (address.offset - cell->address.offset >= cell->size &&
							   cell->address.offset - address.offset >= size))
			continue;
		if (cell->address.offset == address.offset && cell->size >= size)
			return narrowed(step, cell->value, 8 * size);
		break;
	}
	return unknown(step, NO_REGISTER);
}

bool switch_table_entry(struct elf_file *elf, struct switch_table table, uint64_t index, uint64_t *out)
{
	struct reader bytes;
	uint32_t distance;
	if (!elf_bytes_at(elf, table.address + index * (table.is_relative ? 4 : 8), &bytes))
		return false;
	if (!table.is_relative)
		return read_u64(&bytes, out);
	if (!read_u32(&bytes, &distance))
		return false;
	*out = table.address + (int32_t)distance;
	return true;
}

static bool read_table(const struct step *step, const ZydisDecodedOperand *memory, struct term *out)
{
	const struct term base = register_term(step, memory->mem.base), index = register_term(step, memory->mem.index);
	const struct switch_table table = { .address = base.offset + memory->mem.disp.value,
					    .is_relative =
						    step->decoded.instruction.mnemonic == ZYDIS_MNEMONIC_MOVSXD };
	if (base.root || memory->mem.scale != (table.is_relative ? 4 : 8) || memory->size != 8 * memory->mem.scale)
		return false;
	uint64_t target;
	if (step->before->reads_tables && !index.root &&
	    switch_table_entry(step->before->elf, table, index.offset, &target))
		*out = number_of(target - (table.is_relative ? table.address : 0));
	else
		*out = (struct term){ table.is_relative ? ROOT_RELATIVE_TABLE : ROOT_ABSOLUTE_TABLE, table.address };
	return true;
}

static struct term value_of(const struct step *step, const ZydisDecodedOperand *operand)
{
	struct term entry;
	switch (operand->type) {
	case ZYDIS_OPERAND_TYPE_REGISTER:
		return narrowed(step, register_term(step, operand->reg.value), operand->size);
	case ZYDIS_OPERAND_TYPE_MEMORY:
		if (operand->mem.base == ZYDIS_REGISTER_RIP && operand->size == 64)
			return (struct term){ .root = ROOT_IS_SLOT | address_of(step, operand).offset };
		return read_table(step, operand, &entry) ? entry
							 : recall(step, address_of(step, operand), operand->size / 8);
	default:
		return number_of(operand->imm.value.s);
	}
}

static void set_flags(struct path *path, uint64_t a, uint64_t b, uint64_t result, unsigned bits)
{
	const uint64_t sign = 1ULL << (bits - 1), mask = 2 * sign - 1;
	path->knows_flags = true;
	path->flags = (result & mask ? 0 : X86_ZERO) | (result & sign ? X86_SIGN : 0) |
		      ((a & mask) < (b & mask) ? X86_CARRY : 0) | ((a ^ b) & (a ^ result) & sign ? X86_OVERFLOW : 0);
}

static struct term subtract(const struct step *step, struct term a, struct term b, struct path *after)
{
	if (b.root)
		return unknown(step, NO_REGISTER);
	if (!a.root)
		set_flags(after, a.offset, b.offset, a.offset - b.offset, step->decoded.operands[0].size);
	return (struct term){ a.root, a.offset - b.offset };
}

static struct term intersect(const struct step *step, struct term a, struct term b, struct path *after)
{
	if (a.root || b.root)
		return unknown(step, NO_REGISTER);
	set_flags(after, 0, 0, a.offset & b.offset, step->decoded.operands[0].size);
	after->flags &= ~X86_OVERFLOW;
	return number_of(a.offset & b.offset);
}

/* What the instruction would leave in its first operand. */
static struct term result_of(const struct step *step, struct path *after)
{
	const ZydisDecodedOperand *to = &step->decoded.operands[0], *from = to + 1;
	switch (step->decoded.instruction.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSXD:
		return value_of(step, from);
	case ZYDIS_MNEMONIC_LEA:
		return address_of(step, from);
	case ZYDIS_MNEMONIC_XOR:
		return from->type == to->type && from->reg.value == to->reg.value ? number_of(0)
										  : unknown(step, NO_REGISTER);
	case ZYDIS_MNEMONIC_ADD:
		return sum(step, value_of(step, to), value_of(step, from));
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_CMP:
		return subtract(step, value_of(step, to), value_of(step, from), after);
	case ZYDIS_MNEMONIC_DEC:
		return subtract(step, value_of(step, to), number_of(1), after);
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_TEST:
		return intersect(step, value_of(step, to), value_of(step, from), after);
	default:
		return unknown(step, NO_REGISTER);
	}
}

static uint32_t write_operand(const struct step *step, size_t index, struct term value, struct path *after)
{
	const ZydisDecodedOperand *operand = &step->decoded.operands[index];
	if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return 0;
	value = narrowed(step, value, operand->size);
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
		remember(after, address_of(step, operand), operand->size / 8, value);
	const uint8_t number =
		operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? whole_register_number(operand->reg.value) : NO_REGISTER;
	if (number == NO_REGISTER || number == X86_RIP)
		return 0;
	after->registers[number] = index ? unknown(step, number) : value;
	return 1 << number;
}

static uint32_t add_call(const struct step *step, struct path *after)
{
	for (size_t number = 0; number < X86_REGISTERS; number++) {
		if (SAVED_BY_CALLER >> number & 1)
			after->registers[number] = unknown(step, number);
	}
	return SAVED_BY_CALLER;
}

uint32_t path_add(struct path *path, uint64_t address)
{
	const struct path before = *path;
	struct step step;
	if (!step_init(&step, &before, address))
		return UINT32_MAX;
	const ZydisDecodedInstruction *instruction = &step.decoded.instruction;
	const ZydisAccessedFlags *flags = instruction->cpu_flags;
	if (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined))
		path->knows_flags = false;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
		return add_call(&step, path);
	const struct term result = result_of(&step, path);
	uint32_t changed = 0;
	for (size_t i = 0; i < instruction->operand_count; i++)
		changed |= write_operand(&step, i, i ? unknown(&step, NO_REGISTER) : result, path);
	if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH || instruction->mnemonic == ZYDIS_MNEMONIC_POP) {
		path->registers[X86_RSP] = before.registers[X86_RSP];
		path->registers[X86_RSP].offset += instruction->mnemonic == ZYDIS_MNEMONIC_PUSH ? -8 : 8;
	}
	return changed;
}

static struct operand stored_value(const struct step *step)
{
	const ZydisDecodedOperand *from = &step->decoded.operands[1];
	struct operand value = operand_of_register(NO_REGISTER, 8);
	if (step->decoded.instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
		return (struct operand){ 0 };
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		value.displacement = from->imm.value.s;
	} else {
		value.base = whole_register_number(from->reg.value);
		value.shift = from->reg.value >= ZYDIS_REGISTER_AH && from->reg.value <= ZYDIS_REGISTER_BH ? 8 : 0;
	}
	return value;
}

struct memory_use path_memory_use(const struct path *path, uint64_t address)
{
	struct step step;
	if (!step_init(&step, path, address) || step.decoded.instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
		return (struct memory_use){ 0 };
	for (size_t i = 0; i < step.decoded.instruction.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &step.decoded.operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
		    operand->mem.base == ZYDIS_REGISTER_RIP)
			continue;
		struct memory_use use = { .size = operand->size / 8,
					  .stores = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
					  .address = address_of(&step, operand),
					  .place = operand_of_register(register_number(operand->mem.base), 8) };
		use.place.index = register_number(operand->mem.index);
		use.place.scale = operand->mem.scale;
		use.place.displacement = operand->mem.disp.value;
		if (use.stores)
			use.value = stored_value(&step);
		return use;
	}
	return (struct memory_use){ 0 };
}

bool path_find_frame(const struct path *path, struct operand *out)
{
	static const uint8_t holders[] = { X86_RSP, X86_RBP };
	for (size_t i = 0; i < ARRAY_LEN(holders); i++) {
		if (path->registers[holders[i]].root != ROOT_ENTRY + X86_RSP)
			continue;
		*out = operand_of_register(holders[i], 8);
		out->displacement = (int64_t)-path->registers[holders[i]].offset;
		return true;
	}
	return false;
}

static struct term jump_operand(const struct path *path, uint64_t address)
{
	struct step step;
	return step_init(&step, path, address) ? value_of(&step, &step.decoded.operands[0])
					       : unknown(&step, NO_REGISTER);
}

struct instruction path_resolve_call(const struct path *path, const struct instruction *call)
{
	struct instruction resolved = *call;
	if (call->target || call->reference)
		return resolved;
	const struct term callee = jump_operand(path, call->address);
	if (!callee.root)
		resolved.target = callee.offset;
	else if ((callee.root & (ROOT_IS_SLOT | ROOT_IS_SUM)) == ROOT_IS_SLOT && !callee.offset)
		resolved.reference = callee.root & ~ROOT_IS_SLOT;
	return resolved;
}

bool path_jump_target(const struct path *path, uint64_t address, uint64_t *out)
{
	const struct term target = jump_operand(path, address);
	*out = target.offset;
	return !target.root;
}

bool path_jump_table(const struct path *path, uint64_t address, struct switch_table *out)
{
	const struct term target = jump_operand(path, address);
	*out = (struct switch_table){ .address = target.offset, .is_relative = target.root == ROOT_RELATIVE_TABLE };
	return out->is_relative || target.root == ROOT_ABSOLUTE_TABLE;
}
