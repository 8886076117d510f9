/*
 * The table (.gopclntab) has a record for each function, which leads to a run-length list of how far the stack pointer
 * is below its value on entry. Where the return address and the frame pointer are follows from Go's calling convention.
 */
#include "binary/unwind/go.h"

#include "base/text.h"
#include "binary/symbol/go_table.h"
#include "binary/unwind/idioms.h"

enum { NAME_AT = 4, DELTAS_AT = 16, LONGEST_FIRST_INSTRUCTION = 7 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

static bool tail_at(struct reader bytes, uint64_t offset, struct reader *out)
{
	return reader_seek(&bytes, offset) && read_slice(&bytes, reader_left(&bytes), out);
}

bool go_frames_open(const struct elf_file *file, struct go_frames *out)
{
	struct go_table table;
	if (!go_table_find(file, &table))
		return false;
	*out = (struct go_frames){
		.file = file,
		.text = table.text,
		.instruction_unit = table.header.instruction_size,
		.flags_at = table.header.magic == GO_1_18_MAGIC ? 37 : 41,
		.function_count = table.header.function_count,
	};
	return tail_at(table.bytes, table.header.names_offset, &out->names) &&
	       tail_at(table.bytes, table.header.functions_offset, &out->functions) &&
	       tail_at(table.bytes, table.header.values_offset, &out->deltas) &&
	       out->function_count < reader_left(&out->functions) / 8;
}

static const char *name_of(const struct go_frames *frames, uint64_t record)
{
	struct reader table = frames->functions, names = frames->names;
	uint32_t name_at;
	const char *name;
	bool found = reader_seek(&table, record + NAME_AT) && read_u32(&table, &name_at) &&
		     reader_seek(&names, name_at) && read_string(&names, &name);
	return found ? name : "";
}

/* Go flags only the function that these lead to. A library's are called by the loader. */
static bool is_entry_point(const char *name)
{
	return text_starts_with(name, "_rt0_") && !strstr(name, "_lib");
}

static void describe_switch(const struct go_frames *frames, const char *name, struct go_function *function)
{
	/* A later change of sp is a push, which saves no frame pointer. */
	struct go_function ahead = *function;
	bool makes_frame = go_next_row(frames, &ahead) && ahead.row_end - ahead.start <= LONGEST_FIRST_INSTRUCTION &&
			   ahead.row_end < ahead.end;
	struct reader rest, code;
	/* A goroutine that has called mcall() is parked, and may be running on another thread by now. */
	function->is_root = text_equal(name, "runtime.mcall") || text_equal(name, "runtime.clone");
	function->has_frame = makes_frame && !function->is_root && elf_bytes_at(frames->file, function->start, &rest) &&
			      read_slice(&rest, function->end - function->start, &code) &&
			      !code_drops_go_frame_pointer(code);
	function->is_cgo_gate = !function->has_frame && text_equal(name, "runtime.asmcgocall");
}

bool go_read_function(const struct go_frames *frames, size_t index, struct go_function *out)
{
	struct reader table = frames->functions;
	uint32_t start, record, end, deltas_at;
	*out = (struct go_function){ .frame_size = -1 };
	if (!reader_seek(&table, 8 * index) || !read_u32(&table, &start) || !read_u32(&table, &record) ||
	    !read_u32(&table, &end) || !reader_seek(&table, (uint64_t)record + DELTAS_AT) ||
	    !read_u32(&table, &deltas_at) || !reader_seek(&table, (uint64_t)record + frames->flags_at) ||
	    !read_u8(&table, &out->flags))
		return false;
	out->start = out->row_start = out->row_end = frames->text + start;
	out->end = frames->text + end;
	const char *name = name_of(frames, record);
	out->is_injected = text_equal(name, "runtime.asyncPreempt");
	out->is_called_by_c = text_equal(name, "crosscall2");
	out->flags |= is_entry_point(name) ? FLAG_TOP_FRAME : 0;
	/* C functions that Go's linker has placed have a record, but no list. */
	if (!deltas_at || !tail_at(frames->deltas, deltas_at, &out->deltas))
		return false;
	if (out->flags & FLAG_WRITES_SP)
		describe_switch(frames, name, out);
	return true;
}

bool go_next_row(const struct go_frames *frames, struct go_function *function)
{
	uint64_t zigzag, length;
	if (!read_uleb128(&function->deltas, &zigzag) || (!zigzag && function->row_end != function->start) ||
	    !read_uleb128(&function->deltas, &length) || !length || length > UINT32_MAX)
		return false;
	function->frame_size = (int32_t)((uint64_t)function->frame_size + (zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1));
	function->row_start = function->row_end;
	function->row_end += length * frames->instruction_unit;
	return function->row_end <= function->end && function->frame_size >= 0 && function->frame_size < INT32_MAX / 2;
}

static struct unwind_rule frame_rule(const struct go_function *function, enum rule_kind kind)
{
	int32_t size = function->frame_size;
	struct unwind_rule rule = { .kind = kind, .cfa_register = UNWIND_SP };
#ifdef UNWIND_X86_64
	rule.cfa_offset = size + 8;
	rule.ra_offset = -8;
	rule.flags = RA_AT_CFA | (size ? FP_AT_CFA : 0);
	rule.fp_offset = size ? -16 : 0;
#else
	/* The link register is at the bottom of the frame, and the frame pointer just below it. */
	rule.cfa_offset = size;
	rule.ra_offset = size ? -size : UNWIND_RA;
	rule.flags = size ? RA_AT_CFA | FP_AT_CFA : 0;
	rule.fp_offset = size ? -size - 8 : 0;
	if (size && function->is_called_by_c) {
		rule.ra_offset = -8;
		rule.fp_offset = -16;
	}
#endif
	rule.flags |= function->is_injected ? RA_INJECTED : 0;
	return rule;
}

struct unwind_rule go_rule(const struct go_function *function)
{
	if (function->flags & FLAG_TOP_FRAME)
		return (struct unwind_rule){ .kind = RULE_OUTERMOST };
	if (!(function->flags & FLAG_WRITES_SP) || (function->has_frame && !function->frame_size))
		return frame_rule(function, RULE_CFA);
	/* On arm64 the frame pointer is just below the frame, and on x86-64 just below the return address. */
	if (function->has_frame)
		return (struct unwind_rule){ .kind = RULE_STACK_SWITCH,
					     .cfa_offset = UNWIND_RA == UNWIND_PC ? 16 : function->frame_size + 8 };
	/* The frame pointer would skip its caller, or be stale. */
	return (struct unwind_rule){ .kind = function->is_root ? RULE_STACK_START : RULE_STACK_LEFT };
}

struct unwind_rule go_cgo_rule(const struct go_function *function)
{
	return frame_rule(function, RULE_CGO);
}
