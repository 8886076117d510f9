/*
 * The walk takes the same compact steps as the one in the kernel. If it meets a frame that they cannot describe, it
 * starts again and carries every register, since the one that this frame needs may have been saved by any of its
 * callees.
 */
#include "stack/walk.h"

#include "abi/long_nop.h"
#include "abi/unwind.h"
#include "base/text.h"
#include "binary/object/instruction.h"
#include "binary/unwind/deduce.h"
#include "binary/unwind/full.h"
#include "binary/unwind/idioms.h"

#define BIT(number) ((uint64_t)1 << (number))
#define ALL_REGISTERS (BIT(UNWIND_REGISTERS) - 1)

struct unwind_memory {
	const struct walk *walk;
	enum stack_cut failure; /* Of the latest read that failed. */
};

struct walker {
	struct unwind_memory memory;
	struct unwind_cursor cursor;
	struct mapping mapping; /* The one that holds pc. */
	bool is_full;
	uint64_t known; /* In a full walk, a bit for each register. */
};

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, uint64_t *out)
{
	uint64_t value;
	enum stack_cut failure = memory->walk->read(memory->walk->context, address, &value);
	if (failure)
		memory->failure = failure;
	else
		*out = value;
	return !failure;
}

static bool read_for_full_step(void *memory, uint64_t address, uint64_t *out)
{
	return unwind_read(memory, address, out);
}

static enum unwind_step step_compact(struct unwind_cursor *cursor, const struct unwind_rule *rule,
				     struct unwind_memory *memory)
{
	return unwind_step(cursor, rule, memory);
}

