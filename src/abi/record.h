/*
 * What D programs send to user space.
 *
 * Values are packed one after another, each padded with zeros to a multiple of 8 bytes:
 *
 *	integer, enum, pointer		8 bytes, extended as its type says
 *	string				its bytes and a NUL
 *	struct, union, array, float	its size
 *	stack				8 bytes: an id of src/stack
 *	kernel symbol or module		8 bytes: the address
 *	user symbol, module or address	16 bytes: a mapping id of src/stack, then the address
 */
#pragma once

#include <stdint.h>

/*
 * One run of one clause. Each action that ran follows: its index in `script.actions` in 8 bytes, then its arguments,
 * leaving out formats and aggregations. tracemem() sends the bytes, then its third argument if it has one. A stack or
 * symbol that stands as a statement sends its value. The default action sends the header alone.
 */
struct record_header {
	uint32_t size; /* With this header. */
	uint16_t kind;
	uint16_t cpu;
	uint32_t epid;
	uint32_t tid; /* As the kernel numbers it. Only for telling threads apart. */
	uint64_t timestamp;
};

enum record_kind {
	RECORD_CLAUSE,
	RECORD_FAULT,  /* A struct record_fault follows. */
	RECORD_COMMIT, /* The records of a speculation follow. */
	RECORD_WAKE,   /* Nothing follows: the consumer has work that should not wait. */
};

/* The numbers are DTrace's, which scripts see in arg4 of the ERROR probe. */
enum fault_kind {
	FAULT_BADADDR = 1,
	FAULT_BADALIGN = 2,
	FAULT_ILLOP = 3,
	FAULT_DIVZERO = 4,
	FAULT_NOSCRATCH = 5,
	FAULT_KPRIV = 6,
};

struct record_fault {
	uint32_t kind;
	uint32_t action; /* From 1. The predicate is 0. */
	uint64_t value;
};

/*
 * Histogram buckets are numbered from 0, lowest values first.
 *
 *	quantize	bucket 63 holds 0; 64 + n holds 2^n up to 2^(n+1) - 1; 62 - n holds their negatives
 *	lquantize	underflow, one for each step, overflow
 *	llquantize	underflow, the steps of each magnitude that the one before does not cover, overflow
 */
enum { QUANTIZE_ZERO_BUCKET = 63, QUANTIZE_BUCKETS = 127 };

/* Part of an aggregation's value for one key. The parts of a key add up, or give a minimum or maximum. */
struct aggregate_value {
	int64_t count;	     /* avg, stddev, percentile */
	int64_t value;	     /* The count, sum, minimum or maximum; a bucket's gain, or for percentile its highest. */
	uint64_t squares[2]; /* stddev: the low and high halves of the sum of squares. */
};

/* What printargv() sends. Each argument follows as one of these marks, its bytes, and a NUL. */
struct argument_list {
	uint32_t size;	  /* Of what follows, without its padding. */
	uint32_t omitted; /* How many arguments there was no room for. */
};

enum { ARGUMENT_WHOLE = 1, ARGUMENT_CUT, ARGUMENT_UNREADABLE };
