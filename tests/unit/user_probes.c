/* USDT argument forms and instruction decoding, for both machines whichever this one is. */
#include "unit.h"

#include "base/text.h"
#include "binary/object/instruction.h"
#include "binary/object/usdt.h"

enum { PROBE_ADDRESS = 0x1000, TABLE_ADDRESS = 0x5678 };

static bool find_symbol(UNUSED struct usdt_place *place, const char *name, uint64_t *address)
{
	*address = TABLE_ADDRESS;
	return text_equal(name, "table");
}

static void add_register(struct buf *out, uint8_t number)
{
	if (number != NO_REGISTER)
		buf_printf(out, "r%d", number);
}

/* As "-4:[r1+r2/8*4+16]", with sizes after the colon and the slash; or the refusal. */
static void assert_argument(uint16_t machine, const char *text, const char *expected)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct usdt_argument arguments[FIRING_ARGS];
	struct usdt_place place = { machine, PROBE_ADDRESS, find_symbol };
	assert_int_equal(usdt_parse_arguments(&place, text, &arena, arguments), 1);

	const struct operand *operand = &arguments[0].operand;
	AUTO_BUF struct buf out = { 0 };
	buf_printf(&out, "%d:%s", operand->size, operand->is_memory ? "[" : "");
	add_register(&out, operand->base);
	if (operand->index != NO_REGISTER)
		buf_printf(&out, "+r%d/%d*%d", operand->index, operand->index_size, operand->scale);
	buf_printf(&out, "%+lld%s", (long long)operand->displacement, operand->is_memory ? "]" : "");
	assert_string_equal(arguments[0].refusal ?: buf_text(&out), expected);
}

#define UNSUPPORTED "this form of operand is not supported"

TEST(x86_arguments)
{
	static const char *const cases[][2] = {
		{ "%rdi", "-8:r14+0" },
		{ "8@%r10d", "4:r7+0" },
		{ "-4@$-1", "-4:-1" },
		{ "8@$table+8", "8:r16+18048" },
		{ "8f@-0x10(%rbp)", "8:[r4-16]" },
		{ "-2@8(%rsp,%r8,2)", "-2:[r19+r9/8*2+8]" },
		{ "4@table(,%rax,4)", "4:[+r10/8*4+22136]" },
		{ "4@table-8(%rip)", "4:[r16+18032]" },
		{ "4@.LC0(%rip)", "the file has no symbol .LC0, or more than one" },
		{ "4@8(%rip)", UNSUPPORTED },
		{ "8@%fs:table@tpoff", UNSUPPORTED },
		{ "8@table@GOTPCREL(%rip)", UNSUPPORTED },
		{ "8@(%rax,%rbx,3)", UNSUPPORTED },
		{ "8@(%eax)", UNSUPPORTED },
		{ "16@%rax", UNSUPPORTED },
		{ "8@%raxx", UNSUPPORTED },
		{ "8@", UNSUPPORTED },
	};
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_argument(EM_X86_64, cases[i][0], cases[i][1]);
}

TEST(arm64_arguments)
{
	static const char *const cases[][2] = {
		{ "-4@x19", "-4:r19+0" },
		{ "8@xzr", "8:+0" },
		{ "8@[sp, 112]", "8:[r31+112]" },
		{ "8@[x0, x1]", "8:[r0+r1/8*1+0]" },
		{ "8@[x0, x1, lsl #3]", "8:[r0+r1/8*8+0]" },
		{ "4@[x2, w3, sxtw]", "4:[r2+r3/-4*1+0]" },
		{ "4@[x2, #:lo12:table+4]", "4:[r2+1660]" },
		{ "8@[x0, 8]!", UNSUPPORTED },
		{ "8@[x0, w1]", UNSUPPORTED },
		{ "8@x31", UNSUPPORTED },
		{ "8@v0", UNSUPPORTED },
	};
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_argument(EM_AARCH64, cases[i][0], cases[i][1]);
}

static struct instruction decode_last(uint16_t machine, const void *code, size_t size)
{
	struct decoder decoder = { .machine = machine, .address = PROBE_ADDRESS, .code = reader_of(code, size) };
	struct instruction instruction = { 0 };
	while (reader_left(&decoder.code))
		require(decode_next(&decoder, &instruction));
	return instruction;
}

#define X86(text) decode_last(EM_X86_64, text, sizeof(text) - 1)
#define ARM64(...) decode_last(EM_AARCH64, (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))

TEST(x86_instructions)
{
	assert_int_equal(X86("\xf3\xc3").flow, FLOW_RETURN);	 /* rep ret */
	assert_int_equal(X86("\xe8\0\0\0\0").flow, FLOW_ONWARD); /* call */
	assert_int_equal(X86("\x3e\xff\xe0").flow, FLOW_ONWARD); /* notrack jmp *%rax */
	assert_int_equal(X86("\xeb\xfe").target, PROBE_ADDRESS);
	assert_int_equal(X86("\xff\x25\x10\0\0\0").condition.operand.displacement, 0x16); /* jmp *16(%rip) */

	uint64_t below_or_equal = X86("\x76\0").condition.mask;
	uint64_t greater = X86("\x0f\x8f\0\0\0\0").condition.mask;
	assert_true(below_or_equal >> X86_CARRY & below_or_equal >> X86_ZERO & ~below_or_equal >> X86_SIGN & 1);
	assert_true(greater >> (X86_SIGN | X86_OVERFLOW) & ~greater >> X86_SIGN & ~greater >> X86_ZERO & 1);

	assert_true(X86("\x62\xe2\x7d\x28\x7a\xc6").can_be_passed);		   /* vpbroadcastb %esi, %ymm16 */
	assert_false(X86("\xc5\xf9\x7e\x07").can_be_passed);			   /* vmovd %xmm0, (%rdi) */
	assert_int_equal(X86("\xc5\xf9\x7e\xc7").changed_registers, 1 << X86_RDI); /* vmovd %xmm0, %edi */
	assert_non_null(X86("\xf0\xff\x0f").refusal);				   /* lock decl (%rdi) */
	assert_false(X86("\xf0\xff\x0f").can_be_passed);
	assert_true(X86("\xf0\xff\x0d\0\0\0\0").can_be_passed); /* lock decl 0(%rip) */
}

TEST(arm64_instructions)
{
	assert_int_equal(ARM64(0xd65f03c0).flow, FLOW_RETURN);
	assert_int_equal(ARM64(0xd63f0020).flow, FLOW_ONWARD); /* blr x1 */
	assert_int_equal(ARM64(0xd61f0200).condition.operand.base, 16);
	assert_int_equal(ARM64(0x17ffffff).target, PROBE_ADDRESS - 4);
	assert_int_equal(ARM64(0xb7400043).condition.mask, 1ULL << 40);		    /* tbnz x3, 40 */
	assert_int_equal(ARM64(0x54000041).condition.mask, 0x0f0f);		    /* b.ne */
	assert_int_equal(ARM64(0xb0000000, 0x91004000).reference, 0x2010);	    /* adrp, add */
	assert_non_null(ARM64(0x885f7c01, 0x11000421).refusal);			    /* ldxr, add */
	assert_null(ARM64(0x885f7c01, 0x11000421, 0x88027c01, 0xd65f03c0).refusal); /* ldxr, add, stxr, ret */
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_arguments),
		cmocka_unit_test(arm64_arguments),
		cmocka_unit_test(x86_instructions),
		cmocka_unit_test(arm64_instructions),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
