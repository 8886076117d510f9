/*
 * Expressions and statements as they were written. Declarations have no such form: as in C, they take effect while
 * they are parsed. Clauses are checked after every source has been read, and the body of an inline or a translator is
 * checked anew at each use.
 */
#pragma once

#include "d/lang/tree.h"

/* Beside each kind are the fields that it uses. */
enum syntax_kind {
	SYNTAX_INTEGER,	    /* integer, type */
	SYNTAX_STRING,	    /* text */
	SYNTAX_NAME,	    /* text: "x", "self->x", "this->x" or "module`x" */
	SYNTAX_AGGREGATION, /* text: "@x" */
	SYNTAX_CALL,	    /* text, and the arguments as operands */
	SYNTAX_SUBSCRIPT,   /* the object, then the keys, as operands */
	SYNTAX_DOT,	    /* one operand, text */
	SYNTAX_ARROW,	    /* one operand, text */
	SYNTAX_UNARY,	    /* op, one operand */
	SYNTAX_PLUS,	    /* one operand */
	SYNTAX_DEREF,	    /* one operand */
	SYNTAX_ADDRESS,	    /* one operand */
	SYNTAX_SIZEOF,	    /* one operand, or none and type */
	SYNTAX_OFFSETOF,    /* type, text */
	SYNTAX_STRINGOF,    /* one operand */
	SYNTAX_CAST,	    /* type, one operand */
	SYNTAX_XLATE,	    /* type, one operand */
	SYNTAX_PREFIX,	    /* ++x or --x: op, one operand */
	SYNTAX_POSTFIX,	    /* x++ or x--: op, one operand */
	SYNTAX_BINARY,	    /* op, two operands */
	SYNTAX_ASSIGN,	    /* two operands */
	SYNTAX_MODIFY,	    /* op, two operands */
	SYNTAX_COMMA,	    /* two operands */
	SYNTAX_CONDITIONAL, /* three operands */
};

struct syntax {
	enum syntax_kind kind;
	enum operator_kind op;
	uint32_t depth;
	uint32_t count;
	struct syntax **operands;
	struct span span;
	const struct type *type;
	union {
		uint64_t integer;
		const char *text;
	};
};

struct statement_syntax_list VEC_OF(struct statement_syntax);

struct statement_syntax {
	struct syntax *expression; /* The condition, in an `if`. */
	bool is_if;
	struct statement_syntax_list then, otherwise;
};

struct clause_syntax {
	struct clause *clause; /* So far it has only its descriptions. */
	struct syntax *predicate;
	struct statement_syntax_list statements;
};

struct parameter {
	const char *name; /* NULL if it has none. */
	const struct type *type;
	const char *spelling; /* The type as it was written. */
	struct span span;
};

struct parameter_list VEC_OF(struct parameter);

struct inline_definition {
	const char *name;
	const struct type *type;
	struct parameter_list parameters;
	struct syntax *body;
	const struct expr *constant; /* What the body came to, if that is a constant. */
	bool is_expanding;
};

struct translator_member {
	const char *name;
	struct span span;
	struct syntax *value;
};

struct translator {
	const struct type *output;
	struct parameter input;
	bool is_from_library;
	VEC(struct translator_member) members;
};
