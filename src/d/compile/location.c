/* Reading, writing and copying memory, in whichever space it is. */
#include "d/compile/lower.h"

#include <string.h>

/* Globals and literals that are this close share a pointer. An instruction's offset reaches twice as far. */
enum { SHARED_POINTER_REACH = 16 << 10 };

/* A number in binary, with a prefix and a NUL: the runtime writes such results before it cuts them to strsize. */
enum { SMALLEST_STRING_ROOM = 72 };

struct reference new_temporary(struct lowerer *lowerer, uint64_t size)
{
	struct reference location = { SPACE_FRAME, .displacement = (int64_t)lowerer->temporaries_top };
	lowerer->temporaries_top += align_up(size, 8);
	lowerer->frame_size = MAX(lowerer->frame_size, lowerer->temporaries_top);
	return location;
}

struct reference new_temporary_for(struct lowerer *lowerer, const struct type *type)
{
	return new_temporary(lowerer, MAX(type_size(type), type->kind == TYPE_STRING ? SMALLEST_STRING_ROOM : 8));
}

void release_temporaries(struct lowerer *lowerer, uint64_t top)
{
	lowerer->temporaries_top = MAX(top, lowerer->temporaries_floor);
}

struct reference constant_location(struct lowerer *lowerer, const void *bytes, size_t size)
{
	struct buf *literals = &lowerer->script->literals;
	bool added;
	struct table_entry *entry = table_insert(lowerer->literals, bytes, size, &added);
	if (added) {
		entry->number = lowerer->script->globals_end + literals->size;
		buf_add(literals, bytes, size);
		buf_repeat(literals, '\0', 8 - size % 8);
	}
	return (struct reference){ SPACE_MEMORY, .displacement = (int64_t)entry->number };
}

struct reference literal_location(struct lowerer *lowerer, const char *text)
{
	return constant_location(lowerer, text, strnlen(text, lowerer->strsize - 1));
}

/* The offset or address, whichever the space has. */
static struct ir_value sum_of(struct lowerer *lowerer, struct reference location)
{
	return ir_add_constant(lowerer->ir, location.base, location.displacement);
}

struct ir_value offset_of(struct lowerer *lowerer, struct reference location)
{
	if (location.space == SPACE_FRAME)
		location.base = firing_offset(lowerer);
	return sum_of(lowerer, location);
}

/* A pointer, and what is left to add to it. */
static struct ir_value pointer_near(struct lowerer *lowerer, struct reference location, int32_t *offset)
{
	*offset = 0;
	if (location.space == SPACE_FRAME) {
		*offset = (int32_t)location.displacement;
		return IR_FRAME;
	}
	struct ir_value sum = sum_of(lowerer, location);
	if (!ir_is_constant(sum))
		return ir_index(lowerer->ir, "memory", "memory_mask", sum);
	*offset = (int32_t)(sum.constant % SHARED_POINTER_REACH);
	return ir_linked(lowerer->ir, IR_POINTER, "memory", (int32_t)sum.constant - *offset);
}

struct ir_value pointer_to(struct lowerer *lowerer, struct reference location)
{
	int32_t offset;
	struct ir_value pointer = pointer_near(lowerer, location, &offset);
	return ir_add_constant(lowerer->ir, pointer, offset);
}

static bool is_own(struct reference location)
{
	return location.space == SPACE_FRAME || location.space == SPACE_MEMORY;
}

struct ir_value kernel_address_of(struct lowerer *lowerer, struct reference location)
{
	if (!is_own(location))
		return sum_of(lowerer, location);
	/* The pointer may be kept in a variable, so what it points to must outlast the statement. */
	lowerer->temporaries_floor = lowerer->temporaries_top;
	struct ir_value offset = offset_of(lowerer, location);
	return ir_call(lowerer->ir, "memory_address", IR_ARGUMENTS(firing_offset(lowerer), offset));
}

static void call_faulting(struct lowerer *lowerer, const char *function, struct reference to, struct reference from,
			  uint64_t size)
{
	struct ir_value address = sum_of(lowerer, from);
	struct ir_value offset = offset_of(lowerer, to);
	ir_call(lowerer->ir, function, IR_ARGUMENTS(firing_offset(lowerer), offset, address, ir_constant(size)));
	check_fault(lowerer);
}

/* The commonest thing that D does, so it calls the helper itself. */
static void read_kernel(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t size)
{
	struct ir_function *ir = lowerer->ir;
	struct ir_value address = sum_of(lowerer, from);
	ir_store(ir, IR_FRAME, FIRING(fault.value), 8, address);
	ir_store(ir, IR_FRAME, FIRING(fault.action), 4, ir_constant(lowerer->action_number));
	struct ir_value failed = ir_helper(ir, IR_NUMBER, BPF_FUNC_probe_read_kernel,
					   IR_ARGUMENTS(pointer_to(lowerer, to), ir_constant(size), address));
	ir_branch(ir, IR_NE, failed, ir_constant(0), lowerer->bad_address);
}

