/* Actions. Most only record their arguments, for the consumer to act on. */
#include "d/compile/lower.h"

#include <signal.h>

void measure_action(const struct action *action, uint64_t *size, uint64_t *nominal_size)
{
	if (!(action->builtin->flags & BUILTIN_RECORDS))
		return;
	*size += 8 + align_up(action->size, 8);
	*nominal_size += action->size;
	VEC_FOR (argument, &action->arguments) {
		const struct type *type = (*argument)->type;
		*size += packed_size(type);
		*nominal_size = align_up(*nominal_size, type_alignment(type)) + type_size(type);
	}
}

static struct ir_value first_argument(struct lowerer *lowerer, const struct action *action)
{
	return lower_value(lowerer, action->arguments.items[0]);
}

static void call_faulting(struct lowerer *lowerer, const char *function, struct ir_value argument)
{
	ir_call(lowerer->ir, function, IR_ARGUMENTS(firing_offset(lowerer), argument));
	check_fault(lowerer);
}

static void lower_speculate(struct lowerer *lowerer, const struct action *action)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value id = first_argument(lowerer, action);
	lowerer->speculates = true;
	/* As in DTrace, a clause whose record could never fit ends here. */
	if (lowerer->clause->nominal_size > lowerer->options->specsize.value) {
		ir_call(ir, "count_drop", IR_ARGUMENTS(ir_constant(DROP_SPECULATIVE)));
		ir_jump(ir, lowerer->end);
	}
	struct ir_value is_open = ir_call(ir, "speculation_select", IR_ARGUMENTS(firing_offset(lowerer), id));
	ir_branch(ir, IR_EQ, is_open, ir_constant(0), lowerer->end);
}

static void record_memory(struct lowerer *lowerer, const struct action *action)
{
	const struct expr *pointer = action->arguments.items[0];
	enum space space = pointer->type->is_userland ? SPACE_USER : SPACE_KERNEL;
	pack_bytes(lowerer, &lowerer->record, (struct reference){ space, lower_value(lowerer, pointer) }, action->size);
	if (action->arguments.count > 1)
		pack_expression(lowerer, &lowerer->record, action->arguments.items[1]);
}

/* The room that is measured for the address holds the list's header. */
static void record_argument_list(struct lowerer *lowerer, const struct action *action)
{
	struct ir_value list = first_argument(lowerer, action);
	struct ir_arguments arguments =
		IR_ARGUMENTS(offset_of(lowerer, lowerer->record.next), list, ir_constant((int64_t)action->size));
	lowerer->record.next =
		(struct reference){ .space = SPACE_MEMORY, .base = ir_call(lowerer->ir, "arguments_pack", arguments) };
}

static void record_action(struct lowerer *lowerer, const struct statement *statement)
{
	const struct action *action = &statement->action;
	struct script *script = &lowerer->script->script;
	enum action_kind kind = action->builtin->action;
	pack_word(lowerer, &lowerer->record, ir_constant((int64_t)script->actions.count));
	ARENA_PUSH(&lowerer->script->arena, &script->actions, statement);
	lowerer->clause->uses_aggregations |= action->aggregations.count > 0;
	lowerer->wakes_consumer |= action->aggregations.count > 0 || kind == ACTION_SYSTEM;

	if (kind == ACTION_TRACEMEM) {
		record_memory(lowerer, action);
	} else if (kind == ACTION_PRINTARGV) {
		record_argument_list(lowerer, action);
	} else if (kind == ACTION_EXIT) {
		struct ir_value status = first_argument(lowerer, action);
		pack_word(lowerer, &lowerer->record, status);
		ir_call(lowerer->ir, "exit_tracing", IR_ARGUMENTS(status));
		lowerer->exits = true;
	} else {
		VEC_FOR (argument, &action->arguments)
			pack_expression(lowerer, &lowerer->record, *argument);
	}
}

void lower_action(struct lowerer *lowerer, const struct statement *statement)
{
	const struct action *action = &statement->action;
	switch (action->builtin->action) {
	case ACTION_SPECULATE:
		lower_speculate(lowerer, action);
		break;
	case ACTION_COMMIT:
		call_faulting(lowerer, "speculation_commit", first_argument(lowerer, action));
		break;
	case ACTION_DISCARD:
		call_faulting(lowerer, "speculation_discard", first_argument(lowerer, action));
		break;
	case ACTION_RAISE:
		call_faulting(lowerer, "d_raise", first_argument(lowerer, action));
		break;
	case ACTION_STOP:
		call_faulting(lowerer, "d_raise", ir_constant(SIGSTOP));
		break;
	default:
		record_action(lowerer, statement);
	}
}
