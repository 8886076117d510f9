/*
 * Clauses are inlined one after another. A long script is cut into parts that the kernel verifies one by one, since it
 * limits how many branches one function may have. Such a part cannot be given the context, so one with a clause that
 * needs it is verified with its caller.
 */
#include "d/compile/assemble.h"

#include "base/text.h"
#include "d/compile/lower.h"

enum { PART_BRANCHES = 400, PART_INSTRUCTIONS = 8000, MOST_PARTS = 150 };

#define ERROR_FUNCTION "error_clauses_run"

struct assembler {
	const struct compiled_script *script;
	struct assembly *out;
	const char *on_fault;
	/* ERROR needs the context, or a loop has taken the level of calls that a part would. */
	bool forbids_parts;
};

static struct bpf_function *add_function(struct assembler *assembler, const char *name)
{
	struct bpf_function *function = ARENA_NEW(&assembler->out->arena, struct bpf_function);
	function->name = name;
	ARENA_PUSH(&assembler->out->arena, &assembler->out->functions, function);
	return function;
}

/* A function of the firing's offset and, unless it stands alone, the context. */
static struct bpf_function *add_part(struct assembler *assembler, const char *name, bool needs_context)
{
	struct bpf_function *part = add_function(assembler, name);
	part->standalone = !needs_context;
	part->argument_count = 1;
	if (needs_context)
		emit_store(part, 8, REG_STACK, STACK_CONTEXT, BPF_REG_2);
	else
		emit_store_constant(part, 8, REG_STACK, STACK_CONTEXT, 0);
	emit_alu_constant(part, BPF_AND, BPF_REG_1, -8);
	emit_index(part, REG_FRAME, "memory", "memory_mask", BPF_REG_1);
	return part;
}

static void emit_call_with_firing(struct bpf_function *function, const char *name)
{
	emit_load(function, 4, BPF_REG_1, REG_FRAME, FIRING(offset));
	emit_load(function, 8, BPF_REG_2, REG_STACK, STACK_CONTEXT);
	emit_call(function, name);
}

static const struct compiled_clause *clause_at(const struct assembler *assembler, const struct clause_ids *ids,
					       size_t index)
{
	return &assembler->script->clauses.items[ids->items[index]];
}

/* A function that clauses are being added to. */
struct sequence {
	struct bpf_function *function;
	const char *on_fault;
	bool has_enablings; /* REG_ENABLINGS points to those of the firing. */
};

static void emit_clause(struct sequence *sequence, const struct compiled_clause *clause, size_t slot)
{
	struct bpf_function *function = sequence->function;
	if (!sequence->has_enablings) {
		emit_load(function, 4, BPF_REG_1, REG_FRAME, FIRING(enablings));
		emit_index(function, REG_ENABLINGS, "sites", "sites_mask", BPF_REG_1);
	}
	emit_load(function, 4, BPF_REG_1, REG_ENABLINGS, 4 * (int32_t)slot);

	size_t first = function->relocations.count;
	emit_inline(function, &clause->code.body);
	sequence->has_enablings = !clause->code.overwrites_enablings;
	for (size_t i = first; i < function->relocations.count; i++) {
		const char **name = &function->relocations.items[i].name;
		if (text_equal(*name, "clause_fault"))
			*name = sequence->on_fault;
		/* exit() ends a firing by changing its enablings, also from the ERROR probe. */
		if (text_equal(*name, "skip_clauses_if_exited") || text_equal(*name, ERROR_FUNCTION))
			sequence->has_enablings = false;
	}
}

static bool any_needs_context(const struct assembler *assembler, const struct clause_ids *ids, size_t from, size_t to)
{
	bool needs = false;
	for (size_t i = from; i < to; i++)
		needs |= clause_at(assembler, ids, i)->uses_context;
	return needs;
}

static void add_error_probe(struct assembler *assembler, const struct clause_ids *ids, size_t first_slot)
{
	assembler->on_fault = ERROR_FUNCTION;
	bool needs_context = any_needs_context(assembler, ids, 0, ids->count);
	struct bpf_function *function = add_part(assembler, assembler->on_fault, needs_context);
	emit_call_with_firing(function, "fault_begin");
	struct sequence sequence = { function, "fault_in_error_clause" };
	for (size_t i = 0; i < ids->count; i++)
		emit_clause(&sequence, clause_at(assembler, ids, i), first_slot + i);
	emit_call_with_firing(function, "fault_end");
	emit_return_zero(function);
}

