/*
 * Thread-local variables and associative arrays: see src/abi/dynamic.h. A thread's scalars are words of its own entry,
 * which a firing looks up once. Every other variable has an entry for each key.
 */
#include "abi/dynamic.h"
#include "d/compile/lower.h"

/* Every thread that sets one pays for them all, so further ones get entries of their own. */
enum { LARGEST_THREAD = 64 * 8 };
enum { THREAD_VALUE_OFFSET = sizeof(struct dynamic_node) + THREAD_KEY_SIZE };
#define HAS_OWN_ENTRY UINT32_MAX

static uint32_t value_size_of(const struct variable *variable)
{
	return align_up(MAX(type_size(variable->type), 1), 8);
}

static uint32_t largest_key_of(const struct variable *variable)
{
	return sizeof(struct dynamic_key) + packed_size_of_all(&variable->keys);
}

void place_dynamic_variable(struct compiled_script *script, const struct variable *variable)
{
	uint32_t size = largest_key_of(variable) + value_size_of(variable);
	script->variable_places[variable->id] = HAS_OWN_ENTRY;
	script->thread_size = MAX(script->thread_size, sizeof(uint64_t)); /* Its start time. */
	if (!variable->keys.count && fits_register(variable->type) && script->thread_size < LARGEST_THREAD) {
		script->variable_places[variable->id] = script->thread_size;
		script->thread_size += 8;
	} else {
		script->has_elements = true;
		script->threads_own_entries |= variable->scope == SCOPE_THREAD;
		script->has_other_keys |= variable->keys.count != 1 || !fits_register(variable->keys.items[0]) ||
					  packed_size(variable->keys.items[0]) != 8;
		script->has_wide_values |= value_size_of(variable) > 8;
	}
	script->has_thread_locals |= variable->scope == SCOPE_THREAD;
	script->largest_entry =
		MAX(script->largest_entry, MAX(size, sizeof(struct dynamic_key) + 8 + script->thread_size));
	script->largest_value = MAX(script->largest_value, script->largest_entry);
}

static uint32_t place_in_thread(const struct lowerer *lowerer, const struct dynamic_access *access)
{
	return lowerer->script->variable_places[access->variable->id];
}

static struct reference key_of(const struct dynamic_access *access)
{
	return displaced(access->search, sizeof(struct dynamic_search));
}

struct dynamic_access dynamic_begin(struct lowerer *lowerer, const struct expr *expr)
{
	const struct variable *variable = expr->variable.variable;
	struct dynamic_access access = { .variable = variable };
	if (place_in_thread(lowerer, &access) != HAS_OWN_ENTRY)
		return access;

	access.search = new_temporary(lowerer, sizeof(struct dynamic_search));
	struct packer key = packer_new(lowerer, 0, largest_key_of(variable));
	pack_word(lowerer, &key, ir_constant(((int64_t)variable->id + 1) << SIZE_CLASS_BITS << 32));
	VEC_FOR (subscript, &expr->variable.keys)
		pack_expression(lowerer, &key, *subscript);
	access.key_size = packer_size(lowerer, &key);
	return access;
}

static struct ir_value thread_entry(struct lowerer *lowerer)
{
	return ir_load(lowerer->ir, IR_FRAME, FIRING(thread), 4);
}

/* Room for a search, which is over when the next temporary is made. */
static struct ir_value thread_search(struct lowerer *lowerer)
{
	uint64_t top = lowerer->temporaries_top;
	struct ir_value search = offset_of(lowerer, new_temporary(lowerer, sizeof(struct thread_search)));
	release_temporaries(lowerer, top);
	return search;
}

static void find_thread(struct lowerer *lowerer)
{
	struct ir_function *ir = lowerer->ir;
	if (ir->facts & FACT_THREAD)
		return;
	ir_label found = ir_new_label(ir);
	ir_branch(ir, IR_UGT, thread_entry(lowerer), ir_constant(NO_THREAD), found);
	struct ir_value is_recalled = ir_call(ir, "thread_recall", IR_ARGUMENTS(firing_offset(lowerer)));
	ir_branch(ir, IR_NE, is_recalled, ir_constant(0), found);
	ir_call(ir, "thread_find", IR_ARGUMENTS(firing_offset(lowerer), thread_search(lowerer)));
	ir_place(ir, found);
	ir->facts |= FACT_THREAD;
}

/* Unless `is_needed` is other than 0, a thread that has no entry does not get one. */
static void add_thread(struct lowerer *lowerer, struct ir_value is_needed)
{
	if (!ir_is_constant(is_needed) || is_needed.constant)
		ir_call(lowerer->ir, "thread_add",
			IR_ARGUMENTS(firing_offset(lowerer), thread_search(lowerer), is_needed));
}

/* Jumps if the thread has an entry in the first block, as nearly all do. */
static ir_label branch_if_thread_is_near(struct lowerer *lowerer)
{
	struct ir_function *ir = lowerer->ir;
	find_thread(lowerer);
	ir_label is_near = ir_new_label(ir);
	ir_branch(ir, IR_ULT, ir_add_constant(ir, thread_entry(lowerer), -(NO_THREAD + 1)),
		  ir_constant(BLOCK_WORDS - (NO_THREAD + 1)), is_near);
	return is_near;
}

