/*
 * DWARF says what a future holds, but only its code says what it polls. That is known for coroutines, and for the types
 * of wrappers.c. Any other future is a frame of its own. It may hold timers that are idle and futures that are yet to
 * start, so all that is followed from there is a suspended coroutine that it owns: that has been polled, and was not
 * ready. Arcs, shared references and raw pointers own nothing, so no walk reaches the futures of another task.
 */
#include <dwarf.h>

#include "base/text.h"
#include "binary/future/compile_parts.h"
#include "binary/future/name.h"
#include "binary/future/wrappers.h"

enum { DEPTH_MAX = 256, CASES_MAX = 4096 };

DEFINE_MAP_FUNCTIONS(compiled_types, uintptr_t, map_hash_bytes, map_equal_bytes);

/* Which members of a struct or an enum are followed. */
struct selection {
	const struct wrapper *wrapper; /* NULL if it polls none for certain. */
	enum standing standing;
	bool has_polled;
};

struct future_compiler *future_compiler_new(struct future_table *table, struct dwarf_index *dwarf)
{
	struct future_compiler *compiler = NEW(struct future_compiler);
	*compiler = (struct future_compiler){ .table = table, .dwarf = dwarf, .survey = survey_new(dwarf) };
	return compiler;
}

void future_compiler_free(struct future_compiler *compiler)
{
	for (size_t i = 0; i < ARRAY_LEN(compiler->types); i++) {
		compiled_types_deinit(&compiler->types[i]);
		table_deinit(&compiler->traits[i]);
	}
	survey_free(compiler->survey);
	vec_deinit(&compiler->deferred);
	free(compiler);
}

char *compile_spelling(const struct future_compiler *compiler, Dwarf_Die *type)
{
	struct buf spelling = { 0 };
	survey_add_scopes(compiler->survey, type, &spelling);
	buf_puts(&spelling, rust_name(type));
	return buf_take(&spelling);
}

static const struct wrapper *wrapper_of_type(const struct future_compiler *compiler, Dwarf_Die *type)
{
	static const struct wrapper tuple = { .path = "" };
	if (rust_name(type)[0] == '(')
		return &tuple;
	AUTO_BUF struct buf path = { 0 };
	survey_add_path(compiler->survey, type, &path);
	return wrapper_of(buf_text(&path));
}

uint32_t compile_frame(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	if (standing != AWAITED)
		return 0;
	AUTO_FREE char *spelling = compile_spelling(compiler, type);
	AUTO_FREE char *name = future_name(spelling);
	return future_table_frame(compiler->table, (struct future_frame){ .kind = AWAIT_FUTURE, .name = name });
}

uint32_t compile_case(struct await_row choice, const struct rust_variant *variant)
{
	return choice.first + (variant->is_default ? choice.count : variant->tag - choice.value);
}

struct await_row compile_switch(struct future_compiler *compiler, const struct rust_enum *choice,
				const struct await_row *cases)
{
	const struct rust_variant *variants = choice->variants.items;
	struct await_row other = row_leaf(MARK_IMPOSSIBLE);
	uint64_t lowest = UINT64_MAX, highest = 0;
	bool is_nothing = true;
	size_t defaults = 0;
	for (size_t i = 0; i < choice->variants.count; i++) {
		is_nothing &= row_is_nothing(cases[i]);
		if (variants[i].is_default || !choice->tag_size) {
			other = defaults++ ? row_leaf(MARK_NOT_FOLLOWED) : cases[i];
		} else {
			lowest = MIN(lowest, variants[i].tag);
			highest = MAX(highest, variants[i].tag);
		}
	}
	if (is_nothing || lowest > highest)
		return is_nothing ? row_nothing() : other;
	if (highest - lowest >= CASES_MAX || choice->tag_size > sizeof(uint64_t))
		return row_leaf(MARK_NOT_FOLLOWED);
	struct await_row row = { .op = OP_SWITCH,
				 .size = choice->tag_size,
				 .at = choice->tag_offset,
				 .value = lowest,
				 .count = highest - lowest + 1 };
	row.first = future_table_reserve(compiler->table, row.count + 1U, other);
	for (size_t i = 0; i < choice->variants.count; i++) {
		if (!variants[i].is_default)
			compiler->table->rows.items[compile_case(row, &variants[i])] = cases[i];
	}
	return row;
}

