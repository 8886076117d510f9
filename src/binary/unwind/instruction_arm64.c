/* Only the few classes of instruction that prologues, epilogues and branches use. The masks follow the Arm manual. */
#include "binary/unwind/instruction.h"

#ifdef __aarch64__

enum { LINK_REGISTER = 30, SP_OR_ZERO = 31 };

/* A PLT leaves by a tail call: `br x17`, or `stp x16, x30, [sp, #-16]!` on the way to the loader. */
#define PLT_JUMP 0xd61f0220
#define PLT_PUSH 0xa9bf7bf0

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
	return word >> low & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
	int64_t sign = 1LL << (width - 1);
	return (field(word, low, width) ^ sign) - sign;
}

/* For a field in which 31 means the zero register. */
static enum tracked track(uint32_t number)
{
	return number == 29 ? TRACK_FP : number == LINK_REGISTER ? TRACK_LR : TRACK_OTHER;
}

static enum tracked track_or_sp(uint32_t number)
{
	return number == SP_OR_ZERO ? TRACK_SP : track(number);
}

static bool is_call(uint32_t word)
{
	return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

static bool decode_flow(uint32_t word, uint64_t address, struct instruction *out)
{
	if (is_call(word)) {
		out->flow = FLOW_CALL;
		instruction_add(out, (struct effect){ EFFECT_SET, TRACK_LR, TRACK_OTHER, 0 });
	} else if ((word & 0xfc000000) == 0x14000000) { /* b */
		out->flow = FLOW_JUMP;
		out->target = address + 4 * signed_field(word, 0, 26);
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz, cbnz */
		out->flow = FLOW_BRANCH;
		out->target = address + 4 * signed_field(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		out->flow = FLOW_BRANCH;
		out->target = address + 4 * signed_field(word, 5, 14);
	} else if ((word & 0xfffff000) == 0xd65f0000 || word == PLT_JUMP || word == PLT_PUSH) { /* ret */
		out->flow = FLOW_RETURN;
	} else if ((word & 0xfefff000) == 0xd61f0000 || (word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) {
		out->flow = FLOW_LOST; /* br, brk, udf */
	}
	return out->flow != FLOW_NEXT;
}

/* A load or store of one or two registers. `indexing` is 1 to move the base afterwards, or 3 to move it first. */
static void add_transfer(uint32_t word, unsigned indexing, int64_t offset, bool is_pair, struct instruction *out)
{
	enum tracked base = track_or_sp(field(word, 5, 5));
	struct effect effect = { field(word, 22, 1) ? EFFECT_LOAD : EFFECT_STORE, track(field(word, 0, 5)), base,
				 indexing == 1 ? 0 : offset };
	bool is_vector = field(word, 26, 1), is_64_bit = field(word, 30, 2) == (is_pair ? 2 : 3);
	if (!is_64_bit)
		effect.base = TRACK_OTHER;
	if (!is_vector)
		instruction_add(out, effect);
	effect.subject = track(field(word, 10, 5));
	effect.offset += 8;
	if (!is_vector && is_pair)
		instruction_add(out, effect);
	if (indexing & 1)
		instruction_add(out, (struct effect){ EFFECT_SET, base, base, offset });
}

static void decode_effects(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5), size = field(word, 30, 2);
	if ((word & 0xbf800000) == 0x91000000) { /* add, sub: immediate */
		int64_t amount = field(word, 10, 12) << (12 * field(word, 22, 1));
		instruction_add(out, (struct effect){ EFFECT_SET, track_or_sp(to), track_or_sp(field(word, 5, 5)),
						      field(word, 30, 1) ? -amount : amount });
	} else if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		int64_t scale = 4 << (field(word, 26, 1) ? size : size / 2);
		add_transfer(word, field(word, 23, 2), scale * signed_field(word, 15, 7), true, out);
	} else if ((word & 0x3b000000) == 0x39000000) { /* ldr, str: scaled offset */
		add_transfer(word, 0, field(word, 10, 12) << size, false, out);
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str: unscaled or indexed */
		add_transfer(word, field(word, 10, 2), signed_field(word, 12, 9), false, out);
	} else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0x7f800000) == 0x12000000) { /* these can write sp */
		instruction_add(out, (struct effect){ EFFECT_SET, track_or_sp(to), TRACK_OTHER, 0 });
	} else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) { /* other arithmetic */
		instruction_add(out, (struct effect){ EFFECT_SET, track(to), TRACK_OTHER, 0 });
	}
}

bool instruction_decode(struct reader code, uint64_t address, struct instruction *out)
{
	uint32_t word;
	if (!read_u32(&code, &word))
		return false;
	*out = (struct instruction){ .length = 4, .is_padding = word == 0xd503201f || !word };
	if (!decode_flow(word, address, out))
		decode_effects(word, out);
	return true;
}

bool instruction_follows_call(struct reader code)
{
	uint32_t word;
	return reader_seek(&code, reader_offset(&code) - 4) && read_u32(&code, &word) && is_call(word);
}

bool instruction_follows_clone(struct reader code)
{
	/* mov x8, #220 (or #435); svc #0; and then cmp x0, #0, which tells this from a fork() */
	uint32_t words[3];
	return reader_seek(&code, reader_offset(&code) - 8) && read_bytes(&code, sizeof(words), words) &&
	       (words[0] == 0xd2801b88 || words[0] == 0xd2803668) && words[1] == 0xd4000001 && words[2] == 0xf100001f;
}

bool instruction_returns_from_signal(struct reader code)
{
	/* mov x8, #139; svc #0 */
	uint32_t first, second;
	return read_u32(&code, &first) && read_u32(&code, &second) && first == 0xd2801168 && second == 0xd4000001;
}

bool instruction_ends_context(struct reader code)
{
	/* Perhaps a hint (nop or bti); mov x0, x19; cbnz x0 */
	uint32_t words[3];
	if (!read_bytes(&code, sizeof(words), words))
		return false;
	const uint32_t *body = words + ((words[0] & 0xfffff01f) == 0xd503201f);
	return body[0] == 0xaa1303e0 && (body[1] & 0xff00001f) == 0xb5000000;
}

#endif
