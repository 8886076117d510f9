/*
 * Lowering one clause to IR: what the files of this folder and the built-ins share.
 *
 * A value that fits a register is an `ir_value`, always extended to 64 bits as its type says. Anything else is handled
 * by a `reference` to where it is.
 */
#pragma once

#include "abi/firing.h"
#include "abi/memory.h"
#include "base/table.h"
#include "d/compile/compile.h"
#include "d/lang/builtin.h"

enum space {
	SPACE_FRAME,  /* `displacement` from the frame's start. */
	SPACE_MEMORY, /* `base` + `displacement` is an offset in the memory map. */
	SPACE_KERNEL, /* `base` + `displacement` is an address, which may be bad. */
	SPACE_USER,
};

struct reference {
	enum space space;
	struct ir_value base;
	int64_t displacement;
};

/* The result of an expression. Which field counts follows from its type: see fits_register(). */
struct operand {
	struct ir_value value;
	struct reference location;
};

/* Values being packed as src/abi/record.h says. */
struct packer {
	struct reference start;
	struct reference next;
};

/* Up to here, a copy is a few loads and stores instead of a call. */
enum { LARGEST_INLINE_COPY = 64 };

/* What a clause has done already: see `facts` in struct ir_function. */
enum { FACT_THREAD = 1 << 0, FACT_TIMESTAMP = 1 << 1 };

/* In a clause. The verifier follows at most a million. */
enum { MOST_INSTRUCTIONS = 200000 };

struct lowerer {
	struct compiled_script *script;
	const struct d_options *options;
	struct table *literals;
	struct compiled_clause *clause;
	struct ir_function *ir;
	uint32_t strsize;
	uint32_t most_runs; /* In one firing: the clause runs once for each description that matches. */

	/* Temporaries are a stack in the frame. Those below the floor have had their address taken. */
	uint64_t temporaries_top;
	uint64_t temporaries_floor;
	uint64_t frame_size;

	uint32_t action_number; /* For a fault's message. */
	ir_label bad_address;	/* The fault's value is set already. */
	ir_label fault;
	ir_label cut_short; /* Sends the record as far as `cut_record`. */
	ir_label end;
	struct ir_value cut_record;
	struct operand *bound; /* By the id of their EXPR_LET. */
	struct packer record;
	bool exits;
	bool speculates;
	bool wakes_consumer;
};

/*
 * How a built-in is computed. Mostly that is a call of `function` in bpf/d/, which takes, in this order: what the flags
 * ask for; the offset to write its result to, unless that fits a register; and the arguments, with strings as offsets.
 */
struct lowering {
	const char *function;
	unsigned flags;
	unsigned parameter_count; /* If the call may have fewer arguments: the last is then `fallback`. */
	int64_t fallback;
	int64_t parameter; /* For `lower`. */
	struct operand (*lower)(struct lowerer *lowerer, const struct expr *call);
};

enum lowering_flag {
	LOWER_FIRING = 1 << 0, /* The function takes the firing's offset. */
	LOWER_FAULTS = 1 << 1, /* The same, and it may fault. */
	LOWER_TASK = 1 << 2,   /* It takes the probe's task, which is 0 for the current one. */
	LOWER_PACKS = 1 << 3,  /* It takes just the task, and writes its string and returns as string_pack() does. */
};

#define LOWERING(...) (&(const struct lowering){ __VA_ARGS__ })
#define FIRING(member) ((int32_t)offsetof(struct firing, member))

static inline int64_t parameter_of(const struct expr *call)
{
	return call->call.builtin->lowering->parameter;
}

static inline bool fits_register(const struct type *type)
{
	return type_is_scalar(type) || type->kind == TYPE_VOID || (type_is_opaque(type) && type_size(type) == 8);
}

static inline struct operand operand_of(struct ir_value value)
{
	return (struct operand){ .value = value };
}

static inline struct operand operand_at(struct reference location)
{
	return (struct operand){ .location = location };
}

static inline struct reference displaced(struct reference location, int64_t by)
{
	location.displacement += by;
	return location;
}

/* expression.c. An operand's location is always in D's own memory. */
struct operand lower_expression(struct lowerer *lowerer, const struct expr *expr);
struct ir_value lower_value(struct lowerer *lowerer, const struct expr *expr);
/* A value, or the offset of what does not fit a register: the form that the runtime takes. */
struct ir_value argument_of(struct lowerer *lowerer, const struct type *type, struct operand operand);
/*
 * For a value that is used only after `rest` has been evaluated. A string or struct that lies in a variable is copied
 * if `rest` might assign to that.
 */
struct operand lower_before(struct lowerer *lowerer, const struct expr *expr, struct expr *const *rest, size_t count);
/* Jumps if the scalar's truth is `when`. */
void lower_branch(struct lowerer *lowerer, const struct expr *condition, bool when, ir_label label);
struct ir_value lower_arithmetic(struct lowerer *lowerer, enum operator_kind op, const struct type *type,
				 struct ir_value left, struct ir_value right);
struct ir_value wrap(struct lowerer *lowerer, const struct type *type, struct ir_value value);

/* inspect.c */
/* Whether evaluating it certainly changes nothing. */
bool is_plain(const struct expr *expr);
/* N for `pid == N`, else 0. */
int32_t pid_compared_by(const struct expr *test);
/* Finds the process that a predicate insists on, so that others can be turned away before any clause runs. */
void find_process_filter(const struct expr *test, struct compiled_clause *clause);

