/* Futures that lie elsewhere in memory, or that come in numbers. */
#include <dwarf.h>

#include "base/text.h"
#include "binary/future/compile_parts.h"

/* A stored object of any other trait is not looked into, or each error and callback would be. */
static const char *const polled_traits[] = { "core::future::future::Future", "futures_core::stream::Stream",
					     "http_body::Body" };

static bool is_polled_trait(const char *trait)
{
	for (size_t i = 0; i < ARRAY_LEN(polled_traits); i++) {
		if (text_equal(trait, polled_traits[i]))
			return true;
	}
	return false;
}

static size_t path_length(const char *path)
{
	return strcspn(path, "<>() ");
}

/* A hash table with linear probing that does not wrap around, so the walk ends at a row that is free. */
static struct await_row compile_vtables(struct future_compiler *compiler, const char *trait, enum standing standing)
{
	AUTO_VEC struct rust_vtables vtables = { 0 };
	VEC_FOR (vtable, survey_vtables(compiler->survey)) {
		if (text_starts_with(vtable->trait, trait) && path_length(vtable->trait) == strlen(trait))
			VEC_PUSH(&vtables, *vtable);
	}
	struct future_table *table = compiler->table;
	const uint64_t homes = power_of_two_above(2 * vtables.count);
	const uint32_t first = future_table_reserve(table, homes + vtables.count + 1, row_leaf(MARK_NOT_FOLLOWED));
	VEC_FOR (vtable, &vtables) {
		struct await_row *slot = &table->rows.items[first + (await_hash(vtable->address) & (homes - 1))];
		while (slot->op == OP_MATCH && slot->value != vtable->address)
			slot++;
		/* If a linker has given two types one vtable, it could be either. */
		if (slot->op == OP_MATCH) {
			slot->first = table->rows.count;
			future_table_add(table, row_leaf(MARK_NOT_FOLLOWED));
			continue;
		}
		*slot = (struct await_row){ .op = OP_MATCH, .value = vtable->address, .first = table->rows.count };
		const uint32_t target = future_table_add(table, row_nothing());
		VEC_PUSH(&compiler->deferred,
			 (struct deferred){ .row = target, .type = vtable->type, .standing = standing });
	}
	return (struct await_row){ .op = OP_DYN, .size = 2 * sizeof(uint64_t), .first = first, .value = homes - 1 };
}

static struct await_row compile_dyn(struct future_compiler *compiler, Dwarf_Die *object, enum standing standing)
{
	const char *name = rust_name(object) + (rust_name(object)[0] == '(');
	if (!text_starts_with(name, "dyn "))
		return row_opaque(standing);
	name += strlen("dyn ");
	AUTO_FREE char *trait = xstrndup(name, path_length(name));
	if (standing != AWAITED && !is_polled_trait(trait))
		return row_nothing();
	bool is_new;
	struct table_entry *known = table_insert(&compiler->traits[standing], trait, strlen(trait), &is_new);
	if (is_new)
		known->number = future_table_add(compiler->table, compile_vtables(compiler, trait, standing));
	return compiler->table->rows.items[known->number];
}

static struct await_row compile_slice(struct future_compiler *compiler, Dwarf_Die *item, uint32_t start_at,
				      uint32_t length_at, enum standing standing)
{
	const struct await_row slice = {
		.op = OP_SLICE,
		.size = sizeof(uint64_t),
		.at = start_at,
		.value = length_at,
		.stride =
			dwarf_tag(item) == DW_TAG_pointer_type ? sizeof(uint64_t) : rust_number(item, DW_AT_byte_size),
	};
	if (dwarf_tag(item) == DW_TAG_array_type)
		return row_opaque(standing);
	return row_before(compiler->table, slice, compile_type(compiler, item, standing));
}

struct await_row compile_pointer(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	Dwarf_Die target;
	struct rust_member start, extra;
	if (dwarf_tag(type) == DW_TAG_pointer_type && rust_type_of(type, &target))
		return row_pointer(compiler->table, compile_type(compiler, &target, standing));
	if (rust_member(type, "pointer", &start) && rust_member(type, "vtable", &extra) &&
	    extra.offset == start.offset + sizeof(uint64_t) && rust_type_of(&start.type, &target))
		return row_at(start.offset, compile_dyn(compiler, &target, standing));
	if (rust_member(type, "data_ptr", &start) && rust_member(type, "length", &extra) &&
	    strchr(rust_name(type), '[') && rust_type_of(&start.type, &target))
		return compile_slice(compiler, &target, start.offset, extra.offset, standing);
	return row_opaque(standing);
}

struct await_row compile_vec(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	Dwarf_Die item;
	struct rust_member start, length;
	if (!rust_argument(type, &item) || !rust_member(type, "len", &length) || !rust_member(type, "buf", &start) ||
	    !rust_pointer_inside(&start))
		return row_opaque(standing);
	return compile_slice(compiler, &item, start.offset, length.offset, standing);
}

struct await_row compile_array(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	Dwarf_Die item, range;
	if (!rust_type_of(type, &item) || dwarf_child(type, &range) != 0 || dwarf_tag(&item) == DW_TAG_array_type)
		return row_opaque(standing);
	const uint64_t count = rust_number(&range, DW_AT_count);
	const uint64_t stride =
		dwarf_tag(&item) == DW_TAG_pointer_type ? sizeof(uint64_t) : rust_number(&item, DW_AT_byte_size);
	const struct await_row each = compile_type(compiler, &item, standing);
	AUTO_VEC struct await_rows items = { 0 };
	for (uint64_t i = 0; !row_is_nothing(each) && i < count && i <= AWAIT_MEMBERS; i++)
		VEC_PUSH(&items, i < AWAIT_MEMBERS ? row_at(i * stride, each) : row_leaf(ROW_MORE));
	return row_fork(compiler->table, &items);
}

/* Each future is in a node of its own. Wakers share the nodes, but only the owner of the list touches the futures. */
struct await_row compile_unordered(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	struct future_table *table = compiler->table;
	Dwarf_Die node;
	struct rust_member head, future, next;
	if (!rust_member(type, "head_all", &head) || !rust_pointer_inside(&head) || !rust_type_of(&head.type, &node) ||
	    !rust_member(&node, "future", &future) || !rust_member(&node, "next_all", &next))
		return row_under(table, compile_frame(compiler, type, standing), row_leaf(MARK_NOT_FOLLOWED));
	const struct await_row member = compile_member(compiler, &future, standing);
	if (row_is_nothing(member))
		return member;
	const uint32_t fork = future_table_add(table, (struct await_row){ .op = OP_FORK, .count = 2 });
	const struct await_row link = { .op = OP_LINK, .size = sizeof(uint64_t), .first = fork };
	table->rows.items[fork].first = fork + 1;
	future_table_add(table, member);
	future_table_add(table, row_at(next.offset, link));
	return row_at(head.offset, link);
}
