/* Compares dowse's rule with libdw's at both ends of every row of a file, by either's idea of the rows. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdio.h>

#include "binary/unwind/info.h"

struct tally {
	size_t rows, complex, wrong;
};

static bool is_operation(const Dwarf_Op *operation, uint8_t atom, int64_t number)
{
	return operation->atom == atom && (int64_t)operation->number == number;
}

static bool same_cfa(Dwarf_Frame *frame, const struct unwind_rule *rule)
{
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !count)
		return false;
	if (!(is_operation(ops, DW_OP_bregx, rule->cfa_register) && (int64_t)ops->number2 == rule->cfa_offset) &&
	    !is_operation(ops, DW_OP_breg0 + rule->cfa_register, rule->cfa_offset))
		return false;
	if (rule->kind == RULE_PLT)
		return count == 9 && ops[4].atom == DW_OP_lit0 + rule->extra;
	if (rule->kind == RULE_CFA_STORED)
		return count >= 2 && ops[1].atom == DW_OP_deref &&
		       (count == 2 ? !rule->extra
				   : count == 3 && is_operation(&ops[2], DW_OP_plus_uconst, 8 * rule->extra));
	return count == 1;
}

struct location {
	enum { UNCHANGED, AT_CFA, AT_FP, IN_REGISTER, ELSEWHERE } kind;
	int64_t value;
	bool is_undefined;
};

static struct location locate(Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return (struct location){ ELSEWHERE };
	if (!count)
		return (struct location){ UNCHANGED, .is_undefined = ops };
	const Dwarf_Op *last = &ops[count - 1];
	if (count == 1 && last->atom == DW_OP_regx)
		return (struct location){ IN_REGISTER, last->number };
	if (count <= 2 && last->atom == DW_OP_breg0 + UNWIND_FP)
		return (struct location){ AT_FP, last->number };
	if (count <= 2 && ops->atom == DW_OP_call_frame_cfa && (count == 1 || last->atom == DW_OP_plus_uconst))
		return (struct location){ AT_CFA, count == 1 ? 0 : last->number };
	return (struct location){ ELSEWHERE };
}

/* A rule may leave a register unknown, but not one that is at an offset from the CFA. */
static bool same_saved(Dwarf_Frame *frame, const struct unwind_rule *rule)
{
	for (int i = 0; i < KEPT_REGISTERS; i++) {
		struct location at = locate(frame, KEPT_REGISTER(i));
		int place = rule->saved.places >> SAVED_BITS * i & (SAVED_LIMIT - 1);
		bool is_same = place == SAVED_UNKNOWN ? at.kind != AT_CFA || rule->saved.is_from_fp
			       : place == SAVED_UNCHANGED
				       ? at.kind == UNCHANGED
				       : at.kind == (rule->saved.is_from_fp ? AT_FP : AT_CFA) &&
						 at.value == rule->saved.offset + 8 * (place - SAVED_FIRST_SLOT);
		if (!is_same)
			return false;
	}
	return true;
}

static bool agrees(Dwarf_Frame *frame, const struct unwind_rule *rule)
{
	bool is_signal;
	int ra_number = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	struct location ra = locate(frame, ra_number), fp = locate(frame, UNWIND_FP);
	if (is_signal || rule->kind == RULE_SIGNAL)
		return is_signal && rule->kind == RULE_SIGNAL;
	if (ra.is_undefined || rule->kind == RULE_OUTERMOST)
		return ra.is_undefined && rule->kind == RULE_OUTERMOST;
	if (ra.kind == UNCHANGED)
		ra = (struct location){ IN_REGISTER, ra_number };
	return rule->kind >= RULE_CFA && same_cfa(frame, rule) && same_saved(frame, rule) &&
	       ra.kind == (rule->flags & RA_AT_CFA ? AT_CFA : IN_REGISTER) && ra.value == rule->ra_offset &&
	       fp.kind == (rule->flags & FP_AT_CFA  ? AT_CFA
			   : rule->flags & FP_AT_FP ? AT_FP
						    : UNCHANGED) &&
	       fp.value == rule->fp_offset;
}

struct oracle {
	Dwarf_CFI *eh_frame;
	Dwarf_CFI *debug_frame; /* Or NULL. */
};

/* Returns where libdw's row ends. */
static uint64_t compare_at(const struct oracle *cfi, uint64_t address, const struct unwind_rule *rule,
			   struct tally *tally)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Addr end = UINT64_MAX;
	if (dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) == 0 ||
	    dwarf_cfi_addrframe(cfi->debug_frame, address, &frame) == 0)
		dwarf_frame_info(frame, NULL, &end, NULL);
	if (frame ? rule->kind != RULE_COMPLEX && !agrees(frame, rule) : rule->kind != RULE_UNKNOWN) {
		printf("differs at 0x%" PRIx64 "\n", address);
		tally->wrong++;
	}
	return end;
}

static void compare_row(const struct elf_file *file, const struct oracle *cfi, const struct unwind_row *row,
			uint64_t end_offset, struct tally *tally)
{
	uint64_t start;
	if (end_offset == row->offset || !elf_offset_to_address(file, row->offset, &start))
		return;
	uint64_t end = start + (end_offset - row->offset);
	for (uint64_t at = start; at < end;)
		at = MAX(at + 1, compare_at(cfi, at, &row->rule, tally));
	compare_at(cfi, end - 1, &row->rule, tally);
	tally->rows += row->rule.kind != RULE_UNKNOWN;
	tally->complex += row->rule.kind == RULE_COMPLEX;
}

int main(int argc, char **argv)
{
	AUTO_ELF struct elf_file *file = NULL;
	struct error *error = argc == 2 ? elf_file_open(argv[1], &file) : error_new("usage: against-libdw FILE");
	if (error) {
		fprintf(stderr, "%s\n", error->message);
		error_free(error);
		return 2;
	}
	Dwarf *dwarf = dwarf_begin_elf(elf_file_handle(file), DWARF_C_READ, NULL);
	struct oracle cfi = { dwarf_getcfi_elf(elf_file_handle(file)), dwarf_getcfi(dwarf) };
	struct unwind_info *info = unwind_info_open(file);
	AUTO_VEC struct row_list rows = { 0 };
	struct unwind_row previous = { 0 };
	struct tally tally = { 0 };
	for (size_t i = 0; i < unwind_function_count(info); i++) {
		unwind_function_rows(info, i, &rows);
		VEC_FOR (row, &rows) {
			if (previous.offset)
				compare_row(file, &cfi, &previous, row->offset, &tally);
			previous = *row;
		}
	}
	printf("rows=%zu complex=%zu wrong=%zu corrupt=%d\n", tally.rows, tally.complex, tally.wrong,
	       unwind_info_is_corrupt(info));
	unwind_info_close(info);
	dwarf_cfi_end(cfi.eh_frame);
	dwarf_end(dwarf);
	return 0;
}
