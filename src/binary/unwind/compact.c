#include "binary/unwind/compact.h"

#include <dwarf.h>

static bool accept_operation(struct reader *code, uint8_t operation)
{
	return reader_left(code) && *code->at == operation && reader_skip(code, 1);
}

/* DW_OP_breg */
static bool read_register_offset(struct reader *code, uint8_t *number, int32_t *offset)
{
	uint8_t operation;
	int64_t wide;
	if (!read_u8(code, &operation) || operation < DW_OP_breg0 || operation > DW_OP_breg31 ||
	    !read_sleb128(code, &wide))
		return false;
	*number = operation - DW_OP_breg0;
	*offset = (int32_t)wide;
	return *number < UNWIND_REGISTERS && *offset == wide;
}

/* What linkers write for x86-64's lazy-binding stubs: ((pc & 15) >= N) << 3, added to what came before. */
static bool match_plt(struct reader code, struct unwind_rule *rule)
{
	uint8_t number, threshold;
	int32_t offset;
	if (!read_register_offset(&code, &number, &offset) || number != UNWIND_PC || offset ||
	    !accept_operation(&code, DW_OP_lit15) || !accept_operation(&code, DW_OP_and) ||
	    !read_u8(&code, &threshold) || threshold < DW_OP_lit0 || threshold > DW_OP_lit15)
		return false;
	static const uint8_t rest[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };
	rule->kind = RULE_PLT;
	rule->extra = threshold - DW_OP_lit0;
	return reader_left(&code) == sizeof(rest) && memcmp(code.at, rest, sizeof(rest)) == 0;
}

/* A function that realigns its stack keeps the old stack pointer in its frame. gcc and OpenSSL both do so. */
static bool match_stored(struct reader code, struct unwind_rule *rule)
{
	uint64_t addend = 0;
	if (!accept_operation(&code, DW_OP_deref) ||
	    (accept_operation(&code, DW_OP_plus_uconst) && !read_uleb128(&code, &addend)))
		return false;
	rule->kind = RULE_CFA_STORED;
	rule->extra = addend / 8;
	return !reader_left(&code) && addend == 8ULL * rule->extra;
}

static bool compact_cfa(const struct cfi_function *function, struct unwind_rule *rule)
{
	const struct cfi_row *row = &function->row;
	if (!row->cfa_expression) {
		rule->cfa_register = row->cfa_register;
		rule->cfa_offset = (int32_t)row->cfa_offset;
		return row->cfa_register < UNWIND_REGISTERS && rule->cfa_offset == row->cfa_offset;
	}
	struct reader code;
	return cfi_expression(function->section, row->cfa_expression, &code) &&
	       read_register_offset(&code, &rule->cfa_register, &rule->cfa_offset) &&
	       (!reader_left(&code) || match_stored(code, rule) || match_plt(code, rule));
}

static bool compact_return_address(const struct cfi_function *function, struct unwind_rule *rule)
{
	uint64_t number = function->common->ra_register;
	struct cfi_register ra = function->row.registers[number];
	rule->flags |= ra.how == CFI_AT_OFFSET ? RA_AT_CFA : 0;
	rule->ra_offset = ra.how == CFI_SAME ? (int32_t)number : ra.value;
	return ra.how == CFI_AT_OFFSET || ra.how == CFI_IN_REGISTER || (ra.how == CFI_SAME && number != UNWIND_PC);
}

/* gcc says this of the registers that it saves after realigning the stack. */
static bool is_saved_from_fp(const struct cfi_function *function, struct cfi_register saved, int32_t *offset)
{
	struct reader code;
	uint8_t number;
	return saved.how == CFI_AT_EXPRESSION && cfi_expression(function->section, saved.value, &code) &&
	       read_register_offset(&code, &number, offset) && number == UNWIND_FP && !reader_left(&code);
}

static bool compact_frame_pointer(const struct cfi_function *function, struct unwind_rule *rule)
{
	struct cfi_register fp = function->row.registers[UNWIND_FP];
	switch (fp.how) {
	case CFI_SAME:
	case CFI_UNDEFINED:
		return true;
	case CFI_AT_OFFSET:
		rule->flags |= FP_AT_CFA;
		rule->fp_offset = fp.value;
		return true;
	case CFI_AT_EXPRESSION:
		rule->flags |= FP_AT_FP;
		return is_saved_from_fp(function, fp, &rule->fp_offset);
	default:
		return false;
	}
}

/* Compilers save these side by side. One that is elsewhere is left unknown. */
static struct saved_registers_rule compact_saved(const struct cfi_function *function, bool is_from_fp)
{
	enum { FARTHEST = 1 << 21 };
	int32_t offsets[KEPT_REGISTERS], lowest = FARTHEST;
	uint64_t places = 0;
	for (unsigned i = 0; i < KEPT_REGISTERS; i++) {
		struct cfi_register saved = function->row.registers[KEPT_REGISTER(i)];
		offsets[i] = saved.value;
		bool is_saved =
			is_from_fp ? is_saved_from_fp(function, saved, &offsets[i]) : saved.how == CFI_AT_OFFSET;
		if (!is_saved || offsets[i] <= -FARTHEST || offsets[i] >= FARTHEST || offsets[i] % 8)
			offsets[i] = FARTHEST;
		lowest = MIN(lowest, offsets[i]);
		places |= (uint64_t)(saved.how == CFI_SAME ? SAVED_UNCHANGED : SAVED_UNKNOWN) << SAVED_BITS * i;
	}
	if (lowest == FARTHEST)
		return (struct saved_registers_rule){ .places = places };
	for (unsigned i = 0; i < KEPT_REGISTERS; i++) {
		uint64_t place = SAVED_FIRST_SLOT + (offsets[i] - lowest) / 8;
		if (offsets[i] != FARTHEST && place < SAVED_LIMIT)
			places |= place << SAVED_BITS * i;
	}
	return (struct saved_registers_rule){
		.places = places,
		.is_from_fp = is_from_fp,
		.offset = lowest - (is_from_fp ? 0 : cfi_uncounted_bytes(function)),
	};
}

struct unwind_rule compact_rule(const struct cfi_function *function)
{
	const struct cfi_register *registers = function->row.registers;
	if (function->common->is_signal)
		return (struct unwind_rule){ .kind = RULE_SIGNAL };
	if (registers[function->common->ra_register].how == CFI_UNDEFINED)
		return (struct unwind_rule){ .kind = RULE_OUTERMOST };

	struct unwind_rule rule = { .kind = RULE_CFA };
	bool sp_is_cfa = registers[UNWIND_SP].how == CFI_SAME ||
			 (registers[UNWIND_SP].how == CFI_IS_OFFSET && !registers[UNWIND_SP].value);
	if (!sp_is_cfa || !compact_cfa(function, &rule) || !compact_return_address(function, &rule) ||
	    !compact_frame_pointer(function, &rule))
		return (struct unwind_rule){ .kind = RULE_COMPLEX };
	int32_t uncounted = cfi_uncounted_bytes(function);
	if (uncounted && (rule.kind != RULE_CFA || rule.flags != RA_AT_CFA || rule.cfa_offset > INT32_MAX - uncounted))
		return (struct unwind_rule){ .kind = RULE_COMPLEX };
	rule.cfa_offset += uncounted;
	rule.ra_offset -= uncounted;
	rule.saved = compact_saved(function, rule.flags & FP_AT_FP);
	return rule;
}