/* What an earlier firing left in the frame is nobody's business, and would make scripts behave at random. */
static void emit_clear_locals(const struct assembler *assembler, struct bpf_function *function,
			      const struct clause_ids *ids, bool *cleared)
{
	for (size_t i = 0; i < ids->count; i++) {
		VEC_FOR (local, &clause_at(assembler, ids, i)->locals) {
			const struct type *type = (*local)->type;
			int32_t offset = (int32_t)assembler->script->variable_places[(*local)->id];
			if (cleared[(*local)->id])
				continue;
			cleared[(*local)->id] = true;
			uint64_t size = fits_register(type) || type->kind == TYPE_STRING ? 8 : type_size(type);
			if (size <= LARGEST_INLINE_COPY) {
				for (int32_t at = 0; at < (int32_t)size; at += 8)
					emit_store_constant(function, 8, REG_FRAME, offset + at, 0);
				continue;
			}
			emit_load(function, 4, BPF_REG_1, REG_FRAME, FIRING(offset));
			emit_alu_constant(function, BPF_ADD, BPF_REG_1, offset);
			emit_constant(function, BPF_REG_2, (int64_t)size);
			emit_call(function, "memory_zero");
		}
	}
}

/* Where the part that starts at `from` ends. Parts grow with the script, since a program may have 256 functions. */
static size_t end_of_part(const struct assembler *assembler, const struct clause_ids *ids, size_t from, size_t scale)
{
	size_t branches = 0;
	size_t instructions = 0;
	for (size_t i = from; i < ids->count && !assembler->forbids_parts; i++) {
		const struct fragment *code = &clause_at(assembler, ids, i)->code;
		branches += code->branch_count;
		instructions += code->body.code.count;
		if (i > from && (branches > scale * PART_BRANCHES || instructions > scale * PART_INSTRUCTIONS))
			return i;
	}
	return ids->count;
}

static size_t count_parts(const struct assembler *assembler, const struct clause_ids *ids, size_t scale)
{
	size_t count = 0;
	for (size_t from = 0; from < ids->count; from = end_of_part(assembler, ids, from, scale))
		count++;
	return count;
}

static void emit_clauses(struct assembler *assembler, struct bpf_function *run, const struct clause_ids *ids)
{
	size_t scale = 1;
	while (count_parts(assembler, ids, scale) > MOST_PARTS)
		scale *= 2;
	for (size_t from = 0, to; from < ids->count; from = to) {
		to = end_of_part(assembler, ids, from, scale);
		struct bpf_function *part = run;
		if (to - from < ids->count) {
			part = add_part(assembler, arena_printf(&assembler->out->arena, "clauses_from_%zu", from),
					any_needs_context(assembler, ids, from, to));
			emit_call_with_firing(run, part->name);
		}
		struct sequence sequence = { part, assembler->on_fault };
		for (size_t i = from; i < to; i++)
			emit_clause(&sequence, clause_at(assembler, ids, i), i);
		if (part != run)
			emit_return_zero(part);
	}
}

void assemble(const struct compiled_script *script, const struct clause_ids *clauses,
	      const struct clause_ids *error_clauses, bool is_called_from_loop, struct assembly *out)
{
	struct assembler assembler = { script, out, .on_fault = "fault_report" };
	if (error_clauses->count) {
		add_error_probe(&assembler, error_clauses, clauses->count);
		assembler.forbids_parts =
			is_called_from_loop || any_needs_context(&assembler, error_clauses, 0, error_clauses->count);
	}

	struct bpf_function *run = add_function(&assembler, "clauses_run");
	emit_store(run, 8, REG_STACK, STACK_CONTEXT, BPF_REG_1);
	emit_move(run, REG_FRAME, BPF_REG_2);
	AUTO_FREE bool *cleared = xcalloc(script->script.program->variables.count, sizeof(*cleared));
	emit_clear_locals(&assembler, run, clauses, cleared);
	emit_clear_locals(&assembler, run, error_clauses, cleared);
	emit_clauses(&assembler, run, clauses);
	emit_return_zero(run);
}

void assembly_deinit(struct assembly *assembly)
{
	VEC_FOR (function, &assembly->functions)
		function_deinit(*function);
	arena_deinit(&assembly->arena);
}