/* call.c */
struct operand lower_call(struct lowerer *lowerer, const struct expr *call);
/* The usual call, for a `lower` that has only something to add. */
struct operand lower_runtime_call(struct lowerer *lowerer, const struct expr *call);
/* A `lower` for a helper without arguments, whose number is the `parameter`. */
struct operand lower_helper_call(struct lowerer *lowerer, const struct expr *call);
struct ir_value lower_probe_argument(struct lowerer *lowerer, unsigned index);
struct ir_value lower_context(struct lowerer *lowerer);
struct ir_value firing_offset(struct lowerer *lowerer);
/* Ends the clause if the runtime function that was just called has faulted. */
void check_fault(struct lowerer *lowerer);
/* Faults unless `a condition b`. */
void require(struct lowerer *lowerer, enum ir_condition condition, struct ir_value a, struct ir_value b,
	     enum fault_kind kind, struct ir_value fault_value);

/* location.c */
struct reference new_temporary(struct lowerer *lowerer, uint64_t size);
struct reference new_temporary_for(struct lowerer *lowerer, const struct type *type);
void release_temporaries(struct lowerer *lowerer, uint64_t top);
/* A copy that no clause may write to. Zeros follow it, to the next whole word. */
struct reference constant_location(struct lowerer *lowerer, const void *bytes, size_t size);
struct reference literal_location(struct lowerer *lowerer, const char *text);
/* Tells the runtime that it will copy or clear this many bytes at once. */
void note_size(struct lowerer *lowerer, uint64_t size);
/* These two take D's own memory. */
struct ir_value offset_of(struct lowerer *lowerer, struct reference location);
struct ir_value pointer_to(struct lowerer *lowerer, struct reference location);
struct ir_value kernel_address_of(struct lowerer *lowerer, struct reference location);
/* `size` is at most 8. The result is extended with zeros. */
struct ir_value load_bytes(struct lowerer *lowerer, struct reference location, unsigned size);
void store_bytes(struct lowerer *lowerer, struct reference location, unsigned size, struct ir_value value);
void copy_bytes(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t size);
void zero_bytes(struct lowerer *lowerer, struct reference to, uint64_t size);
void copy_string(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t limit);
struct reference copy_to_temporary(struct lowerer *lowerer, const struct type *type, struct reference from);
/* Makes sure that a location is one that D may write to, and returns it as D's own memory. */
struct reference writable(struct lowerer *lowerer, struct reference location, uint64_t size);

/* place.c: variables, members, elements, and what pointers point to. */
struct operand lower_read(struct lowerer *lowerer, const struct expr *expr);
struct reference lower_location(struct lowerer *lowerer, const struct expr *expr);
struct ir_value lower_address(struct lowerer *lowerer, const struct expr *expr);
struct operand lower_assignment(struct lowerer *lowerer, const struct expr *expr);
struct reference lower_struct(struct lowerer *lowerer, const struct expr *expr);

/* dynamic.c */
struct dynamic_access {
	const struct variable *variable;
	struct reference search; /* The key follows it. */
	struct ir_value key_size;
};

static inline bool is_dynamic(const struct variable *variable)
{
	return variable->scope == SCOPE_THREAD || variable->keys.count;
}

void place_dynamic_variable(struct compiled_script *script, const struct variable *variable);
struct dynamic_access dynamic_begin(struct lowerer *lowerer, const struct expr *expr);
struct ir_value dynamic_load(struct lowerer *lowerer, const struct dynamic_access *access);
void dynamic_store(struct lowerer *lowerer, const struct dynamic_access *access, struct ir_value value);
/* For what does not fit a register: a copy to read or change, and writing part of that copy back. */
struct reference dynamic_fetch(struct lowerer *lowerer, const struct dynamic_access *access);
void dynamic_update(struct lowerer *lowerer, const struct dynamic_access *access, struct reference copy,
		    uint64_t offset, uint64_t size);
/* `value` is read to the end of its last word. */
void dynamic_replace(struct lowerer *lowerer, const struct dynamic_access *access, struct reference value);
void dynamic_free(struct lowerer *lowerer, const struct dynamic_access *access);

/* pack.c */
uint64_t packed_size(const struct type *type);
uint64_t packed_size_of_all(const struct type_list *types);
/* Room for `size` bytes, of which the caller fills the first `header`. */
struct packer packer_new(struct lowerer *lowerer, uint64_t header, uint64_t size);
void pack_word(struct lowerer *lowerer, struct packer *packer, struct ir_value value);
void pack_bytes(struct lowerer *lowerer, struct packer *packer, struct reference from, uint64_t size);
void pack_expression(struct lowerer *lowerer, struct packer *packer, const struct expr *expr);
struct ir_value packer_size(struct lowerer *lowerer, const struct packer *packer);

/* aggregate.c, action.c, clause.c */
void lower_aggregation(struct lowerer *lowerer, const struct aggregation_update *update);
void measure_action(const struct action *action, uint64_t *size, uint64_t *nominal_size);
void lower_action(struct lowerer *lowerer, const struct statement *statement);
void lower_clause(struct lowerer *lowerer, const struct clause *clause);
