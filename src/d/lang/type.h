/*
 * D's types: C's, with `string` and the opaque values of stack(), func() and their kin.
 *
 * Nothing has to be unwrapped. A typedef is a copy of its type under another name, an enum is an integer that knows
 * its enumerators, and const and volatile are dropped. Types live as long as the `struct lang` that made them.
 */
#pragma once

#include "base/buf.h"
#include "base/vec.h"

enum type_kind {
	TYPE_VOID,
	TYPE_INTEGER,
	TYPE_FLOAT, /* Can be copied and printed, but not computed with. */
	TYPE_POINTER,
	TYPE_ARRAY,
	TYPE_STRUCT,
	TYPE_UNION,
	TYPE_FUNCTION,
	TYPE_STRING,  /* `strsize` bytes. */
	TYPE_STACK,   /* stack(): 8 bytes. */
	TYPE_USTACK,  /* ustack(), jstack(): 8 bytes. */
	TYPE_SYMBOL,  /* func(), sym(): 8 bytes. */
	TYPE_MODULE,  /* mod(): 8 bytes. */
	TYPE_USYMBOL, /* ufunc(), usym(): 16 bytes. */
	TYPE_UMODULE, /* umod(): 16 bytes. */
	TYPE_UADDR,   /* uaddr(): 16 bytes. */
};

/* C's order of integer types, which decides the type of arithmetic. */
enum integer_rank { RANK_BOOL, RANK_CHAR, RANK_SHORT, RANK_INT, RANK_LONG, RANK_LONG_LONG, RANK_INT128 };

struct member {
	const char *name; /* "" for an anonymous struct or union, and for padding. */
	const struct type *type;
	uint64_t bit_offset; /* From the start of the enclosing type. A multiple of 8 unless this is a bit-field. */
	uint32_t bit_width;  /* 0 unless this is a bit-field. */
};

struct enumerator {
	const char *name;
	int64_t value;
};

struct member_list VEC_OF(struct member);
struct enumerator_list VEC_OF(struct enumerator);
struct type_list VEC_OF(const struct type *);

struct type {
	enum type_kind kind;
	const char *name;	     /* "int", "pid_t", "struct stat"; NULL for what is spelt from `target`. */
	const struct type *original; /* What a typedef finally stands for; the type itself otherwise. */
	const struct type *aliased;  /* What a typedef directly stands for; NULL otherwise. */
	const struct type *target;   /* Pointed to, held by an array, or returned by a function. */
	struct tagged *tagged;	     /* Of a struct, union or enum. Read it through the functions below. */
	uint64_t count;		     /* An array's elements. */
	uint32_t size;		     /* Read it through type_size(). */
	enum integer_rank rank;
	bool is_signed;
	bool is_userland; /* A pointer whose target is in the traced process. */
};

/* 0 for void, functions and incomplete types. */
uint64_t type_size(const struct type *type);
uint32_t type_alignment(const struct type *type);
bool type_is_complete(const struct type *type);

/* Of a struct or union. A kernel type's are imported by the first call. */
const struct member_list *type_members(const struct type *type);
/* Of an enum; NULL for any other type. */
const struct enumerator_list *type_enumerators(const struct type *type);

/* Adds the type as C spells it: "char *", "int [4]". */
void type_add_name(struct buf *out, const struct type *type);

static inline bool type_is_integer(const struct type *type)
{
	return type->kind == TYPE_INTEGER;
}

/* Fits a register. */
static inline bool type_is_scalar(const struct type *type)
{
	return type->kind == TYPE_INTEGER || type->kind == TYPE_POINTER;
}

static inline bool type_is_record(const struct type *type)
{
	return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

static inline bool type_is_stack(const struct type *type)
{
	return type->kind == TYPE_STACK || type->kind == TYPE_USTACK;
}

/* The value of stack(), func() or one of their kin. */
static inline bool type_is_opaque(const struct type *type)
{
	return type->kind >= TYPE_STACK;
}

static inline bool type_is_char(const struct type *type)
{
	return type->kind == TYPE_INTEGER && type->rank == RANK_CHAR;
}

/* `value` cut to the width of a scalar type, then extended to 64 bits by its sign. */
uint64_t type_wrap(const struct type *type, uint64_t value);
