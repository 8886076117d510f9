/* Futures of libraries whose state says which members they poll. */
#include <dwarf.h>

#include "base/text.h"
#include "binary/future/compile_parts.h"

enum { POINTERS_MAX = 4, MASK_BITS = 64 };

/* Goes to what a pointer, or a pointer to one, points to. Returns how many there were. */
static unsigned dereference(Dwarf_Die *type)
{
	unsigned count = 0;
	while (count < POINTERS_MAX && dwarf_tag(type) == DW_TAG_pointer_type && rust_type_of(type, type))
		count++;
	return count;
}

/* axum races each connection against its shutdown. Like the timer of a timeout, that is not what the time goes on. */
static bool is_shutdown_signal(struct future_compiler *compiler, Dwarf_Die *closure, Dwarf_Die *branch)
{
	AUTO_FREE char *owner = compile_spelling(compiler, closure);
	AUTO_FREE char *spelling = compile_spelling(compiler, branch);
	const char *watch = strstr(spelling, "Fuse<tokio::sync::watch::");
	return text_starts_with(owner, "axum::serve::") && watch && strstr(watch, "::closed::");
}

/* tokio's select! captures a tuple of its branches, and a bit for each that is disabled or done. */
static bool compile_tokio_select(struct future_compiler *compiler, Dwarf_Die *closure, struct await_row *out)
{
	struct future_table *table = compiler->table;
	struct rust_member mask, futures;
	if (!rust_member(closure, "_ref__disabled", &mask) || !rust_member(closure, "_ref__futures", &futures) ||
	    dereference(&mask.type) != 1)
		return false;
	const uint64_t mask_size = rust_number(&mask.type, DW_AT_byte_size);
	unsigned pointers = dereference(&futures.type);
	AUTO_VEC struct rust_members members = { 0 };
	rust_members(&futures.type, &members);
	if (rust_name(&futures.type)[0] != '(' || mask_size > sizeof(uint64_t) || members.count > MASK_BITS)
		return false;
	AUTO_VEC struct await_rows branches = { 0 };
	for (size_t i = 0; i < members.count; i++) {
		const struct await_row unless = { .op = OP_UNLESS, .value = 1ULL << i };
		if (!is_shutdown_signal(compiler, closure, &members.items[i].type))
			VEC_PUSH(&branches,
				 row_before(table, unless, compile_member(compiler, &members.items[i], AWAITED)));
	}
	struct await_row row = row_fork(table, &branches);
	while (pointers--)
		row = row_pointer(table, row);
	const struct await_row read = {
		.op = OP_MASK, .size = sizeof(uint64_t), .at = mask.offset, .count = mask_size
	};
	*out = row_before(table, read, row_at(futures.offset, row));
	return true;
}

/* The name of what a capture is, or points to. */
static const char *captured_name(const struct rust_member *capture)
{
	Dwarf_Die type = capture->type;
	dereference(&type);
	if (text_starts_with(rust_name(&type), "Pin<") && rust_argument(&type, &type))
		dereference(&type);
	return rust_name(&type);
}

/* join! and try_join! keep each future in a MaybeDone: tokio's in a tuple, and those of futures one by one. */
static bool is_joined(const struct rust_member *capture)
{
	const char *name = captured_name(capture);
	return text_starts_with(name, "MaybeDone<") || text_starts_with(name, "TryMaybeDone<") ||
	       text_starts_with(name, "(tokio::future::maybe_done::MaybeDone<");
}

/* The select! of futures captures just its branches, by reference. It calls those that are expressions _0, _1... */
static bool is_futures_select(const struct rust_members *captures)
{
	bool has_sign = false;
	VEC_FOR (capture, captures) {
		if (!text_starts_with(capture->name, "_ref__") || !rust_is_exclusive(&capture->type))
			return false;
		const char *name = capture->name + strlen("_ref__");
		has_sign |= (name[0] == '_' && name[1] && !name[1 + strspn(name + 1, "0123456789")]) ||
			    text_starts_with(captured_name(capture), "Fuse<");
	}
	return has_sign;
}

struct await_row compile_poll_fn(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	struct rust_member closure;
	struct await_row row;
	if (standing != AWAITED || !rust_member(type, "f", &closure))
		return compile_unknown(compiler, type, standing);
	if (compile_tokio_select(compiler, &closure.type, &row))
		return row_at(closure.offset, row);

	AUTO_VEC struct rust_members captures = { 0 };
	AUTO_VEC struct await_rows branches = { 0 };
	AUTO_FREE char *spelling = compile_spelling(compiler, type);
	rust_members(&closure.type, &captures);
	const bool is_select = text_starts_with(spelling, "futures_util::") && is_futures_select(&captures);
	VEC_FOR (capture, &captures) {
		if (is_select || is_joined(capture))
			VEC_PUSH(&branches, compile_member(compiler, capture, AWAITED));
	}
	if (!branches.count)
		return compile_unknown(compiler, type, standing);
	return row_at(closure.offset, row_fork(compiler->table, &branches));
}

/* `then` if the member is the variant `name`, else `otherwise`. Neither is moved to the member. */
static struct await_row compile_test(struct future_compiler *compiler, struct rust_member *member, const char *name,
				     struct await_row then, struct await_row otherwise)
{
	AUTO(rust_enum_deinit) struct rust_enum choice;
	AUTO_VEC struct await_rows cases = { 0 };
	if (!rust_enum_init(&choice, &member->type) || !choice.variants.count)
		return row_leaf(MARK_NOT_FOLLOWED);
	choice.tag_offset += member->offset;
	VEC_FOR (variant, &choice.variants)
		VEC_PUSH(&cases, text_equal(variant->body.name, name) ? then : otherwise);
	return compile_switch(compiler, &choice, cases.items);
}

/* Some versions keep a future that has finished. */
struct await_row compile_zip(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	static const char *const sides[][2] = { { "future1", "output1" }, { "future2", "output2" } };
	AUTO_VEC struct await_rows branches = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
		struct rust_member future, output;
		if (!rust_member(type, sides[i][0], &future) || !rust_member(type, sides[i][1], &output))
			return compile_unknown(compiler, type, standing);
		VEC_PUSH(&branches, compile_test(compiler, &output, "None", compile_member(compiler, &future, standing),
						 row_nothing()));
	}
	return row_fork(compiler->table, &branches);
}

/* A server's connection reads a request, then polls the service's future, and then writes the response. */
struct await_row compile_connection(struct future_compiler *compiler, Dwarf_Die *type, enum standing standing)
{
	struct future_table *table = compiler->table;
	struct rust_member writing, body, boxed, in_flight = { 0 };
	if (!rust_member(type, "conn.state.writing", &writing) || !rust_member(type, "body_rx", &body) ||
	    !rust_member(type, "dispatch.in_flight", &boxed) || !rust_pointer_inside(&boxed) ||
	    !rust_type_of(&boxed.type, &in_flight.type))
		return compile_unknown(compiler, type, standing);
	const struct await_row serving = compile_test(compiler, &in_flight, "None", row_leaf(MARK_IDLE_CONNECTION),
						      compile_member(compiler, &in_flight, AWAITED));
	const struct await_row sending = row_under(table, MARK_SENDING, compile_member(compiler, &body, STORED));
	return row_under(
		table, compile_frame(compiler, type, AWAITED),
		compile_test(compiler, &writing, "Init", row_at(boxed.offset, row_pointer(table, serving)), sending));
}
