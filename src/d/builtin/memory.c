/* Subroutines that allocate and copy. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

/* Frames get only the scratch space that the script can ask for. The size is the last argument. */
static struct operand lower_allocation(struct lowerer *lowerer, const struct expr *call)
{
	const struct expr *size = *VEC_LAST(&call->call.arguments);
	uint64_t limit = align_up(lowerer->options->scratchsize.value, 8);
	uint64_t needed = size->kind == EXPR_INTEGER ? align_up(MIN(size->integer, limit) + 1, 8) : limit;
	lowerer->script->scratch_size = MIN(lowerer->script->scratch_size + needed * lowerer->most_runs, limit);
	return lower_runtime_call(lowerer, call);
}

/* The destination may be any variable, and the globals together bound the largest that is not in a frame. */
static struct operand lower_copy(struct lowerer *lowerer, const struct expr *call)
{
	note_size(lowerer, lowerer->script->globals_end);
	return lower_runtime_call(lowerer, call);
}

/* BPF can measure a string only by copying it. */
static struct operand lower_ustrlen(struct lowerer *lowerer, const struct expr *call)
{
	uint64_t top = lowerer->temporaries_top;
	struct ir_value address = lower_value(lowerer, call->call.arguments.items[0]);
	struct ir_value room = offset_of(lowerer, new_temporary(lowerer, lowerer->strsize));
	struct ir_value length = ir_call(lowerer->ir, "d_ustrlen", IR_ARGUMENTS(firing_offset(lowerer), room, address));
	release_temporaries(lowerer, top);
	return operand_of(length);
}

#define DESTRUCTIVE(name, signature, function)                                                                         \
	{                                                                                                              \
		name, BUILTIN_SUBROUTINE, signature, .flags = BUILTIN_DESTRUCTIVE,                                     \
						     .lowering = LOWERING(function, LOWER_FAULTS)                      \
	}

const struct builtin builtin_memory[] = {
	SUBROUTINE("alloca", "void *(size_t)", "d_alloca", LOWER_FAULTS, .lower = lower_allocation),
	USER_READER("copyin", "void *(uintptr_t, size_t)", "d_copyin", LOWER_FAULTS, .lower = lower_allocation),
	USER_READER("copyinstr", "string(uintptr_t, [size_t])", "read_user_string", LOWER_FAULTS, .parameter_count = 2,
		    .fallback = -1),
	{ "ustrlen", BUILTIN_SUBROUTINE, "ssize_t(uintptr_t)", .flags = BUILTIN_UNRESERVED | BUILTIN_READS_USER,
	  .lowering = LOWERING(.lower = lower_ustrlen) },
	USER_READER("copyinto", "void(uintptr_t, size_t, void *)", "d_copyinto", LOWER_FAULTS, .lower = lower_copy),
	SUBROUTINE("bcopy", "void(void *, void *, size_t)", "d_bcopy", LOWER_FAULTS, .lower = lower_copy),
	DESTRUCTIVE("copyout", "void(void *, uintptr_t, size_t)", "d_copyout"),
	DESTRUCTIVE("copyoutstr", "void(string, uintptr_t, size_t)", "d_copyoutstr"),
	{ 0 },
};