static struct ir_value near_thread(struct lowerer *lowerer)
{
	struct ir_value offset = ir_binary(lowerer->ir, IR_SHL, thread_entry(lowerer), ir_constant(3));
	return ir_index(lowerer->ir, "dynamic", "block_mask", offset);
}

static struct ir_value load_from_thread(struct lowerer *lowerer, uint32_t place)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value value = ir_unknown_variable(ir);
	ir_label is_near = branch_if_thread_is_near(lowerer);
	ir_label done = ir_new_label(ir);
	ir_assign(ir, value, ir_call(ir, "thread_load", IR_ARGUMENTS(thread_entry(lowerer), ir_constant(place))));
	ir_jump(ir, done);
	ir_place(ir, is_near);
	ir_assign(ir, value, ir_load(ir, near_thread(lowerer), THREAD_VALUE_OFFSET + (int32_t)place, 8));
	ir_place(ir, done);
	return value;
}

static void store_in_thread(struct lowerer *lowerer, uint32_t place, struct ir_value value)
{
	struct ir_function *ir = lowerer->ir;
	ir_label is_near = branch_if_thread_is_near(lowerer);
	ir_label done = ir_new_label(ir);
	add_thread(lowerer, value);
	ir_call(ir, "thread_store", IR_ARGUMENTS(thread_entry(lowerer), ir_constant(place), value));
	ir_jump(ir, done);
	ir_place(ir, is_near);
	ir_store(ir, near_thread(lowerer), THREAD_VALUE_OFFSET + (int32_t)place, 8, value);
	ir_place(ir, done);
}

static struct ir_value call(struct lowerer *lowerer, const char *function, const struct dynamic_access *access,
			    bool creates, struct ir_arguments more)
{
	if (access->variable->scope == SCOPE_THREAD) {
		find_thread(lowerer);
		add_thread(lowerer, ir_constant(creates));
		store_bytes(lowerer, key_of(access), sizeof(uint32_t), thread_entry(lowerer));
	}
	struct ir_arguments arguments = IR_ARGUMENTS(offset_of(lowerer, access->search), access->key_size);
	for (size_t i = 0; i < more.count; i++)
		arguments.values[arguments.count++] = more.values[i];
	return ir_call(lowerer->ir, function, arguments);
}

struct ir_value dynamic_load(struct lowerer *lowerer, const struct dynamic_access *access)
{
	uint32_t place = place_in_thread(lowerer, access);
	if (place == HAS_OWN_ENTRY)
		return call(lowerer, "dynamic_load", access, false,
			    IR_ARGUMENTS(ir_constant(value_size_of(access->variable))));
	return load_from_thread(lowerer, place);
}

void dynamic_free(struct lowerer *lowerer, const struct dynamic_access *access)
{
	call(lowerer, "dynamic_free", access, false, IR_ARGUMENTS(ir_constant(value_size_of(access->variable))));
}

void dynamic_update(struct lowerer *lowerer, const struct dynamic_access *access, struct reference copy,
		    uint64_t offset, uint64_t size)
{
	call(lowerer, "dynamic_store", access, true,
	     IR_ARGUMENTS(offset_of(lowerer, copy), ir_constant(value_size_of(access->variable)),
			  ir_constant((int64_t)(offset << 32 | size))));
}

void dynamic_store(struct lowerer *lowerer, const struct dynamic_access *access, struct ir_value value)
{
	struct ir_function *ir = lowerer->ir;
	uint32_t place = place_in_thread(lowerer, access);
	if (place != HAS_OWN_ENTRY) {
		store_in_thread(lowerer, place, value);
		return;
	}
	if (ir_is_constant(value) && !value.constant) {
		dynamic_free(lowerer, access);
		return;
	}
	ir_label is_zero = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	struct reference copy = new_temporary(lowerer, 8);
	ir_branch(ir, IR_EQ, value, ir_constant(0), is_zero);
	store_bytes(lowerer, copy, 8, value);
	dynamic_update(lowerer, access, copy, 0, 8);
	ir_jump(ir, done);
	ir_place(ir, is_zero);
	dynamic_free(lowerer, access);
	ir_place(ir, done);
}

void dynamic_replace(struct lowerer *lowerer, const struct dynamic_access *access, struct reference value)
{
	dynamic_update(lowerer, access, value, 0, value_size_of(access->variable));
}

struct reference dynamic_fetch(struct lowerer *lowerer, const struct dynamic_access *access)
{
	uint32_t size = value_size_of(access->variable);
	if (size <= READ_WORDS * sizeof(uint64_t)) {
		dynamic_load(lowerer, access);
		return displaced(access->search, offsetof(struct dynamic_search, value));
	}
	struct reference copy = new_temporary(lowerer, size);
	ir_label found = ir_new_label(lowerer->ir);
	struct ir_value exists = call(lowerer, "dynamic_fetch", access, false,
				      IR_ARGUMENTS(offset_of(lowerer, copy), ir_constant(size)));
	ir_branch(lowerer->ir, IR_NE, exists, ir_constant(0), found);
	zero_bytes(lowerer, copy, size);
	ir_place(lowerer->ir, found);
	return copy;
}
