#include "d/compile/lower.h"

struct ir_value wrap(struct lowerer *lowerer, const struct type *type, struct ir_value value)
{
	return type_is_scalar(type) ? ir_extend(lowerer->ir, value, MIN(type_size(type), 8), type->is_signed) : value;
}

/* The value itself, or its negative if `sign` is all ones. */
static struct ir_value with_sign(struct ir_function *ir, struct ir_value value, struct ir_value sign)
{
	return ir_binary(ir, IR_SUB, ir_binary(ir, IR_XOR, value, sign), sign);
}

/* BPF before Linux 6.6 divides only unsigned numbers. */
static struct ir_value lower_division(struct lowerer *lowerer, enum ir_operator operation, bool is_signed,
				      struct ir_value left, struct ir_value right)
{
	struct ir_function *ir = lowerer->ir;
	require(lowerer, IR_NE, right, ir_constant(0), FAULT_DIVZERO, ir_constant(0));
	if (!is_signed)
		return ir_binary(ir, operation, left, right);
	struct ir_value left_sign = ir_binary(ir, IR_SAR, left, ir_constant(63));
	struct ir_value right_sign = ir_binary(ir, IR_SAR, right, ir_constant(63));
	struct ir_value dividend = with_sign(ir, left, left_sign);
	struct ir_value magnitude = ir_binary(ir, operation, dividend, with_sign(ir, right, right_sign));
	return with_sign(ir, magnitude,
			 operation == IR_UMOD ? left_sign : ir_binary(ir, IR_XOR, left_sign, right_sign));
}

struct ir_value lower_arithmetic(struct lowerer *lowerer, enum operator_kind op, const struct type *type,
				 struct ir_value left, struct ir_value right)
{
	static const enum ir_operator operators[] = {
		[OP_ADD] = IR_ADD,	  [OP_SUBTRACT] = IR_SUB,    [OP_MULTIPLY] = IR_MUL, [OP_DIVIDE] = IR_UDIV,
		[OP_REMAINDER] = IR_UMOD, [OP_AND] = IR_AND,	     [OP_OR] = IR_OR,	     [OP_XOR] = IR_XOR,
		[OP_SHIFT_LEFT] = IR_SHL, [OP_SHIFT_RIGHT] = IR_SHR,
	};
	enum ir_operator operation = op == OP_SHIFT_RIGHT && type->is_signed ? IR_SAR : operators[op];
	if (op == OP_DIVIDE || op == OP_REMAINDER)
		return wrap(lowerer, type, lower_division(lowerer, operation, type->is_signed, left, right));
	struct ir_value result = ir_binary(lowerer->ir, operation, left, right);
	bool stays_in_range = op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_SHIFT_RIGHT;
	return stays_in_range ? result : wrap(lowerer, type, result);
}

static struct ir_value lower_argument(struct lowerer *lowerer, const struct expr *expr)
{
	return argument_of(lowerer, expr->type, lower_expression(lowerer, expr));
}

static bool is_comparison(enum operator_kind op)
{
	return op >= OP_EQUAL && op <= OP_GREATER_EQUAL;
}

static enum ir_condition condition_of(enum operator_kind op, bool is_signed)
{
	static const enum ir_condition conditions[][2] = {
		[OP_EQUAL] = { IR_EQ, IR_EQ },	   [OP_NOT_EQUAL] = { IR_NE, IR_NE },
		[OP_LESS] = { IR_ULT, IR_SLT },	   [OP_LESS_EQUAL] = { IR_ULE, IR_SLE },
		[OP_GREATER] = { IR_UGT, IR_SGT }, [OP_GREATER_EQUAL] = { IR_UGE, IR_SGE },
	};
	return conditions[op][is_signed];
}

/* Whether the expression's value is a truth that branches compute. */
static bool is_test(const struct expr *expr)
{
	return expr->kind == EXPR_STRING_COMPARE || (expr->kind == EXPR_UNARY && expr->unary.op == OP_NOT) ||
	       (expr->kind == EXPR_BINARY && expr->binary.op >= OP_EQUAL);
}

static struct ir_value truth_of(struct lowerer *lowerer, const struct expr *expr)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value truth = ir_variable(ir);
	ir_label is_false = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	lower_branch(lowerer, expr, false, is_false);
	ir_assign(ir, truth, ir_constant(1));
	ir_jump(ir, done);
	ir_place(ir, is_false);
	ir_assign(ir, truth, ir_constant(0));
	ir_place(ir, done);
	return truth;
}

static void branch_on_logic(struct lowerer *lowerer, const struct expr *expr, bool when, ir_label label)
{
	/* The truth of the left side that settles the result. */
	bool settling = expr->binary.op == OP_LOGICAL_OR;
	ir_label past = ir_new_label(lowerer->ir);
	lower_branch(lowerer, expr->binary.left, settling, settling == when ? label : past);
	lower_branch(lowerer, expr->binary.right, when, label);
	ir_place(lowerer->ir, past);
}