struct await_row compile_member(struct future_compiler *compiler, struct rust_member *member, enum standing standing)
{
	return row_at(member->offset, compile_type(compiler, &member->type, standing));
}

/* A wrapper keeps the future that it polls alive, even in a ManuallyDrop. */
static struct await_row compile_polled(struct future_compiler *compiler, struct rust_member *member,
				       enum standing standing)
{
	struct rust_member value;
	if (text_starts_with(rust_name(&member->type), "ManuallyDrop<") && rust_member(&member->type, "value", &value))
		return row_at(member->offset, compile_member(compiler, &value, standing));
	return compile_member(compiler, member, standing);
}

static struct await_row compile_members(struct future_compiler *compiler, Dwarf_Die *type, const char *variant,
					struct selection *selection)
{
	const struct wrapper *wrapper = selection->wrapper;
	AUTO_VEC struct rust_members members = { 0 };
	AUTO_VEC struct await_rows branches = { 0 };
	rust_members(type, &members);
	VEC_FOR (member, &members) {
		if (wrapper && (wrapper_polls(wrapper, variant) || wrapper_polls(wrapper, member->name))) {
			selection->has_polled = true;
			VEC_PUSH(&branches, compile_polled(compiler, member, selection->standing));
		} else if (!wrapper || wrapper->kind == WRAPPER_NAMED) {
			VEC_PUSH(&branches, compile_member(compiler, member, STORED));
		}
	}
	bool has_branch = false;
	VEC_FOR (branch, &branches)
		has_branch |= !row_is_nothing(*branch);
	for (size_t i = 0; !wrapper && has_branch && i < members.count; i++) {
		if (row_is_nothing(branches.items[i]))
			branches.items[i] = compile_member(compiler, &members.items[i], BESIDE);
	}
	return row_fork(compiler->table, &branches);
}

static struct await_row compile_selection(struct future_compiler *compiler, Dwarf_Die *type,
					  struct selection *selection)
{
	AUTO(rust_enum_deinit) struct rust_enum choice;
	if (!rust_enum_init(&choice, type))
		return compile_members(compiler, type, "", selection);
	AUTO_VEC struct await_rows cases = { 0 };
	VEC_FOR (variant, &choice.variants) {
		struct rust_member *body = &variant->body;
		VEC_PUSH(&cases, row_at(body->offset, compile_members(compiler, &body->type, body->name, selection)));
	}
	return cases.count ? compile_switch(compiler, &choice, cases.items) : row_nothing();
}

/* Timers are mostly kept for timeouts, and the others here are never waited on. */
static struct await_row compile_doubt(struct future_compiler *compiler, Dwarf_Die *type)
{
	static const char *const harmless[] = { "tokio::time::Sleep", "async_io::Timer", "futures::future::Ready",
						"std::future::Ready" };
	AUTO_FREE char *name = future_type_name(compiler, type);
	for (size_t i = 0; i < ARRAY_LEN(harmless); i++) {
		if (text_equal(name, harmless[i]))
			return row_nothing();
	}
	AUTO_FREE char *mark = xasprintf("[perhaps %s]", name);
	return row_leaf(future_table_frame(compiler->table, (struct future_frame){ .kind = AWAIT_MARK, .name = mark }));
}

struct await_row compile_unknown(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	struct selection selection = { .standing = standing };
	const struct await_row owned = compile_selection(compiler, type, &selection);
	if (standing == BESIDE && row_is_nothing(owned) && survey_is_polled(compiler->survey, type))
		return compile_doubt(compiler, type);
	return row_under(compiler->table, compile_frame(compiler, type, standing), owned);
}

