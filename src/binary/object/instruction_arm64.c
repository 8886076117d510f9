/* Every arm64 instruction is one word, and the few that matter here are told apart by masks. */
#include "binary/object/arm64.h"

enum { OVERFLOW = 1, CARRY = 2, ZERO = 4, NEGATIVE = 8 };

static struct operand register_at(uint32_t word, unsigned low, int8_t size)
{
	unsigned number = field(word, low, 5);
	return operand_of_register(number == ZERO_REGISTER ? NO_REGISTER : number, size);
}

/* The last bit of a condition code negates the rest, except in "always". */
static bool is_taken(unsigned code, unsigned flags)
{
	bool is_at_least = !(flags & NEGATIVE) == !(flags & OVERFLOW);
	const bool answers[] = {
		flags & ZERO,
		flags & CARRY,
		flags & NEGATIVE,
		flags & OVERFLOW,
		flags & CARRY && !(flags & ZERO),
		is_at_least,
		is_at_least && !(flags & ZERO),
	};
	return code >> 1 == ARRAY_LEN(answers) || answers[code >> 1] != (code & 1);
}

static void jump(struct instruction *out, int64_t words, struct condition condition)
{
	out->flow = FLOW_JUMP;
	out->target = out->address + words * 4;
	out->condition = condition;
}

static void describe_flow(uint32_t word, struct instruction *out)
{
	enum condition_kind test = field(word, 24, 1) ? CONDITION_NONZERO : CONDITION_ZERO;
	if ((word & 0xfc000000) == 0x14000000) { /* b */
		jump(out, signed_field(word, 0, 26), (struct condition){ CONDITION_ALWAYS });
	} else if ((word & 0xff000000) == 0x54000000) { /* b.cond */
		jump(out, signed_field(word, 5, 19), (struct condition){ CONDITION_FLAGS });
		for (unsigned flags = 0; flags < 2 * NEGATIVE; flags++)
			out->condition.mask |= (uint64_t)is_taken(field(word, 0, 4), flags) << flags;
	} else if ((word & 0x7e000000) == 0x34000000) { /* cbz, cbnz */
		jump(out, signed_field(word, 5, 19),
		     (struct condition){ test, UINT64_MAX, register_at(word, 0, field(word, 31, 1) ? 8 : 4) });
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		unsigned bit = field(word, 31, 1) << 5 | field(word, 19, 5);
		jump(out, signed_field(word, 5, 14), (struct condition){ test, 1ULL << bit, register_at(word, 0, 8) });
	} else if ((word & 0xfffff000) == 0xd65f0000) { /* ret, retaa, retab */
		out->flow = FLOW_RETURN;
	} else if ((word & 0xfefff000) == 0xd61f0000) { /* br, and braa and its kin */
		out->flow = FLOW_INDIRECT_JUMP;
		out->condition.operand = register_at(word, 5, 8);
	}
	if ((out->flow == FLOW_RETURN || out->flow == FLOW_INDIRECT_JUMP) && field(word, 11, 1))
		out->refusal = "uprobes cannot step a branch that authenticates its target";
}

static void describe_reference(struct decoder *decoder, uint32_t word, struct instruction *out)
{
	int64_t distance = signed_field(word, 5, 19) * 4;
	if ((word & 0x9f000000) == 0x90000000) { /* adrp */
		decoder->pages[field(word, 0, 5)] = (out->address & ~0xfffULL) + (distance + field(word, 29, 2)) * 4096;
	} else if ((word & 0x9f000000) == 0x10000000) { /* adr */
		out->reference = out->address + distance + field(word, 29, 2);
	} else if ((word & 0xffc00000) == 0x91000000 && decoder->pages[field(word, 5, 5)]) { /* add */
		out->reference = decoder->pages[field(word, 5, 5)] + field(word, 10, 12);
	} else if ((word & 0x3b000000) == 0x18000000) { /* ldr of a literal */
		out->reference = out->address + distance;
		out->reads_reference = true;
	}
}

/* A trap between an exclusive load and its store makes the store fail, and so the loop around them never ends. */
static void describe_refusal(struct decoder *decoder, uint32_t word, struct instruction *out)
{
	bool is_exclusive = (word & 0x3f800000) == 0x08000000 && (field(word, 31, 1) || !field(word, 21, 1));
	if (is_exclusive || decoder->is_in_exclusive)
		out->refusal = "part of an atomic sequence, which a probe would make loop for ever";
	else if ((word & 0xff000000) == 0xd4000000)
		out->refusal = "a trap instruction";

	if (is_exclusive)
		decoder->is_in_exclusive = field(word, 22, 1);
	else if (out->flow == FLOW_RETURN)
		decoder->is_in_exclusive = false;
}

