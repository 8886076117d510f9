#include "d/compile/compile.h"

#include "bpfgen/narrow.h"
#include "d/compile/lower.h"

/* The verifier keeps at most 8,192 branches open. */
enum { MOST_BRANCHES = 6000 };
/* Every CPU needs a few frames, and all must fit in a map whose offsets the verifier can follow. */
enum { LARGEST_FRAME = 4 << 20, LARGEST_GLOBALS = 64 << 20, LARGEST_DYNAMIC = 1 << 20 };

static struct error *place_variables(const struct lang *lang, struct compiled_script *script)
{
	const struct program *program = script->script.program;
	uint64_t ends[] = { [SCOPE_GLOBAL] = sizeof(struct control), [SCOPE_CLAUSE] = sizeof(struct firing) };
	script->variable_places = ARENA_ARRAY(&script->arena, uint32_t, program->variables.count);
	VEC_FOR (entry, &program->variables) {
		const struct variable *variable = *entry;
		uint64_t size = align_up(type_size(variable->type), 8);
		uint64_t limit = variable->scope == SCOPE_CLAUSE ? LARGEST_FRAME : LARGEST_GLOBALS;
		if (is_dynamic(variable)) {
			size += packed_size_of_all(&variable->keys);
			limit = LARGEST_DYNAMIC;
			place_dynamic_variable(script, variable);
		} else {
			script->variable_places[variable->id] = ends[variable->scope];
			size = ends[variable->scope] += size;
		}
		if (size > limit)
			return lang_error(lang, variable->span, "D_DECL_SIZE",
					  "%s is too large: variables of its kind may take %d MB", variable->name,
					  (int)(limit >> 20));
	}
	script->globals_end = ends[SCOPE_GLOBAL];
	script->frame_size = script->locals_end = ends[SCOPE_CLAUSE];
	return NULL;
}

static struct error *compile_clause(const struct lang *lang, const struct clause *clause, struct lowerer lowerer)
{
	struct compiled_script *script = lowerer.script;
	AUTO(ir_deinit) struct ir_function ir;
	AUTO_FREE struct operand *bound = xcalloc(clause->let_count, sizeof(*bound));
	ir_init(&ir);
	lowerer.ir = &ir;
	lowerer.bound = bound;
	lowerer.most_runs = clause->descriptions.count;
	lowerer.clause = VEC_PUSH(&script->clauses, { 0 });
	lowerer.frame_size = lowerer.temporaries_top = lowerer.temporaries_floor = script->locals_end;
	lower_clause(&lowerer, clause);
	ir_narrow(&ir);
	script->speculates |= lowerer.speculates;

	if (lowerer.frame_size > LARGEST_FRAME)
		return lang_error(lang, clause->span, "D_CLAUSE_SIZE",
				  "this clause needs %llu bytes of scratch memory, and the limit is %d: record less, "
				  "or lower strsize",
				  (unsigned long long)lowerer.frame_size, LARGEST_FRAME);
	struct fragment *code = &lowerer.clause->code;
	if (ir.instructions.count <= MOST_INSTRUCTIONS)
		*code = encode_fragment(&ir, lowerer.frame_size);
	if (!code->body.code.count || code->body.code.count > MOST_INSTRUCTIONS || code->branch_count > MOST_BRANCHES)
		return lang_error(lang, clause->span, "D_CLAUSE_SIZE",
				  "this clause is larger than the kernel can verify (%d tests or %d instructions): "
				  "split it in two",
				  MOST_BRANCHES, MOST_INSTRUCTIONS);
	script->frame_size = MAX(script->frame_size, code->frame_size);
	return NULL;
}

struct error *compile_script(const struct lang *lang, const struct program *program, const struct d_options *options,
			     struct compiled_script *out)
{
	AUTO(table_deinit) struct table literals = { 0 };
	const struct lowerer lowerer = { out, options, &literals, .strsize = type_size(program->string) };
	*out = (struct compiled_script){ .script.program = program, .largest_value = lowerer.strsize };
	TRY(place_variables(lang, out));
	VEC_FOR (clause, &program->clauses)
		TRY(compile_clause(lang, *clause, lowerer));
	return NULL;
}

void compiled_script_deinit(struct compiled_script *script)
{
	VEC_FOR (clause, &script->clauses)
		function_deinit(&clause->code.body);
	vec_deinit(&script->clauses);
	buf_deinit(&script->literals);
	arena_deinit(&script->arena);
}
