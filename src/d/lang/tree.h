/*
 * A checked program: what the front end hands to the back end and to the consumer.
 *
 * Nothing is left implicit. Every expression has a type, every conversion is a node, constants are folded, and
 * sizeof, offsetof, enumerators, macros, inlines and translators are gone. No node is shared. A tree is at most a few
 * times NESTING_MAX deep, so it can be walked by recursion.
 */
#pragma once

#include "d/lang/format.h"
#include "d/lang/source.h"
#include "d/lang/type.h"

#define NESTING_MAX 1000

enum variable_scope { SCOPE_GLOBAL, SCOPE_THREAD, SCOPE_CLAUSE };

struct variable {
	const char *name; /* Without self-> or this->. */
	enum variable_scope scope;
	uint32_t id; /* Its index in the program's `variables`. */
	const struct type *type;
	struct type_list keys; /* Empty unless it is an associative array. */
	struct span span;
};

enum aggregation_kind {
	AGGREGATE_COUNT,
	AGGREGATE_SUM,
	AGGREGATE_AVG,
	AGGREGATE_MIN,
	AGGREGATE_MAX,
	AGGREGATE_STDDEV,
	AGGREGATE_PERCENTILE,
	AGGREGATE_QUANTIZE,
	AGGREGATE_LQUANTIZE,
	AGGREGATE_LLQUANTIZE,
};

/* Buckets: one below `base`, `levels` of width `step`, and one for the rest. */
struct linear_scale {
	int32_t base;
	uint16_t step;
	uint16_t levels;
};

/* Each magnitude from factor^low to factor^high is cut into `steps`. */
struct log_linear_scale {
	uint16_t factor;
	uint16_t low;
	uint16_t high;
	uint16_t steps;
};

/* A percentile's P is kept in millionths of a percent. */
enum { PERCENTILE_DECIMALS = 6, PERCENTILE_WHOLE = 100 * 1000 * 1000 };

struct percentile {
	bool is_set;
	uint32_t parts; /* Of PERCENTILE_WHOLE. */
};

struct aggregation {
	const char *name; /* Without the @, so "" for the anonymous one. */
	uint32_t id;	  /* Its index in the program's `aggregations`: the order of first mention. */
	enum aggregation_kind kind;
	const struct builtin *function;
	union {
		struct linear_scale linear;
		struct log_linear_scale log_linear;
		struct percentile percentile;
	};
	struct type_list keys;
	struct span span;
};

enum operator_kind {
	/* Unary. The operand of NEGATE and COMPLEMENT has the result's type; that of NOT is any scalar. */
	OP_NEGATE,
	OP_COMPLEMENT,
	OP_NOT,
	/*
	 * Both operands have the result's type, whose sign picks the kind of division. In pointer arithmetic the
	 * integer is already scaled, and cast to the pointer's type.
	 */
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_REMAINDER,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	/* The operands have one type, whose sign picks the comparison. The result is an int. */
	OP_EQUAL,
	OP_NOT_EQUAL,
	OP_LESS,
	OP_LESS_EQUAL,
	OP_GREATER,
	OP_GREATER_EQUAL,
	/* The operands are any scalars. The result is an int. AND and OR may skip the right one. */
	OP_LOGICAL_AND,
	OP_LOGICAL_OR,
	OP_LOGICAL_XOR,
};

/* Beside each kind is the field of `struct expr` that it uses. */
enum expr_kind {
	EXPR_INTEGER,	     /* integer: an integer or pointer constant, as type_wrap() leaves it. */
	EXPR_STRING,	     /* string: may be longer than strsize. */
	EXPR_ZERO,	     /* All zero bytes, of a type that is not a scalar: `self->name = 0`. */
	EXPR_VARIABLE,	     /* variable */
	EXPR_BUILTIN,	     /* call: a built-in variable, with any keys as arguments, or a subroutine. */
	EXPR_PROBE_ARGUMENT, /* argument: the raw argument of that index, whose native type is the node's. */
	EXPR_UNARY,	     /* unary */
	EXPR_BINARY,	     /* binary */
	EXPR_STRING_COMPARE, /* binary: OP_EQUAL to OP_GREATER_EQUAL, on two strings. */
	EXPR_CONDITIONAL,    /* conditional: any scalar, then two values of the node's type. */
	EXPR_COMMA,	     /* binary, without `op`: the value is the right one. */
	EXPR_ASSIGN,	     /* assign, without `op`: the value has the target's type. */
	EXPR_MODIFY,	     /* assign: target = (its type)((value's type)target op value). Also ++ and --. */
	EXPR_CAST,	     /* operand: from scalar to scalar, or from anything to void. */
	EXPR_TO_STRING,	     /* operand: a pointer or uintptr_t to read from, or an array, which may lack a NUL. */
	EXPR_ADDRESS,	     /* operand: its address. Also how a string or an array becomes a pointer. */
	EXPR_DEREF,	     /* operand: a pointer, which may be `is_userland`. */
	EXPR_MEMBER,	     /* member */
	EXPR_INDEX,	     /* index: of an array or a string. Indexing a pointer is EXPR_DEREF of a sum. */
	EXPR_STRUCT,	     /* fields: a struct or union built from them, and otherwise zero. */
	EXPR_LET,	     /* let: evaluates `value` once, then yields `body`. */
	EXPR_BOUND,	     /* bound: the value of that enclosing EXPR_LET. */
};