static struct await_row compile_wrapper(struct future_compiler *compiler, Dwarf_Die *type,
					const struct wrapper *wrapper, enum standing standing)
{
	switch (wrapper->kind) {
	case WRAPPER_SHARED:
		if (standing == BESIDE)
			return compile_doubt(compiler, type);
		return row_under(compiler->table, compile_frame(compiler, type, standing), row_opaque(standing));
	case WRAPPER_SEALED:
		return row_opaque(standing);
	case WRAPPER_POLL_FN:
		return compile_poll_fn(compiler, type, standing);
	case WRAPPER_VEC:
		return compile_vec(compiler, type, standing);
	case WRAPPER_UNORDERED:
		return compile_unordered(compiler, type, standing);
	case WRAPPER_ZIP:
		return compile_zip(compiler, type, standing);
	case WRAPPER_CONNECTION:
		return compile_connection(compiler, type, standing);
	default:
		break;
	}
	struct selection selection = { .wrapper = wrapper, .standing = standing };
	const struct await_row row = compile_selection(compiler, type, &selection);
	if (!selection.has_polled)
		return compile_unknown(compiler, type, standing);
	return row_under(compiler->table, wrapper->kind == WRAPPER_NAMED ? compile_frame(compiler, type, standing) : 0,
			 row);
}

static struct await_row compile_struct(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	AUTO(rust_enum_deinit) struct rust_enum states = { 0 };
	Dwarf_Die whole = *type;
	if (dwarf_hasattr(type, DW_AT_declaration))
		return survey_define(compiler->survey, &whole) ? compile_type(compiler, &whole, standing)
							       : row_opaque(standing);
	if (rust_name(type)[0] == '{' && rust_enum_init(&states, type) && rust_is_coroutine(&states))
		return compile_coroutine(compiler, type, &states, standing);
	if (rust_is_exclusive(type))
		return compile_pointer(compiler, type, standing);
	const struct wrapper *wrapper = wrapper_of_type(compiler, type);
	return wrapper ? compile_wrapper(compiler, type, wrapper, standing) : compile_unknown(compiler, type, standing);
}

static struct await_row compile_new(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	switch (dwarf_tag(type)) {
	case DW_TAG_structure_type:
		return compile_struct(compiler, type, standing);
	case DW_TAG_pointer_type:
		return rust_is_exclusive(type) ? compile_pointer(compiler, type, standing) : row_opaque(standing);
	case DW_TAG_array_type:
		return compile_array(compiler, type, standing);
	case DW_TAG_enumeration_type:
		return row_leaf(compile_frame(compiler, type, standing));
	default:
		return row_opaque(standing);
	}
}

struct await_row compile_type(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	struct compiled_types *types = &compiler->types[standing];
	const uintptr_t key = (uintptr_t)type->addr;
	if (compiler->depth == DEPTH_MAX || future_table_is_full(compiler->table))
		return row_leaf(MARK_NOT_FOLLOWED);
	bool is_new;
	struct compiled *known = &compiled_types_insert(types, key, &is_new)->value;
	if (known->is_done)
		return known->row;
	if (!is_new) {
		known->forward = known->forward ?: future_table_add(compiler->table, row_nothing());
		return (struct await_row){ .op = OP_GO, .first = known->forward };
	}
	compiler->depth++;
	const struct await_row row = compile_new(compiler, type, standing);
	compiler->depth--;
	known = &compiled_types_insert(types, key, NULL)->value;
	if (known->forward)
		compiler->table->rows.items[known->forward] = row;
	*known = (struct compiled){ .row = row, .is_done = true };
	return row;
}

/* The closure of a poll_fn() is code of the function that awaits it, and that says more. */
static bool is_bare_poll_fn(const struct future_table *table, struct await_row row)
{
	return row.op == OP_END && text_ends_with(table->frames.items[row.frame].name, "::PollFn");
}

uint32_t future_compile(struct future_compiler *compiler, Dwarf_Die *type)
{
	struct future_table *table = compiler->table;
	const uint32_t first = future_table_add(table, row_nothing());
	VEC_PUSH(&compiler->deferred, (struct deferred){ .row = first, .type = *type, .standing = AWAITED });
	while (compiler->deferred.count) {
		struct deferred next = compiler->deferred.items[--compiler->deferred.count];
		struct await_row row = row_at(next.offset, compile_type(compiler, &next.type, next.standing));
		if (table->frames.items[next.frame].line && is_bare_poll_fn(table, row))
			row = row_nothing();
		row = row_under(table, next.frame, row);
		table->rows.items[next.row] = row;
	}
	future_table_prune(table);
	return first;
}