static uint64_t place_of(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

static bool is_in_uprobe_page(const struct walk *walk, uint64_t address)
{
	struct mapping mapping;
	return space_mapping(walk->space, address, walk->time, &mapping) &&
	       text_equal(mapping.image->path, "[uprobes]");
}

static bool is_return_address(const struct walk *walk, uint64_t address)
{
	struct mapping mapping;
	if (is_in_uprobe_page(walk, address))
		return true;
	if (!space_mapping(walk->space, address - 1, walk->time, &mapping))
		return false;
	if (!mapping.image->elf)
		return true;
	struct reader code = mapping.image->elf->bytes;
	return reader_seek(&code, place_of(&mapping, address)) &&
	       (instruction_follows_call(mapping.image->elf->machine, code) || code_returns_from_signal(code) ||
		code_ends_context(code));
}

static enum verdict test_rule(void *context, const struct unwind_rule *rule)
{
	struct walker trial = *(struct walker *)context;
	if (rule->kind == RULE_OUTERMOST || rule_is_trampoline(rule))
		return VERDICT_RIGHT;
	enum unwind_step step = step_compact(&trial.cursor, rule, &trial.memory);
	if ((step == STEP_NO_MEMORY && trial.memory.failure == CUT_COPY) ||
	    (rule->flags & AFTER_CLONE && !trial.cursor.registers.value[0]))
		return VERDICT_UNTESTED;
	return step == STEP_CALLER && is_return_address(trial.memory.walk, trial.cursor.registers.value[UNWIND_PC])
		       ? VERDICT_RIGHT
		       : VERDICT_WRONG;
}

static struct unwind_rule find_rule(struct walker *walker, const struct stack_frame *frame)
{
	struct image *image = frame->image;
	if (image->kind == IMAGE_JIT) {
		uint64_t code = 0;
		if (!frame->is_return)
			unwind_read(&walker->memory, frame->place, &code);
		return generated_code_rule(code);
	}
	struct unwind_info *info = image_unwind_info(image);
	struct unwind_rule rule = unwind_rule_at(info, frame->place - frame->is_return);
	image_report_damage(image, walker->memory.walk->notices);
	if (!rule_needs_deducing(&rule, frame->is_return))
		return rule;
	struct deduction question = {
		.file = image->elf,
		.info = info,
		.offset = frame->place,
		.is_return = frame->is_return,
		.expect_frame_pointer = space_has_generated_code(walker->memory.walk->space),
		.test = test_rule,
		.context = walker,
	};
	return deduce_rule(image->deductions, &question);
}

static enum unwind_step step_full(struct walker *walker, const struct cfi_function *function)
{
	struct full_frame frame = { walker->cursor.registers, walker->known, read_for_full_step, &walker->memory };
	walker->memory.failure = CUT_NONE;
	if (!full_step(function, &frame))
		return walker->memory.failure ? STEP_NO_MEMORY : STEP_NO_RULE;
	const uint64_t *caller = frame.registers.value;
	if (!caller[UNWIND_PC])
		return STEP_OUTERMOST;
	enum unwind_step step = cursor_return(&walker->cursor, caller[UNWIND_PC], caller[UNWIND_SP], caller[UNWIND_FP]);
	frame.registers.value[UNWIND_PC] = walker->cursor.registers.value[UNWIND_PC];
	walker->cursor.registers = frame.registers;
	walker->known = (frame.known & ~BIT(UNWIND_RA)) | BIT(UNWIND_PC);
	return step;
}

static enum unwind_step step_frame(struct walker *walker, struct stack_frame *frame)
{
	struct unwind_rule rule = find_rule(walker, frame);
	struct cfi_function function;
	if (walker->is_full && (rule.kind == RULE_COMPLEX || rule.kind >= RULE_CFA) && !walker->cursor.sp_is_guess &&
	    frame->image->elf && unwind_cfi_at(frame->image->unwind, frame->place - frame->is_return, &function))
		return step_full(walker, &function);

	if (rule_is_trampoline(&rule))
		frame->is_return = false;
	enum unwind_step step = step_compact(&walker->cursor, &rule, &walker->memory);
	walker->known =
		walker->cursor.is_interrupted ? ALL_REGISTERS : BIT(UNWIND_PC) | BIT(UNWIND_SP) | BIT(UNWIND_FP);
	return step;
}

/* By the file, where it is a nop whatever the kernel has made of it. */
static bool is_long_nop(const struct walk *walk, uint64_t address)
{
	struct mapping mapping;
	if (!space_mapping(walk->space, address, walk->time, &mapping) || !mapping.image->elf ||
	    mapping.image->elf->machine != EM_X86_64)
		return false;
	struct reader code = mapping.image->elf->bytes, nop;
	return reader_seek(&code, place_of(&mapping, address)) && read_slice(&code, LONG_NOP_SIZE, &nop) &&
	       memcmp(nop.at, LONG_NOP, LONG_NOP_SIZE) == 0;
}

/* Three pushes, the system call, three pops and a return. */
static bool leave_uprobe_trampoline(struct walker *walker, uint64_t offset)
{
	enum { ALL = UPROBE_TRAMPOLINE_PUSHES };
	static const uint8_t pushed[] = { [1] = 8, [3] = 16, [4] = ALL, [11] = ALL, [13] = ALL, [14] = 16, [16] = 8 };
	uint64_t *value = walker->cursor.registers.value, next;
	const uint64_t slot = value[UNWIND_SP] + (offset < ARRAY_LEN(pushed) ? pushed[offset] : 0);
	if (!unwind_read(&walker->memory, slot, &next) || !is_long_nop(walker->memory.walk, next - LONG_NOP_SIZE))
		return false;
	return cursor_return(&walker->cursor, next, slot + sizeof(next) + RED_ZONE_SIZE, value[UNWIND_FP]) ==
	       STEP_CALLER;
}

/* Takes back the steps that an interrupted frame has made through the call of abi/long_nop.h, if it can. */
static bool undo_optimised_uprobe(struct walker *walker)
{
	const struct walk *walk = walker->memory.walk;
	uint64_t *value = walker->cursor.registers.value, pc = value[UNWIND_PC], next;
	struct mapping mapping;
	/* perf's records have only this much of the name. */
	if (space_mapping(walk->space, pc, walk->time, &mapping) &&
	    text_starts_with(mapping.image->path, "[uprobes-trampo"))
		return leave_uprobe_trampoline(walker, pc - mapping.start);
	if (is_long_nop(walk, pc - LONG_NOP_CALL_AT)) {
		value[UNWIND_PC] -= LONG_NOP_CALL_AT;
		value[UNWIND_SP] += RED_ZONE_SIZE;
		return true;
	}
	/* The system call moves pc to the nop and back, and sp apart from it. An old return address looks the same. */
	const bool may_be_caught_between =
		is_long_nop(walk, pc) &&
		unwind_read(&walker->memory, value[UNWIND_SP] + UPROBE_TRAMPOLINE_PUSHES, &next) &&
		next == pc + LONG_NOP_SIZE;
	return !may_be_caught_between;
}

/* Sets `needs_full` if it stopped at a frame that a full walk may get past. */
static enum stack_cut walk_frames(const struct walk *walk, bool is_full, struct frame_list *frames, bool *needs_full)
{
	struct walker walker = {
		.memory.walk = walk,
		.cursor = { .registers = walk->registers, .is_interrupted = true },
		.is_full = is_full,
		.known = ALL_REGISTERS,
	};
	struct mapping *mapping = &walker.mapping;
	for (frames->count = 0; frames->count < walk->max_frames;) {
		if (walk->uprobes)
			undo_uprobe(&walker.cursor, walk->uprobes);
		if (walker.cursor.is_interrupted && !undo_optimised_uprobe(&walker))
			return CUT_UPROBE;
		bool is_return = !walker.cursor.is_interrupted;
		uint64_t pc = walker.cursor.registers.value[UNWIND_PC], inside = pc - is_return;
		if (pc - mapping->start >= mapping->end - mapping->start && is_in_uprobe_page(walk, pc))
			return CUT_UPROBE;
		if (inside - mapping->start >= mapping->end - mapping->start &&
		    !space_mapping(walk->space, inside, walk->time, mapping))
			return CUT_NO_CODE;
		struct stack_frame *frame = VEC_PUSH(frames, { mapping->image, place_of(mapping, pc), is_return });
		if (frame->image->kind == IMAGE_FILE && !frame->image->elf) {
			image_report_damage(frame->image, walk->notices);
			return frame->image->problem ? CUT_NO_FILE : CUT_NO_RULE;
		}
		enum unwind_step step = step_frame(&walker, frame);
		*needs_full = step == STEP_COMPLEX;
		if (step != STEP_CALLER)
			return step == STEP_NO_MEMORY ? walker.memory.failure : cut_of_step(step);
	}
	return CUT_DEPTH;
}

enum stack_cut walk_stack(const struct walk *walk, struct frame_list *frames)
{
	frames->count = 0;
	if (!walk->space)
		return CUT_NO_PROCESS;
	bool needs_full = false;
	enum stack_cut cut = walk_frames(walk, false, frames, &needs_full);
	return needs_full ? walk_frames(walk, true, frames, &needs_full) : cut;
}