struct expr_list VEC_OF(struct expr *);

struct field {
	const struct member *member;
	struct expr *value; /* Of the member's type, or a string if that is an array of char. */
};

/*
 * The target of an assignment is a variable, or members and indexes of one, or of an EXPR_DEREF. In the last case only
 * run time can tell whether the memory is D's own: anything else must fault.
 */
struct expr {
	enum expr_kind kind;
	uint32_t depth; /* Of the tree below. */
	const struct type *type;
	struct span span;
	union {
		uint64_t integer;
		const char *string;
		uint32_t argument;
		struct expr *operand;
		const struct expr *bound;
		VEC(struct field) fields;
		struct {
			const struct variable *variable;
			struct expr_list keys; /* Of the variable's key types. */
		} variable;
		struct {
			const struct builtin *builtin;
			struct expr_list arguments; /* Of the signature's types. Optional ones may be absent. */
		} call;
		struct {
			enum operator_kind op;
			struct expr *operand;
		} unary;
		struct {
			enum operator_kind op;
			struct expr *left, *right;
		} binary;
		struct {
			struct expr *condition, *then, *otherwise;
		} conditional;
		struct {
			enum operator_kind op;
			bool yields_old; /* x++ and x-- */
			struct expr *target, *value;
		} assign;
		struct {
			struct expr *object; /* A struct or union, never a pointer. */
			const struct member *member;
		} member;
		struct {
			struct expr *object;
			struct expr *index; /* An int64_t. */
		} index;
		struct {
			struct expr *value, *body;
			uint32_t id; /* Below the clause's `let_count`. */
		} let;
	};
};

/*
 * A call of an action. `arguments` are the values to compute when the probe fires; the rest is known already.
 *
 *	trace, print		the value. `stack();` and its kin, as statements, are trace() of that value.
 *	printf, system, freopen	`format`; the values, with dynamic widths and precisions as ints. A value for %s or %S
 *is a string. printa			`format`, or NULL; `aggregations`, one or more. clear, denormalize
 *`aggregations`, one. trunc, normalize	`aggregations`, one; an int64_t, which is 0 for a trunc() without it. tracemem
 *`size`; a pointer, and perhaps a size_t that says how much to show.
 *	setopt			the name, and perhaps the value: strings.
 *	others			as in their signatures.
 */
struct action {
	const struct builtin *builtin;
	struct expr_list arguments;
	const struct print_format *format;
	VEC(const struct aggregation *) aggregations;
	uint64_t size;
};

struct aggregation_update {
	const struct aggregation *aggregation;
	struct expr_list keys;	/* Of the aggregation's key types. */
	struct expr *value;	/* An int64_t. NULL for count(). */
	struct expr *increment; /* An int64_t: the weight in a histogram. NULL means 1. */
};

enum statement_kind { STATEMENT_EXPRESSION, STATEMENT_ACTION, STATEMENT_AGGREGATE, STATEMENT_IF };

struct statement_list VEC_OF(struct statement *);

struct statement {
	enum statement_kind kind;
	struct span span;
	union {
		struct expr *expression; /* Its value is dropped. */
		struct action action;
		struct aggregation_update update;
		struct {
			struct expr *condition; /* A scalar. */
			struct statement_list then, otherwise;
		} branch;
	};
};

/* Macros are expanded. An empty field matches anything. */
struct probe_description {
	const char *provider, *module, *function, *name;
	uint32_t id;	  /* Not 0 if the probe was named by its number; the fields are then empty. */
	const char *text; /* As written. */
	struct span span;
};

struct probe_description_list VEC_OF(struct probe_description);

struct clause {
	uint32_t id; /* Its index in the program's `clauses`. */
	struct span span;
	struct probe_description_list descriptions;
	struct expr *predicate; /* A scalar, or NULL. */
	struct statement_list statements;
	bool takes_default_action; /* It has no statements, so it records only that it fired. */
	uint32_t let_count;
};

/* `probe name(native types) : (translated types);` */
struct probe_definition {
	const char *name; /* As written: a `__` is still `__`. */
	struct span span;
	struct type_list native;
	struct string_list native_spellings; /* Each type in C, with its qualifiers: "const char *". */
	struct type_list translated;	     /* The native ones, if there is no second list. */
	VEC(uint32_t) mapping;		     /* For each translated argument, the index of its native one. */
};

struct provider_definition {
	const char *name;
	struct span span;
	VEC(struct probe_definition) probes;
};

struct program {
	VEC(struct clause *) clauses; /* Of every source, in order. `span.source` tells which. */
	VEC(struct variable *) variables;
	VEC(struct aggregation *) aggregations;
	VEC(struct provider_definition *) providers;
	const struct type *string; /* Its size is strsize. */
};
