#include "binary/object/dwarf_location.h"

#include <dwarf.h>
#include <elf.h>

#include "binary/object/instruction.h"

uint8_t register_of_dwarf(uint16_t machine, unsigned number)
{
	static const uint8_t x86[] = { X86_RAX, X86_RDX, X86_RCX, X86_RBX, X86_RSI, X86_RDI, X86_RBP, X86_RSP,
				       X86_R8,	X86_R9,	 X86_R10, X86_R11, X86_R12, X86_R13, X86_R14, X86_R15 };
	if (machine == EM_AARCH64)
		return number;
	return machine == EM_X86_64 && number < ARRAY_LEN(x86) ? x86[number] : NO_REGISTER;
}

static bool is_register(const Dwarf_Op *step)
{
	return step->atom >= DW_OP_reg0 && step->atom <= DW_OP_reg31;
}

static uint8_t frame_base(const struct dwarf_variable *variable)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	size_t count;
	if (dwarf_getlocation(dwarf_attr(variable->function, DW_AT_frame_base, &attribute), &steps, &count) != 0 ||
	    count != 1 || !is_register(steps))
		return NO_REGISTER;
	return register_of_dwarf(variable->machine, steps->atom - DW_OP_reg0);
}

/* What follows a base register: constants to add, and at most one read of memory, which comes last. */
static bool follow_steps(const Dwarf_Op *step, const Dwarf_Op *end, struct operand *out)
{
	for (; step < end && step->atom == DW_OP_plus_uconst; step++)
		out->displacement = (uint64_t)out->displacement + step->number;
	out->is_memory = step == end || step->atom == DW_OP_deref;
	if (step == end)
		return true;
	step += out->is_memory;
	return step + 1 == end && step->atom == DW_OP_stack_value;
}

static bool convert(const struct dwarf_variable *variable, const Dwarf_Op *steps, size_t count, struct operand *out)
{
	if (count && steps[count - 1].atom == DW_OP_piece && steps[count - 1].number == sizeof(uint64_t))
		count--;
	*out = operand_of_register(NO_REGISTER, sizeof(uint64_t));
	if (!count)
		return false;
	if (is_register(steps)) {
		out->base = register_of_dwarf(variable->machine, steps->atom - DW_OP_reg0);
		return count == 1 && out->base != NO_REGISTER;
	}
	if (steps->atom == DW_OP_fbreg)
		out->base = frame_base(variable);
	else if (steps->atom >= DW_OP_breg0 && steps->atom <= DW_OP_breg31)
		out->base = register_of_dwarf(variable->machine, steps->atom - DW_OP_breg0);
	out->displacement = (int64_t)steps->number;
	return out->base != NO_REGISTER && follow_steps(steps + 1, steps + count, out);
}

bool dwarf_variable_at(struct dwarf_variable *variable, uint64_t address, struct operand *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	size_t count;
	return dwarf_attr(&variable->entry, DW_AT_location, &attribute) &&
	       dwarf_getlocation_addr(&attribute, address, &steps, &count, 1) == 1 &&
	       convert(variable, steps, count, out);
}

bool dwarf_variable_in_frame(struct dwarf_variable *variable, struct operand *out)
{
	Dwarf_Attribute attribute;
	if (!dwarf_attr(&variable->entry, DW_AT_location, &attribute))
		return false;
	Dwarf_Addr base, start, end;
	Dwarf_Op *steps;
	size_t count;
	for (ptrdiff_t next = 0;
	     (next = dwarf_getlocations(&attribute, next, &base, &start, &end, &steps, &count)) > 0;) {
		if (convert(variable, steps, count, out) && !out->is_memory && !is_register(steps) &&
		    out->base == frame_base(variable))
			return true;
	}
	return false;
}
