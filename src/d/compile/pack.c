/* Packing values for records and keys. A string takes only its length, so what follows one has a computed place. */
#include "d/compile/lower.h"

#include <string.h>

/* string_pack() writes whole words, up to this far beyond the string. */
enum { OVERRUN = 16 };

uint64_t packed_size(const struct type *type)
{
	return fits_register(type) ? 8 : align_up(type_size(type), 8);
}

uint64_t packed_size_of_all(const struct type_list *types)
{
	uint64_t size = 0;
	VEC_FOR (type, types)
		size += packed_size(*type);
	return size;
}

struct packer packer_new(struct lowerer *lowerer, uint64_t header, uint64_t size)
{
	struct reference start = new_temporary(lowerer, size + OVERRUN);
	note_size(lowerer, size);
	return (struct packer){ start, displaced(start, (int64_t)header) };
}

void pack_word(struct lowerer *lowerer, struct packer *packer, struct ir_value value)
{
	store_bytes(lowerer, packer->next, 8, value);
	packer->next.displacement += 8;
}

void pack_bytes(struct lowerer *lowerer, struct packer *packer, struct reference from, uint64_t size)
{
	uint64_t padded = align_up(size, 8);
	if (padded != size)
		store_bytes(lowerer, displaced(packer->next, (int64_t)padded - 8), 8, ir_constant(0));
	copy_bytes(lowerer, packer->next, from, size);
	packer->next.displacement += (int64_t)padded;
}

void pack_expression(struct lowerer *lowerer, struct packer *packer, const struct expr *expr)
{
	if (expr->kind == EXPR_BUILTIN && expr->call.builtin->lowering->flags & LOWER_PACKS) {
		struct ir_value task = ir_load(lowerer->ir, IR_FRAME, FIRING(task), 8);
		struct ir_value end = ir_call(lowerer->ir, expr->call.builtin->lowering->function,
					      IR_ARGUMENTS(task, offset_of(lowerer, packer->next)));
		packer->next = (struct reference){ SPACE_MEMORY, end };
		return;
	}
	uint64_t top = lowerer->temporaries_top;
	struct operand operand = lower_expression(lowerer, expr);
	if (fits_register(expr->type)) {
		pack_word(lowerer, packer, operand.value);
	} else if (expr->kind == EXPR_STRING) {
		pack_bytes(lowerer, packer, operand.location,
			   align_up(strnlen(expr->string, lowerer->strsize - 1) + 1, 8));
	} else if (expr->type->kind == TYPE_STRING) {
		struct ir_arguments arguments =
			IR_ARGUMENTS(offset_of(lowerer, packer->next), offset_of(lowerer, operand.location));
		packer->next = (struct reference){ SPACE_MEMORY, ir_call(lowerer->ir, "string_pack", arguments) };
	} else {
		pack_bytes(lowerer, packer, operand.location, type_size(expr->type));
	}
	release_temporaries(lowerer, top);
}

struct ir_value packer_size(struct lowerer *lowerer, const struct packer *packer)
{
	if (packer->next.space == SPACE_FRAME)
		return ir_constant(packer->next.displacement - packer->start.displacement);
	struct ir_value end = offset_of(lowerer, packer->next);
	return ir_binary(lowerer->ir, IR_SUB, end, offset_of(lowerer, packer->start));
}
