/*
 * Thread-local variables and associative arrays. A key is the variable's id, then the thread if it is thread-local,
 * then the packed subscripts, then zeros. Variables of one size share a hash map, but thread-local ones never
 * with global ones, whose races (see bpf/d/dynamic.c) must not reach them.
 */
#include "d/compile/lower.h"

/* A program may use 64 maps in all. The sizes that come after these many share the last of their scope. */
enum { MOST_MAPS = 16 };
/* What the kernel adds to each element, which counts against dynvarsize. */
enum { ELEMENT_OVERHEAD = 48 };

static uint64_t key_header_size(const struct variable *variable)
{
	return variable->scope == SCOPE_THREAD ? 16 : 8;
}

static uint32_t choose_map(struct compiled_script *script, const struct variable *variable)
{
	uint32_t key_size = key_header_size(variable) + packed_size_of_all(&variable->keys);
	uint32_t value_size = align_up(MAX(type_size(variable->type), 1), 8);
	bool is_thread_local = variable->scope == SCOPE_THREAD;
	struct dynamic_map *last = NULL;
	VEC_FOR (map, &script->dynamic_maps) {
		if (map->is_thread_local != is_thread_local)
			continue;
		if (map->key_size == key_size && map->value_size == value_size)
			return map - script->dynamic_maps.items;
		last = map;
	}
	if (!last || script->dynamic_maps.count < MOST_MAPS) {
		const char *symbol = arena_printf(&script->arena, "dynamic%zu", script->dynamic_maps.count);
		ARENA_PUSH(&script->arena, &script->dynamic_maps, { symbol, .is_thread_local = is_thread_local });
		last = VEC_LAST(&script->dynamic_maps);
	}
	last->key_size = MAX(last->key_size, key_size);
	last->value_size = MAX(last->value_size, value_size);
	return last - script->dynamic_maps.items;
}

void plan_dynamic_maps(struct compiled_script *script, const struct d_options *options)
{
	VEC_FOR (entry, &script->script.program->variables) {
		const struct variable *variable = *entry;
		if (is_dynamic(variable))
			script->variable_places[variable->id] = choose_map(script, variable);
	}
	VEC_FOR (map, &script->dynamic_maps) {
		uint64_t size = (uint64_t)map->key_size + map->value_size + ELEMENT_OVERHEAD;
		map->capacity = MIN(options->dynvarsize.value / size, INT32_MAX);
	}
}

struct dynamic_access dynamic_begin(struct lowerer *lowerer, const struct expr *expr)
{
	const struct variable *variable = expr->variable.variable;
	const struct compiled_script *script = lowerer->script;
	const struct dynamic_map *map = &script->dynamic_maps.items[script->variable_places[variable->id]];
	uint64_t header = key_header_size(variable);

	struct packer key = packer_new(lowerer, header, map->key_size);
	store_bytes(lowerer, key.start, 8, ir_constant(variable->id));
	zero_bytes(lowerer, key.next, map->key_size - header);
	if (variable->scope == SCOPE_THREAD)
		ir_call(lowerer->ir, "thread_key", IR_ARGUMENTS(firing_offset(lowerer), offset_of(lowerer, key.start)));
	VEC_FOR (subscript, &expr->variable.keys)
		pack_expression(lowerer, &key, *subscript);
	return (struct dynamic_access){ variable, map, key.start };
}

static struct ir_value call(struct lowerer *lowerer, const char *function, const struct dynamic_access *access,
			    struct ir_arguments more)
{
	struct ir_arguments arguments = IR_ARGUMENTS(ir_linked(lowerer->ir, IR_POINTER, access->map->symbol, 0),
						     pointer_to(lowerer, access->key));
	for (size_t i = 0; i < more.count; i++)
		arguments.values[arguments.count++] = more.values[i];
	return ir_call(lowerer->ir, function, arguments);
}

/* A map cannot be made with no room at all, so that case is settled here. */
static void call_to_store(struct lowerer *lowerer, const char *function, const struct dynamic_access *access,
			  struct ir_arguments more)
{
	if (access->map->capacity)
		call(lowerer, function, access, more);
	else
		ir_call(lowerer->ir, "count_drop", IR_ARGUMENTS(ir_constant(DROP_DYNAMIC)));
}

struct ir_value dynamic_load(struct lowerer *lowerer, const struct dynamic_access *access)
{
	/* Through memory, or the verifier would follow "absent, so 0" as a path of its own to the clause's end. */
	struct ir_value value = ir_variable(lowerer->ir);
	const char *function = access->map->is_thread_local ? "dynamic_load" : "dynamic_load_shared";
	ir_assign(lowerer->ir, value, call(lowerer, function, access, IR_NO_ARGUMENTS));
	return value;
}

void dynamic_free(struct lowerer *lowerer, const struct dynamic_access *access)
{
	call(lowerer, "dynamic_free", access, IR_NO_ARGUMENTS);
}

void dynamic_store(struct lowerer *lowerer, const struct dynamic_access *access, struct ir_value value)
{
	struct ir_function *ir = lowerer->ir;
	ir_label is_zero = ir_new_label(ir);
	ir_label done = ir_new_label(ir);
	struct reference copy = new_temporary(lowerer, access->map->value_size);
	ir_branch(ir, IR_EQ, value, ir_constant(0), is_zero);
	store_bytes(lowerer, copy, 8, value);
	call_to_store(lowerer, access->map->is_thread_local ? "dynamic_store" : "dynamic_store_shared", access,
		      IR_ARGUMENTS(pointer_to(lowerer, copy)));
	ir_jump(ir, done);
	ir_place(ir, is_zero);
	dynamic_free(lowerer, access);
	ir_place(ir, done);
}

struct reference dynamic_fetch(struct lowerer *lowerer, const struct dynamic_access *access)
{
	const struct type *type = access->variable->type;
	struct reference copy = new_temporary(lowerer, access->map->value_size);
	ir_label found = ir_new_label(lowerer->ir);
	struct ir_value exists = call(lowerer, "dynamic_fetch", access,
				      IR_ARGUMENTS(pointer_to(lowerer, copy), ir_constant((int64_t)type_size(type))));
	ir_branch(lowerer->ir, IR_NE, exists, ir_constant(0), found);
	zero_bytes(lowerer, copy, type_size(type));
	ir_place(lowerer->ir, found);
	return copy;
}

void dynamic_update(struct lowerer *lowerer, const struct dynamic_access *access, struct reference copy,
		    uint64_t offset, uint64_t size)
{
	call_to_store(
		lowerer, "dynamic_update", access,
		IR_ARGUMENTS(pointer_to(lowerer, copy), ir_constant((int64_t)offset), ir_constant((int64_t)size)));
}