static void describe_role(uint32_t word, struct instruction *out)
{
	const uint32_t go_undefined = 0xbea71700;
	bool is_direct_call = (word & 0xfc000000) == 0x94000000; /* bl */
	if (is_direct_call)
		out->target = out->address + signed_field(word, 0, 26) * 4;
	out->is_call = is_direct_call || (word & 0xfefff000) == 0xd63f0000; /* blr and its kin */
	out->is_system_call = word == 0xd4000001;			    /* svc 0 */
	out->is_halt = (word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0 || word == go_undefined; /* brk, udf */
	/* br x17, or stp x16, x30, [sp, #-16]! on the way to the loader */
	out->is_tail_call = word == 0xd61f0220 || word == 0xa9bf7bf0;
	out->is_padding = out->is_nop || !word;
	/* Three of the sixteen main groups of encodings are not in use. */
	unsigned group = field(word, 25, 4);
	out->is_unlikely = word && ((group == 0 && !field(word, 31, 1)) || group == 1 || group == 3);
}

/* For a field in which 31 means the zero register. */
static enum tracked track(uint32_t number)
{
	return number == FRAME_POINTER ? TRACK_FP : number == LINK_REGISTER ? TRACK_LR : TRACK_OTHER;
}

static enum tracked track_or_sp(uint32_t number)
{
	return number == STACK_POINTER ? TRACK_SP : track(number);
}

/* A load or store of one or two registers. `indexing` is 1 to move the base afterwards, or 3 to move it first. */
static void add_transfer(uint32_t word, unsigned indexing, int64_t offset, bool is_pair, struct instruction *out)
{
	enum effect_kind kind = field(word, 22, 1) ? EFFECT_LOAD : EFFECT_STORE;
	bool is_vector = field(word, 26, 1), is_64_bit = field(word, 30, 2) == (is_pair ? 2 : 3);
	enum tracked base = track_or_sp(field(word, 5, 5)), source = is_64_bit ? base : TRACK_OTHER;
	int64_t first = indexing == 1 ? 0 : offset;
	if (!is_vector)
		instruction_add_effect(out, kind, track(field(word, 0, 5)), source, first);
	if (!is_vector && is_pair)
		instruction_add_effect(out, kind, track(field(word, 10, 5)), source, first + 8);
	if (indexing & 1)
		instruction_add_effect(out, EFFECT_SET, base, base, offset);
}

static void describe_effects(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5), size = field(word, 30, 2);
	if (out->is_call) {
		instruction_add_effect(out, EFFECT_SET, TRACK_LR, TRACK_OTHER, 0);
	} else if ((word & 0xbf800000) == 0x91000000) { /* add, sub: immediate */
		int64_t amount = field(word, 10, 12) << (12 * field(word, 22, 1));
		instruction_add_effect(out, EFFECT_SET, track_or_sp(to), track_or_sp(field(word, 5, 5)),
				       field(word, 30, 1) ? -amount : amount);
	} else if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		int64_t scale = 4 << (field(word, 26, 1) ? size : size / 2);
		add_transfer(word, field(word, 23, 2), scale * signed_field(word, 15, 7), true, out);
	} else if ((word & 0x3b000000) == 0x39000000) { /* ldr, str: scaled offset */
		add_transfer(word, 0, field(word, 10, 12) << size, false, out);
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str: unscaled or indexed */
		add_transfer(word, field(word, 10, 2), signed_field(word, 12, 9), false, out);
	} else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0x7f800000) == 0x12000000) { /* these can write sp */
		instruction_add_effect(out, EFFECT_SET, track_or_sp(to), TRACK_OTHER, 0);
	} else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) { /* other arithmetic */
		instruction_add_effect(out, EFFECT_SET, track(to), TRACK_OTHER, 0);
	}
}

bool decode_arm64(struct decoder *decoder, struct instruction *out)
{
	struct reader code = decoder->code;
	uint32_t word;
	if (!read_u32(&code, &word))
		return false;
	out->size = sizeof(word);
	out->is_nop = word == 0xd503201f;
	describe_flow(word, out);
	describe_role(word, out);
	describe_reference(decoder, word, out);
	describe_refusal(decoder, word, out);
	out->is_emulated = !out->refusal && (out->flow != FLOW_ONWARD || out->is_call);
	if (decoder->wants_effects)
		describe_effects(word, out);
	return true;
}
