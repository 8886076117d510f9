#include "binary/object/arm64.h"
#include "trace/provider/async/code/moves.h"

/* For a field in which 31 means the zero register. */
static uint8_t general(uint32_t word, unsigned low)
{
	return field(word, low, 5) == ZERO_REGISTER ? NO_REGISTER : field(word, low, 5);
}

static void add_set(uint8_t subject, uint8_t base, int64_t offset, struct moves *out)
{
	out->changed |= register_bit(subject);
	moves_add(out, (struct move){ .kind = MOVE_SET, .subject = subject, .base = base, .offset = offset });
}

/* A load or store of one or two registers. `indexing` is 1 to move the base afterwards, or 3 to move it first. */
static void add_transfer(uint32_t word, unsigned indexing, int64_t offset, uint8_t size, bool is_pair,
			 struct moves *out)
{
	const bool is_vector = field(word, 26, 1);
	const bool is_load = field(word, 22, is_vector || is_pair ? 1 : 2);
	const uint8_t base = field(word, 5, 5);
	for (unsigned i = 0; i <= is_pair; i++) {
		const uint8_t subject = is_vector ? FIRST_VECTOR + field(word, 10 * i, 5) : general(word, 10 * i);
		out->changed |= is_load ? register_bit(subject) : 0;
		moves_add(out, (struct move){ .kind = is_load ? MOVE_LOAD : MOVE_STORE,
					      .subject = size >= 8 ? subject : NO_REGISTER,
					      .base = base,
					      .size = size,
					      .offset = (indexing == 1 ? 0 : offset) + (int64_t)i * size });
	}
	if (indexing & 1)
		add_set(base, base, offset, out);
}

static void describe_atomic(uint32_t word, struct moves *out)
{
	struct move move = { .base = field(word, 5, 5), .size = 8 };
	if ((word & 0xffa07c00) == 0xc8a07c00) { /* cas */
		move.kind = MOVE_SWAP;
		move.subject = general(word, 0);
		out->changed = register_bit(general(word, 16));
	} else if ((word & 0xff20ec00) == 0xf8200000) { /* ldadd, ldclr */
		move.kind = field(word, 12, 1) ? MOVE_CLEAR : MOVE_ADD;
		move.subject = general(word, 16);
		out->changed = register_bit(general(word, 0));
	} else {
		return;
	}
	moves_add(out, move);
}

static void describe_transfer(uint32_t word, struct moves *out)
{
	const bool is_vector = field(word, 26, 1);
	const unsigned width = field(word, 30, 2);
	const uint8_t size = is_vector && field(word, 23, 1) ? 16 : 1 << width;
	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		const uint8_t each = 4 << (is_vector ? width : width / 2);
		add_transfer(word, field(word, 23, 2), each * signed_field(word, 15, 7), each, true, out);
	} else if ((word & 0x3b000000) == 0x39000000) { /* ldr, str: scaled offset */
		add_transfer(word, 0, (int64_t)field(word, 10, 12) * size, size, false, out);
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str: unscaled or indexed */
		add_transfer(word, field(word, 10, 2), signed_field(word, 12, 9), size, false, out);
	} else if (is_vector) { /* These can load several registers, and move their base. */
		out->changed = UINT64_MAX << FIRST_VECTOR | register_bit(general(word, 5));
	} else { /* Atomic ones put a result in any of these. */
		out->changed = register_bit(general(word, 0)) | register_bit(general(word, 10)) |
			       register_bit(general(word, 16));
		describe_atomic(word, out);
	}
}

static void describe_arithmetic(uint32_t word, struct moves *out)
{
	const uint8_t to = general(word, 0);
	if ((word & 0xbf800000) == 0x91000000) { /* add, sub: immediate */
		const int64_t amount = field(word, 10, 12) << (12 * field(word, 22, 1));
		add_set(field(word, 0, 5), field(word, 5, 5), field(word, 30, 1) ? -amount : amount, out);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov: register */
		add_set(to, general(word, 16), 0, out);
	} else if ((word & 0x7f800000) == 0x52800000) { /* movz */
		add_set(to, NO_REGISTER, (int64_t)((uint64_t)field(word, 5, 16) << (16 * field(word, 21, 2))), out);
	} else if ((word & 0xffe00c00) == 0x9a800000) { /* csel */
		moves_add(out, (struct move){ .kind = MOVE_CHOOSE,
					      .subject = to,
					      .base = general(word, 5),
					      .other = general(word, 16) });
	} else if ((word & 0x3fe00000) == 0x0b200000 || (word & 0x7f800000) == 0x12000000) { /* these can write sp */
		out->changed = register_bit(field(word, 0, 5));
	} else if ((word & 0x0e000000) == 0x0e000000) { /* vectors and floating point */
		out->changed = register_bit(FIRST_VECTOR + field(word, 0, 5));
	}
	out->changed |= register_bit(to);
	const uint32_t group = field(word, 24, 5), variant = field(word, 29, 2);
	const bool adds = group == 0x0b || group == 0x11 || group == 0x1a, is_logical = group == 0x0a || group == 0x12;
	out->sets_flags =
		(adds && variant & 1) || (is_logical && variant == 3 && (group == 0x0a || !field(word, 23, 1)));
}

static struct moves describe(const struct instruction *instruction, struct reader code)
{
	struct moves moves = { 0 };
	uint32_t word;
	if (instruction->is_call || !read_u32(&code, &word))
		return moves;
	if ((word & 0xfe000000) == 0xb4000000) /* cbz, cbnz */
		moves_add(&moves, (struct move){ .kind = MOVE_TEST, .subject = general(word, 0) });
	else if ((word & 0x0a000000) == 0x08000000)
		describe_transfer(word, &moves);
	else if (instruction->flow == FLOW_ONWARD)
		describe_arithmetic(word, &moves);
	return moves;
}

const struct machine_moves arm64_moves = {
	.describe = describe,
	.sp = ARM64_SP,
	.fp = FRAME_POINTER,
	.result = 0,
	.arguments = { 0, 1, 2 },
	.kept_by_calls = 0x3ff80000 | 1ULL << ARM64_SP, /* x19 to x29 */
};
