/* From a checked program to BPF code. Each clause is compiled once, whatever it is later linked with. */
#pragma once

#include "bpfgen/encode.h"
#include "d/compile/script.h"
#include "d/option/options.h"

struct compiled_clause {
	struct fragment code; /* It takes its enabled probe id in r0, and does nothing if that is 0. */
	VEC(const struct variable *) locals;
	uint32_t arguments_used; /* Bit N stands for argument N. */
	bool uses_context;
	bool uses_stacks; /* Or user symbols: anything that needs to know what processes have mapped. */

	/* What the predicate demands before anything else, or 0: `pid == N`, and progenyof(N). */
	int32_t only_pid;
	int32_t only_progeny_of;

	uint32_t record_size;	/* At most. 0 if the clause records nothing. */
	uint32_t nominal_size;	/* What DTrace's record would take, which is what bufsize and specsize mean. */
	bool uses_aggregations; /* Its record makes the consumer read them. */
};

struct compiled_script {
	struct arena arena;
	struct script script;
	VEC(struct compiled_clause) clauses; /* By id. */
	/* By variable id: the offset of a global in memory, a clause-local in the frame, or a scalar in its thread. */
	uint32_t *variable_places;

	uint32_t globals_end; /* The literals follow. */
	struct buf literals;
	uint32_t locals_end;
	uint32_t frame_size;   /* Without what alloca() and strtok() need. */
	uint32_t scratch_size; /* For alloca() and copyin(). */
	uint32_t largest_value;
	uint32_t largest_key;	/* Of an aggregation. */
	uint32_t largest_entry; /* The key and value of a dynamic variable. 0 if there is none. */
	uint32_t thread_size;	/* Of the value in a thread's entry. */
	uint32_t deepest_ustack;
	uint32_t inline_updates; /* Of aggregations. */
	bool has_thread_locals;
	bool has_elements;	  /* Some variable is not a word of its thread's entry. */
	bool threads_own_entries; /* One of those is thread-local. */
	bool has_other_keys;	  /* Some entry's subscripts are not one word. */
	bool has_wide_values;	  /* Some entry's value is more than a word. */
	bool speculates;
	bool limits_stacks; /* Some stack() or ustack() says how many frames it wants. */
};

MUST_USE struct error *compile_script(const struct lang *lang, const struct program *program,
				      const struct d_options *options, struct compiled_script *out);
void compiled_script_deinit(struct compiled_script *script);
