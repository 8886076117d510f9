/*
 * The checker turns syntax into the checked tree. It is spread over check*.c, convert.c, fold.c and expand.c, and the
 * `check` callbacks of built-ins may use it too.
 *
 * A function that returns an expression returns NULL after an error, and passes a NULL operand through.
 */
#pragma once

#include "d/lang/context.h"

/* A parameter of the inline or the translator whose body is being checked. */
struct binding {
	const char *name;
	struct expr *let;
	const struct binding *next;
};

struct checker {
	struct lang *lang;
	struct clause *clause; /* NULL in a declaration. */
	const struct binding *bindings;
	unsigned depth;
	unsigned expansions;		   /* How many inlines and translators are being expanded. */
	const struct builtin *destructive; /* The latest one that the statement called. */
};

/* check.c */
/* May yield a translation that is still to be built, or a function. */
struct expr *check_raw(struct checker *checker, const struct syntax *syntax);
struct expr *check_value(struct checker *checker, const struct syntax *syntax);
/* Turns what check_raw() yields into what check_value() does. */
struct expr *as_value(struct checker *checker, struct expr *expr);
bool check_values(struct checker *checker, struct syntax *const *syntaxes, size_t count, struct expr_list *out);
/* Refuses what passes for a void value, but is none: an action, an aggregation or a translated pointer. */
bool require_computable(struct checker *checker, const struct expr *expr);
/* size_t, in the data model of the source. */
const struct type *size_type(struct checker *checker, struct span span);

/* node.c */
/* Copies the node to the arena. Returns NULL if a part of it is NULL. */
struct expr *new_expr(struct checker *checker, struct expr expr);
struct expr *new_integer(struct checker *checker, struct span span, const struct type *type, uint64_t value);
struct expr *new_operation(struct checker *checker, enum expr_kind kind, const struct type *type, struct expr *operand);
const char *type_text(struct checker *checker, const struct expr *expr);
const char *operator_text(enum operator_kind op);
bool is_integer_constant(const struct expr *expr);
bool is_positive_constant(const struct expr *expr);
bool is_null_constant(const struct expr *expr);
bool is_action_call(const struct expr *expr);
/* The aggregation, if the expression is just `@name`. */
const struct aggregation *as_aggregation(struct checker *checker, const struct expr *expr);

/* convert.c */
bool is_char_array(const struct type *type);
/* A string, a pointer to char or an array of char. */
bool is_stringlike(const struct type *type);
/* A pointer, an array or a string. */
bool is_addresslike(const struct type *type);
bool is_assignable(const struct type *type, const struct expr *value);
/* Any conversion that an assignment or a cast allows. */
struct expr *convert(struct checker *checker, struct expr *expr, const struct type *type);
struct expr *address_of(struct checker *checker, struct expr *object);
/* An array or a string becomes a pointer to its first element. Anything else stays. */
struct expr *decay(struct checker *checker, struct expr *expr);
/* The type in which C computes with the integer, or with the two. */
const struct type *promoted_type(struct checker *checker, const struct expr *expr);
const struct type *arithmetic_type(struct checker *checker, const struct expr *left, const struct expr *right);
/* The type in which two values can be compared or chosen between, or NULL. */
const struct type *common_type(struct checker *checker, const struct expr *left, const struct expr *right);
/* The type of the variable or the key that a value of this type makes. */
const struct type *stored_type(struct lang *lang, const struct type *type);
/* The pointer through which the object is reached, or NULL if it is not in memory. */
const struct expr *base_pointer(const struct expr *object);

/* fold.c */
/* From the 64 bits behind an int to that int, and back. Anything else stays. */
struct expr *cut(struct checker *checker, struct expr *expr);
struct expr *uncut(struct checker *checker, struct expr *expr);
/* Each makes a constant if it can. The operands have been converted. */
struct expr *fold_unary(struct checker *checker, struct span span, enum operator_kind op, struct expr *operand);
struct expr *fold_binary(struct checker *checker, struct span span, enum operator_kind op, struct expr *left,
			 struct expr *right);
struct expr *fold_conditional(struct checker *checker, struct span span, struct expr *condition, struct expr *then,
			      struct expr *otherwise);

/* check_operator.c */
struct expr *check_unary(struct checker *checker, const struct syntax *syntax);
struct expr *check_binary(struct checker *checker, const struct syntax *syntax);
struct expr *check_conditional(struct checker *checker, const struct syntax *syntax);
struct expr *check_comma(struct checker *checker, const struct syntax *syntax);
/* The type in which `op` works on the two integers. Reports operands that do not suit it. */
const struct type *check_integer_operands(struct checker *checker, const struct syntax *syntax, const struct expr *left,
					  const struct expr *right);