/* If the hook has turned other processes away, the linker leaves nothing of this. */
static void branch_on_pid(struct lowerer *lowerer, int32_t pid, bool when, ir_label label)
{
	struct ir_function *ir = lowerer->ir;
	ir_label past = ir_new_label(ir);
	ir_branch(ir, IR_EQ, ir_linked(ir, IR_NUMBER, "only_pid", 0), ir_constant(pid), when ? label : past);
	struct ir_value actual = ir_call(ir, "task_pid", IR_ARGUMENTS(ir_load(ir, IR_FRAME, FIRING(task), 8)));
	ir_branch(ir, when ? IR_EQ : IR_NE, actual, ir_constant(pid), label);
	ir_place(ir, past);
}

void lower_branch(struct lowerer *lowerer, const struct expr *condition, bool when, ir_label label)
{
	enum ir_condition test = IR_NE;
	struct ir_value left;
	struct ir_value right = ir_constant(0);
	uint64_t top = lowerer->temporaries_top;
	if (!is_test(condition)) {
		left = lower_value(lowerer, condition);
	} else if (condition->kind == EXPR_UNARY) {
		lower_branch(lowerer, condition->unary.operand, !when, label);
		return;
	} else if (condition->kind == EXPR_STRING_COMPARE) {
		struct reference a =
			lower_before(lowerer, condition->binary.left, &condition->binary.right, 1).location;
		struct ir_value b = lower_argument(lowerer, condition->binary.right);
		left = ir_call(lowerer->ir, "string_compare", IR_ARGUMENTS(offset_of(lowerer, a), b));
		test = condition_of(condition->binary.op, true);
	} else if (pid_compared_by(condition)) {
		branch_on_pid(lowerer, pid_compared_by(condition), when, label);
		return;
	} else if (is_comparison(condition->binary.op)) {
		left = lower_value(lowerer, condition->binary.left);
		right = lower_value(lowerer, condition->binary.right);
		test = condition_of(condition->binary.op, condition->binary.left->type->is_signed);
	} else if (condition->binary.op == OP_LOGICAL_XOR) {
		left = truth_of(lowerer, condition->binary.left);
		right = truth_of(lowerer, condition->binary.right);
	} else {
		branch_on_logic(lowerer, condition, when, label);
		return;
	}
	ir_branch(lowerer->ir, when ? test : ir_negate(test), left, right, label);
	release_temporaries(lowerer, top);
}

static struct ir_value lower_operator(struct lowerer *lowerer, const struct expr *expr)
{
	if (is_test(expr))
		return truth_of(lowerer, expr);
	if (expr->kind == EXPR_UNARY) {
		bool negates = expr->unary.op == OP_NEGATE;
		struct ir_value operand = lower_value(lowerer, expr->unary.operand);
		return wrap(lowerer, expr->type,
			    ir_binary(lowerer->ir, IR_SUB, ir_constant(negates ? 0 : -1), operand));
	}
	struct ir_value left = lower_value(lowerer, expr->binary.left);
	return lower_arithmetic(lowerer, expr->binary.op, expr->type, left, lower_value(lowerer, expr->binary.right));
}

static struct operand lower_conditional(struct lowerer *lowerer, const struct expr *expr)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value choice = ir_variable(ir);
	ir_label otherwise = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	lower_branch(lowerer, expr->conditional.condition, false, otherwise);
	ir_assign(ir, choice, lower_argument(lowerer, expr->conditional.then));
	ir_jump(ir, done);
	ir_place(ir, otherwise);
	ir_assign(ir, choice, lower_argument(lowerer, expr->conditional.otherwise));
	ir_place(ir, done);
	return (struct operand){ choice, { SPACE_MEMORY, choice } };
}

static struct ir_value lower_cast(struct lowerer *lowerer, const struct expr *expr)
{
	const struct type *from = expr->operand->type;
	const struct type *to = expr->type;
	if (type_is_integer(to) && to->rank == RANK_BOOL)
		return truth_of(lowerer, expr->operand);
	struct ir_value value = lower_expression(lowerer, expr->operand).value;
	bool holds_every_value = type_size(to) == type_size(from)
					 ? to->is_signed == from->is_signed
					 : type_size(to) > type_size(from) && (to->is_signed || !from->is_signed);
	return holds_every_value ? value : wrap(lowerer, to, value);
}

static struct reference lower_to_string(struct lowerer *lowerer, const struct expr *expr)
{
	const struct expr *source = expr->operand;
	/* NULL is the empty string. */
	if (source->kind == EXPR_INTEGER && !source->integer)
		return (struct reference){ SPACE_MEMORY };

