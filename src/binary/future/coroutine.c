/* An async function or block is an enum with a variant for each await, whose member __awaitee is the awaited future. */
#include <dwarf.h>

#include "base/text.h"
#include "binary/future/compile_parts.h"
#include "binary/future/name.h"
#include "binary/object/dwarf_name.h"
#include "binary/symbol/demangle.h"

enum { UNRESUMED, RETURNED, PANICKED, FIRST_AWAIT };
enum { NESTING_MAX = 128, HOLDERS_MAX = 16 };

/* 0 if it is not known. */
static uint64_t first_line(Dwarf_Die *coroutine)
{
	AUTO(rust_enum_deinit) struct rust_enum states;
	const bool has_states = rust_enum_init(&states, coroutine) && states.variants.count;
	return has_states ? rust_number(&states.variants.items[UNRESUMED].body.entry, DW_AT_decl_line) : 0;
}

static bool have_same_arguments(Dwarf_Die *body, Dwarf_Die *coroutine)
{
	return text_equal(strchrnul(rust_name(body), '<'), strchrnul(rust_name(coroutine), '<'));
}

/* DWARF numbers the impls of a module. Only the symbol of the body says which type one is for. */
static char *coroutine_name(struct future_compiler *compiler, Dwarf_Die *type)
{
	AUTO_FREE char *spelling = compile_spelling(compiler, type);
	AUTO_FREE char *name = future_name(spelling);
	AUTO_VEC struct dwarf_entries bodies = { 0 };
	if (strstr(name, "{impl#"))
		survey_bodies(compiler->survey, type, &bodies);
	const uint64_t line = bodies.count ? first_line(type) : 0;
	VEC_FOR (body, &bodies) {
		const char *mangled = entry_linkage_name(body);
		AUTO_BUF struct buf symbol = { 0 };
		/* A v0 symbol has the arguments, which may be the type. Two versions of a crate have the same paths. */
		if (mangled && text_starts_with(mangled, "_R") && !have_same_arguments(body, type))
			continue;
		if (mangled && rust_number(body, DW_AT_decl_line) == line &&
		    demangle(&symbol, mangled, strlen(mangled)))
			return future_name_by_symbol(spelling, buf_text(&symbol));
	}
	return TAKE(name);
}

char *future_type_name(struct future_compiler *compiler, Dwarf_Die *type)
{
	AUTO_FREE char *spelling = compile_spelling(compiler, type);
	AUTO_FREE char *name = future_name(spelling);
	Dwarf_Die held = *type;
	for (int i = 0; i < HOLDERS_MAX && strstr(name, "{impl#"); i++) {
		if (rust_name(&held)[0] == '{')
			return coroutine_name(compiler, &held);
		if (dwarf_tag(&held) == DW_TAG_pointer_type ? !rust_type_of(&held, &held)
							    : !rust_argument(&held, &held))
			break;
	}
	return TAKE(name);
}

struct variable_search {
	const char *type_name;
	Dwarf_Die found;
	uint64_t line;
	bool is_ambiguous;
};

static const uint8_t *search_variables(struct variable_search *search, Dwarf_Die *scope, int depth)
{
	Dwarf_Die entry, type;
	const uint8_t *end = NULL;
	if (depth > NESTING_MAX || dwarf_child(scope, &entry) != 0)
		return NULL;
	do {
		if (dwarf_tag(&entry) == DW_TAG_lexical_block)
			end = search_variables(search, &entry, depth + 1);
		if (dwarf_tag(&entry) != DW_TAG_variable || !text_equal(rust_name(&entry), "__awaitee") ||
		    !rust_type_of(&entry, &type) || !text_equal(rust_name(&type), search->type_name))
			continue;
		const uint64_t line = rust_number(&entry, DW_AT_decl_line);
		search->is_ambiguous |= search->line && search->line != line;
		search->line = line;
		search->found = entry;
	} while (dwarf_move_to_sibling(&entry, &end));
	return end;
}

/*
 * A variant is declared where `.await` is written, even if that is in another crate's macro. Newer compilers declare
 * the body's own variable where the macro is used. A type that only one await has pairs the two.
 */
static void leave_macro(struct future_compiler *compiler, Dwarf_Die *coroutine, Dwarf_Die *awaited,
			struct future_frame *frame)
{
	AUTO_VEC struct dwarf_entries bodies = { 0 };
	survey_bodies(compiler->survey, coroutine, &bodies);
	struct variable_search search = { .type_name = rust_name(awaited) };
	VEC_FOR (body, &bodies) {
		if (!search.line && have_same_arguments(body, coroutine))
			search_variables(&search, body, 0);
	}
	if (search.line && !search.is_ambiguous) {
		frame->line = search.line;
		frame->place = search.found;
	}
}

/* async-executor wraps each task in a block, to know when it ends. */
static bool is_plumbing(const char *name)
{
	return text_starts_with(name, "async_executor::") && strstr(name, "::spawn");
}

static uint32_t frame_of(struct future_compiler *compiler, Dwarf_Die *type, const char *name,
			 struct rust_variant *first, struct rust_variant *state)
{
	Dwarf_Die *entry = &state->body.entry;
	struct future_frame frame = { .kind = AWAIT_FUNCTION, .name = name, .place = *entry, .dwarf = compiler->dwarf };
	if (state->tag >= FIRST_AWAIT)
		frame.line = rust_number(entry, DW_AT_decl_line);
	struct rust_member awaited;
	if (rust_number(entry, DW_AT_decl_file) != rust_number(&first->body.entry, DW_AT_decl_file) &&
	    rust_member(&state->body.type, "__awaitee", &awaited))
		leave_macro(compiler, type, &awaited.type, &frame);
	return is_plumbing(name) ? 0 : future_table_frame(compiler->table, frame);
}

struct await_row compile_coroutine(struct future_compiler *compiler, Dwarf_Die *type, const struct rust_enum *states,
				   enum standing standing)
{
	AUTO_FREE char *name = coroutine_name(compiler, type);
	AUTO_VEC struct await_rows cases = { 0 };
	VEC_FOR (state, &states->variants) {
		const uint32_t mark = state->tag >= FIRST_AWAIT ? MARK_NO_SIZE
				      : state->tag == UNRESUMED ? MARK_NOT_STARTED
								: MARK_ENDED;
		VEC_PUSH(&cases, row_leaf(standing == AWAITED || state->tag >= FIRST_AWAIT ? mark : 0));
	}
	const struct await_row row = cases.count ? compile_switch(compiler, states, cases.items) : row_opaque(standing);
	for (size_t i = 0; row.op == OP_SWITCH && i < cases.count; i++) {
		struct rust_variant *state = &states->variants.items[i];
		if (row_is_nothing(cases.items[i]))
			continue;
		const uint32_t place = compile_case(row, state);
		const uint32_t frame = frame_of(compiler, type, name, states->variants.items, state);
		struct rust_member awaited;
		if (state->tag >= FIRST_AWAIT && rust_member(&state->body.type, "__awaitee", &awaited)) {
			VEC_PUSH(&compiler->deferred, (struct deferred){ .row = place,
									 .frame = frame,
									 .offset = state->body.offset + awaited.offset,
									 .standing = AWAITED,
									 .type = awaited.type });
		} else {
			const struct await_row marked = row_under(compiler->table, frame, cases.items[i]);
			compiler->table->rows.items[place] = marked;
		}
	}
	return row;
}