/* The widest access that fits. */
static unsigned piece_of(uint64_t size)
{
	return size >= 8 ? 8 : size >= 4 ? 4 : size >= 2 ? 2 : 1;
}

struct ir_value load_bytes(struct lowerer *lowerer, struct reference location, unsigned size)
{
	struct ir_function *ir = lowerer->ir;
	if (!is_own(location)) {
		struct reference copy = new_temporary(lowerer, 8);
		copy_bytes(lowerer, copy, location, size);
		location = copy;
	}
	int32_t offset;
	struct ir_value pointer = pointer_near(lowerer, location, &offset);
	if (size >= 8 || size == piece_of(size))
		return ir_load(ir, pointer, offset, size);
	return ir_binary(ir, IR_AND, ir_load(ir, pointer, offset, 8), ir_constant(((int64_t)1 << 8 * size) - 1));
}

struct reference writable(struct lowerer *lowerer, struct reference location, uint64_t size)
{
	if (is_own(location))
		return location;
	struct ir_value address = sum_of(lowerer, location);
	struct ir_value offset = ir_call(lowerer->ir, "writable_offset",
					 IR_ARGUMENTS(firing_offset(lowerer), address, ir_constant(size)));
	check_fault(lowerer);
	return (struct reference){ SPACE_MEMORY, offset };
}

void store_bytes(struct lowerer *lowerer, struct reference location, unsigned size, struct ir_value value)
{
	int32_t offset;
	struct ir_value pointer = pointer_near(lowerer, location, &offset);
	for (unsigned done = 0; done < size; done += piece_of(size - done))
		ir_store(lowerer->ir, pointer, offset + (int32_t)done, piece_of(size - done),
			 ir_binary(lowerer->ir, IR_SHR, value, ir_constant(8 * done)));
}

void note_size(struct lowerer *lowerer, uint64_t size)
{
	lowerer->script->largest_value = MAX(lowerer->script->largest_value, MIN(size, UINT32_MAX));
}

static void copy_inline(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t size)
{
	int32_t to_offset;
	int32_t from_offset;
	struct ir_value target = pointer_near(lowerer, to, &to_offset);
	struct ir_value source = pointer_near(lowerer, from, &from_offset);
	for (int32_t done = 0; done < (int32_t)size; done += (int32_t)piece_of(size - done)) {
		unsigned piece = piece_of(size - done);
		ir_store(lowerer->ir, target, to_offset + done, piece,
			 ir_load(lowerer->ir, source, from_offset + done, piece));
	}
}

void copy_bytes(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t size)
{
	note_size(lowerer, size);
	if (from.space == SPACE_USER)
		call_faulting(lowerer, "read_user", to, from, size);
	else if (from.space == SPACE_KERNEL)
		read_kernel(lowerer, to, from, size);
	else if (size <= LARGEST_INLINE_COPY)
		copy_inline(lowerer, to, from, size);
	else
		ir_call(lowerer->ir, "memory_copy",
			IR_ARGUMENTS(offset_of(lowerer, to), offset_of(lowerer, from), ir_constant(size)));
}

void zero_bytes(struct lowerer *lowerer, struct reference to, uint64_t size)
{
	note_size(lowerer, size);
	if (size > LARGEST_INLINE_COPY) {
		ir_call(lowerer->ir, "memory_zero", IR_ARGUMENTS(offset_of(lowerer, to), ir_constant(size)));
		return;
	}
	for (uint64_t done = 0; done < size; done += 8)
		store_bytes(lowerer, displaced(to, (int64_t)done), MIN(size - done, 8), ir_constant(0));
}

void copy_string(struct lowerer *lowerer, struct reference to, struct reference from, uint64_t limit)
{
	if (is_own(from))
		ir_call(lowerer->ir, "string_copy_part",
			IR_ARGUMENTS(offset_of(lowerer, to), offset_of(lowerer, from), ir_constant(limit)));
	else
		call_faulting(lowerer, from.space == SPACE_USER ? "read_user_string" : "read_kernel_string", to, from,
			      limit);
}

struct reference copy_to_temporary(struct lowerer *lowerer, const struct type *type, struct reference from)
{
	struct reference copy = new_temporary_for(lowerer, type);
	if (type->kind == TYPE_STRING)
		copy_string(lowerer, copy, from, lowerer->strsize - 1);
	else
		copy_bytes(lowerer, copy, from, type_size(type));
	return copy;
}