/* The number of bytes that `count` elements take, as a value of the pointer's type. */
struct expr *scale(struct checker *checker, struct expr *count, const struct type *pointer);
bool has_stride(const struct type *pointer);
void *not_scalar(struct checker *checker, const char *op, const struct expr *operand);
void *incompatible(struct checker *checker, struct span span, const struct expr *left, const char *op,
		   const struct expr *right);

/* check_name.c */
/* A name, with or without keys. */
struct expr *check_name(struct checker *checker, const struct syntax *syntax);
/* Whether the syntax names a variable, with or without keys, that does not exist yet. */
bool is_new_variable(struct checker *checker, const struct syntax *syntax);
/* The same for a store, which may also take over an unreserved built-in's name, or that of a library's array. */
bool assigns_new_variable(struct checker *checker, const struct syntax *syntax);
/* Makes that variable, and returns the reference to it. */
struct expr *define_variable(struct checker *checker, const struct syntax *syntax, const struct type *type);
/* Whether the subscript gives the keys of a name, rather than an index. */
bool has_keys(struct checker *checker, const struct syntax *subscript);
bool check_key_types(struct checker *checker, const struct expr_list *keys, struct type_list *out);
bool match_keys(struct checker *checker, struct span span, const char *name, const struct type_list *types,
		const struct expr_list *keys);
void *undefined(struct checker *checker, struct span span, const char *name);
void *unassigned(struct checker *checker, const struct syntax *syntax);

/* check_access.c */
struct expr *check_member(struct checker *checker, const struct syntax *syntax);
struct expr *check_index(struct checker *checker, const struct syntax *syntax);
struct expr *check_deref(struct checker *checker, const struct syntax *syntax);
struct expr *check_address(struct checker *checker, const struct syntax *syntax);
struct expr *check_offsetof(struct checker *checker, const struct syntax *syntax);
void *no_member(struct checker *checker, struct span span, const char *tag, const struct type *type, const char *name);

/* check_assign.c */
/* Both are asked, since folding can leave a bare variable where the text has none. */
bool is_lvalue(const struct syntax *syntax, const struct expr *expr);
struct expr *check_assign(struct checker *checker, const struct syntax *syntax);
struct expr *check_modify(struct checker *checker, const struct syntax *syntax);
struct expr *check_increment(struct checker *checker, const struct syntax *syntax);

/* check_call.c */
struct symbol *find_function(struct checker *checker, const struct syntax *call);
/* Checks the arguments against the signature, and converts them. The descriptor's `check` is not called. */
bool check_arguments(struct checker *checker, struct symbol *symbol, struct syntax *const *arguments, size_t count,
		     struct call *call);
struct expr *check_builtin(struct checker *checker, struct symbol *symbol, struct span span,
			   struct syntax *const *arguments, size_t count);
struct expr *check_call(struct checker *checker, const struct syntax *syntax);
/* A call of the subroutine `name` with one checked argument. */
struct expr *call_subroutine(struct checker *checker, const char *name, struct expr *argument);

/* expand.c */
struct expr *expand_inline(struct checker *checker, struct inline_definition *definition, struct span span,
			   const struct expr_list *arguments);
struct expr *use_binding(struct checker *checker, const struct binding *binding, struct span span);
bool check_inline_definition(struct lang *lang, struct inline_definition *definition);
bool check_translator_definition(struct lang *lang, const struct translator *translator);
/* `type` is the output type, or a pointer to it. */
struct expr *translate(struct checker *checker, struct span span, const struct type *type, struct expr *input);
/* The type that the expression stands for if it is a translation, or else NULL. */
const struct type *translated_type(const struct expr *expr);
struct expr *translation_member(struct checker *checker, struct expr *translation, struct span span, const char *name);
struct expr *translation_deref(struct checker *checker, struct expr *translation, struct span span);
struct expr *translation_build(struct checker *checker, struct expr *translation);

/* check_args.c: args[n]. */
struct expr *check_probe_argument(struct checker *checker, struct span span, const struct expr_list *keys);

/* check_aggregation.c */
bool is_aggregation_syntax(const struct syntax *syntax);
/* `@name`, as a value. */
struct expr *check_aggregation_name(struct checker *checker, const struct syntax *syntax);
bool check_aggregation_update(struct checker *checker, const struct syntax *assignment, struct aggregation_update *out);
/* They are printed together, so their integer keys must come to have the same widths. */
void join_aggregations(struct lang *lang, const struct aggregation *first, const struct aggregation *second);
/* Converts keys, once the widest type of each is known. */
bool finish_aggregations(struct lang *lang);

/* check_clause.c */
bool check_clause(struct lang *lang, const struct clause_syntax *syntax);