	struct reference string = new_temporary_for(lowerer, expr->type);
	uint64_t limit = lowerer->strsize - 1;
	if (source->type->kind == TYPE_ARRAY) {
		uint64_t size = type_size(source->type);
		copy_string(lowerer, string, lower_location(lowerer, source), size ? MIN(size, limit) : limit);
	} else {
		enum space space = source->type->is_userland ? SPACE_USER : SPACE_KERNEL;
		copy_string(lowerer, string, (struct reference){ space, lower_value(lowerer, source) }, limit);
	}
	return string;
}

static struct operand lower_zero(struct lowerer *lowerer, const struct type *type)
{
	if (fits_register(type) || type->kind == TYPE_STRING)
		return (struct operand){ ir_constant(0), { SPACE_MEMORY } };
	struct reference zeros = new_temporary_for(lowerer, type);
	zero_bytes(lowerer, zeros, type_size(type));
	return operand_at(zeros);
}

static struct operand lower_by_kind(struct lowerer *lowerer, const struct expr *expr)
{
	switch (expr->kind) {
	case EXPR_INTEGER:
		return operand_of(ir_constant((int64_t)expr->integer));
	case EXPR_STRING:
		return operand_at(literal_location(lowerer, expr->string));
	case EXPR_ZERO:
		return lower_zero(lowerer, expr->type);
	case EXPR_VARIABLE:
	case EXPR_DEREF:
	case EXPR_MEMBER:
	case EXPR_INDEX:
		return lower_read(lowerer, expr);
	case EXPR_BUILTIN:
		return lower_call(lowerer, expr);
	case EXPR_PROBE_ARGUMENT:
		return (struct operand){ wrap(lowerer, expr->type, lower_probe_argument(lowerer, expr->argument)),
					 { SPACE_FRAME, .displacement = FIRING(arg) + 8 * (int64_t)expr->argument } };
	case EXPR_UNARY:
	case EXPR_BINARY:
	case EXPR_STRING_COMPARE:
		return operand_of(lower_operator(lowerer, expr));
	case EXPR_CONDITIONAL:
		return lower_conditional(lowerer, expr);
	case EXPR_COMMA:
		lower_expression(lowerer, expr->binary.left);
		return lower_expression(lowerer, expr->binary.right);
	case EXPR_ASSIGN:
	case EXPR_MODIFY:
		return lower_assignment(lowerer, expr);
	case EXPR_CAST:
		return operand_of(lower_cast(lowerer, expr));
	case EXPR_TO_STRING:
		return operand_at(lower_to_string(lowerer, expr));
	case EXPR_ADDRESS:
		return operand_of(lower_address(lowerer, expr->operand));
	case EXPR_STRUCT:
		return operand_at(lower_struct(lowerer, expr));
	case EXPR_LET:
		lowerer->bound[expr->let.id] = lower_expression(lowerer, expr->let.value);
		return lower_expression(lowerer, expr->let.body);
	case EXPR_BOUND:
		return lowerer->bound[expr->bound->let.id];
	}
	return (struct operand){ 0 };
}

struct operand lower_expression(struct lowerer *lowerer, const struct expr *expr)
{
	uint64_t top = lowerer->temporaries_top;
	struct operand operand = lower_by_kind(lowerer, expr);
	if (fits_register(expr->type))
		release_temporaries(lowerer, top);
	return operand;
}

struct ir_value lower_value(struct lowerer *lowerer, const struct expr *expr)
{
	return lower_expression(lowerer, expr).value;
}

/* Whether the expression's bytes are in a place of their own, which no assignment can reach. */
static bool is_unshared(const struct expr *expr)
{
	return expr->kind == EXPR_STRING || expr->kind == EXPR_ZERO || expr->kind == EXPR_BUILTIN ||
	       expr->kind == EXPR_TO_STRING || expr->kind == EXPR_STRUCT ||
	       (expr->kind == EXPR_VARIABLE && is_dynamic(expr->variable.variable));
}

struct operand lower_before(struct lowerer *lowerer, const struct expr *expr, struct expr *const *rest, size_t count)
{
	struct operand operand = lower_expression(lowerer, expr);
	bool is_safe = true;
	for (size_t i = 0; i < count && !fits_register(expr->type) && !is_unshared(expr); i++)
		is_safe &= is_plain(rest[i]);
	return is_safe ? operand : operand_at(copy_to_temporary(lowerer, expr->type, operand.location));
}

struct ir_value argument_of(struct lowerer *lowerer, const struct type *type, struct operand operand)
{
	return fits_register(type) ? operand.value : offset_of(lowerer, operand.location);
}
