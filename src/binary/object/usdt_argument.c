/*
 * An argument of a USDT probe is SIZE@OPERAND, where the operand is whatever the compiler would have written in an
 * instruction. Each form that compilers are known to write is read here, to its last character; anything else is
 * refused, since a guess would give a plausible wrong value.
 */
#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "binary/object/usdt.h"

struct parser {
	struct usdt_place *place;
	struct arena *arena;
	const char *at;
	const char *refusal; /* NULL if it is the form that is not known. */
	struct operand *operand;
};

static bool accept(struct parser *parser, const char *text)
{
	parser->at += strspn(parser->at, " ");
	if (!text_starts_with(parser->at, text))
		return false;
	parser->at += strlen(text);
	return true;
}

static size_t word_length(const char *text)
{
	size_t length = 0;
	while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.$", text[length])))
		length++;
	return length;
}

static bool accept_word(struct parser *parser, const char *word)
{
	parser->at += strspn(parser->at, " ");
	return word_length(parser->at) == strlen(word) && accept(parser, word);
}

static bool parse_number(struct parser *parser, uint64_t *out)
{
	parser->at += strspn(parser->at, " ");
	if (!isdigit((unsigned char)*parser->at))
		return false;
	char *end;
	errno = 0;
	*out = strtoull(parser->at, &end, 0);
	parser->at = end;
	return errno == 0;
}

static bool parse_symbol(struct parser *parser, uint64_t *address)
{
	size_t length = word_length(parser->at);
	if (!length || parser->at[length] == '@')
		return false;
	const char *name = arena_strndup(parser->arena, parser->at, length);
	parser->at += length;
	if (parser->place->find_symbol(parser->place, name, address))
		return true;
	parser->refusal = arena_printf(parser->arena, "the file has no symbol %s, or more than one", name);
	return false;
}

/* sum: ['-'] term { ('+' | '-') term }, where one term that is added may be a symbol. */
static bool parse_sum(struct parser *parser, bool *has_symbol)
{
	uint64_t sum = 0;
	*has_symbol = false;
	bool is_negative = accept(parser, "-");
	do {
		uint64_t term;
		if (isdigit((unsigned char)*parser->at)) {
			if (!parse_number(parser, &term))
				return false;
		} else {
			if (is_negative || *has_symbol || !parse_symbol(parser, &term))
				return false;
			*has_symbol = true;
		}
		sum += is_negative ? -term : term;
		is_negative = accept(parser, "-");
	} while (is_negative || accept(parser, "+"));
	parser->operand->displacement = sum;
	return true;
}

/* A symbol's address moves with the file, and so does the probe's. */
static void count_from_probe(struct parser *parser, uint8_t program_counter)
{
	parser->operand->base = program_counter;
	parser->operand->displacement = (uint64_t)parser->operand->displacement - parser->place->address;
}

enum { X86_WIDTHS = 4 };

static const struct {
	enum x86_register number;
	const char *names[X86_WIDTHS]; /* Of its low 8, 4, 2 and 1 bytes. */
	const char *second_byte;
} x86_registers[] = {
	{ X86_RAX, { "rax", "eax", "ax", "al" }, "ah" }, { X86_RBX, { "rbx", "ebx", "bx", "bl" }, "bh" },
	{ X86_RCX, { "rcx", "ecx", "cx", "cl" }, "ch" }, { X86_RDX, { "rdx", "edx", "dx", "dl" }, "dh" },
	{ X86_RSI, { "rsi", "esi", "si", "sil" } },	 { X86_RDI, { "rdi", "edi", "di", "dil" } },
	{ X86_RBP, { "rbp", "ebp", "bp", "bpl" } },	 { X86_RSP, { "rsp", "esp", "sp", "spl" } },
	{ X86_R8, { "r8", "r8d", "r8w", "r8b" } },	 { X86_R9, { "r9", "r9d", "r9w", "r9b" } },
	{ X86_R10, { "r10", "r10d", "r10w", "r10b" } },	 { X86_R11, { "r11", "r11d", "r11w", "r11b" } },
	{ X86_R12, { "r12", "r12d", "r12w", "r12b" } },	 { X86_R13, { "r13", "r13d", "r13w", "r13b" } },
	{ X86_R14, { "r14", "r14d", "r14w", "r14b" } },	 { X86_R15, { "r15", "r15d", "r15w", "r15b" } },
};

/* A register that holds the value itself. The '%' has been read. */
static bool parse_x86_value_register(struct parser *parser)
{
	struct operand *operand = parser->operand;
	for (size_t i = 0; i < ARRAY_LEN(x86_registers); i++) {
		operand->base = x86_registers[i].number;
		if (x86_registers[i].second_byte && accept_word(parser, x86_registers[i].second_byte)) {
			operand->shift = 8;
			operand->size = operand->size < 0 ? -1 : 1;
			return true;
		}
		for (size_t width = 0; width < X86_WIDTHS; width++) {
			if (!accept_word(parser, x86_registers[i].names[width]))
				continue;
			int size = MIN(abs(operand->size), 8 >> width);
			operand->size = operand->size < 0 ? -size : size;
			return true;
		}
	}
	return false;
}

/* A whole register, in an address. The '%' has been read. */
static bool parse_x86_address_register(struct parser *parser, uint8_t *out)
{
	for (size_t i = 0; i < ARRAY_LEN(x86_registers); i++) {
		*out = x86_registers[i].number;
		if (accept_word(parser, x86_registers[i].names[0]))
			return true;
	}
	return false;
}

/* registers: ['%' base] [',' '%' index [',' scale]] ')' */
static bool parse_x86_address_registers(struct parser *parser)
{
	struct operand *operand = parser->operand;
	if (accept(parser, "%") && !parse_x86_address_register(parser, &operand->base))
		return false;
	if (accept(parser, ",")) {
		uint64_t scale = 1;
		if (!accept(parser, "%") || !parse_x86_address_register(parser, &operand->index) ||
		    (accept(parser, ",") && !parse_number(parser, &scale)) ||
		    (scale != 1 && scale != 2 && scale != 4 && scale != 8))
			return false;
		operand->scale = scale;
	}
	return accept(parser, ")");
}

/* operand: '%' register | '$' sum | sum '(%rip)' | sum | [sum] '(' registers */
static bool parse_x86(struct parser *parser)
{
	if (accept(parser, "%"))
		return parse_x86_value_register(parser);

	bool has_symbol = false;
	parser->operand->is_memory = !accept(parser, "$");
	if (*parser->at != '(' && !parse_sum(parser, &has_symbol))
		return false;
	if (!parser->operand->is_memory) {
		if (has_symbol)
			count_from_probe(parser, X86_RIP);
		return true;
	}
	if (accept(parser, "(%rip)")) {
		count_from_probe(parser, X86_RIP);
		return has_symbol;
	}
	/* A symbol without %rip is an absolute address, which only a file that cannot move has. */
	return !accept(parser, "(") || parse_x86_address_registers(parser);
}

/* Gives the register's width in bytes, or 0 if there is none. */
static int parse_arm64_register(struct parser *parser, uint8_t *out)
{
	*out = ARM64_SP;
	if (accept_word(parser, "sp"))
		return 8;
	*out = NO_REGISTER;
	if (accept_word(parser, "xzr") || accept_word(parser, "wzr"))
		return 8;
	int width = *parser->at == 'x' ? 8 : *parser->at == 'w' ? 4 : 0;
	if (!width || !isdigit((unsigned char)parser->at[1]))
		return 0;
	parser->at++;
	uint64_t number;
	if (!parse_number(parser, &number) || number > ARM64_LR)
		return 0;
	*out = number;
	return width;
}

/* extension: ',' ('lsl' | 'sxtx' | 'uxtw' | 'sxtw') [['#'] bits] */
static bool parse_arm64_extension(struct parser *parser, int index_width)
{
	struct operand *operand = parser->operand;
	if (!accept(parser, ","))
		return index_width == 8;
	if (accept_word(parser, "uxtw"))
		operand->index_size = 4;
	else if (accept_word(parser, "sxtw"))
		operand->index_size = -4;
	else if (!accept_word(parser, "lsl") && !accept_word(parser, "sxtx"))
		return false;
	accept(parser, "#");
	uint64_t bits = 0;
	if (*parser->at != ']' && (!parse_number(parser, &bits) || bits > 4))
		return false;
	operand->scale = 1 << bits;
	return true;
}

/* offset: register [extension] | ['#'] [':lo12:'] sum */
static bool parse_arm64_offset(struct parser *parser)
{
	int width = parse_arm64_register(parser, &parser->operand->index);
	if (width)
		return parse_arm64_extension(parser, width);

	accept(parser, "#");
	bool is_page_offset = accept(parser, ":lo12:");
	bool has_symbol;
	if (!parse_sum(parser, &has_symbol))
		return false;
	if (is_page_offset)
		parser->operand->displacement &= 0xfff;
	return has_symbol == is_page_offset;
}

/* operand: register | ['#'] sum | '[' register [',' offset] ']' */
static bool parse_arm64(struct parser *parser)
{
	struct operand *operand = parser->operand;
	if (accept(parser, "[")) {
		operand->is_memory = true;
		return parse_arm64_register(parser, &operand->base) == 8 &&
		       (!accept(parser, ",") || parse_arm64_offset(parser)) && accept(parser, "]");
	}
	int width = parse_arm64_register(parser, &operand->base);
	if (width == 4 && abs(operand->size) == 8)
		operand->size /= 2;
	if (width)
		return true;
	accept(parser, "#");
	bool has_symbol;
	return !isalpha((unsigned char)*parser->at) && parse_sum(parser, &has_symbol) && !has_symbol;
}

/* size: ['-'] bytes ['f'] '@'. Early notes have none. */
static bool parse_size(struct parser *parser)
{
	if (!strchr(parser->at, '@'))
		return true;
	bool is_signed = accept(parser, "-");
	uint64_t size;
	if (!parse_number(parser, &size) || (size != 1 && size != 2 && size != 4 && size != 8))
		return false;
	/* D has no floating point, so such an argument is its bits. */
	accept(parser, "f");
	parser->operand->size = is_signed ? -(int)size : (int)size;
	return accept(parser, "@");
}

static void parse_argument(struct usdt_place *place, struct arena *arena, struct usdt_argument *argument)
{
	argument->operand =
		(struct operand){ .base = NO_REGISTER, .index = NO_REGISTER, .scale = 1, .index_size = 8, .size = -8 };
	struct parser parser = { place, arena, argument->text, .operand = &argument->operand };
	if (parse_size(&parser) && (place->machine == EM_AARCH64 ? parse_arm64(&parser) : parse_x86(&parser)) &&
	    !*parser.at)
		return;
	argument->refusal = parser.refusal ? parser.refusal : "this form of operand is not supported";
}

/* Blanks separate arguments, except inside brackets. */
static size_t argument_length(const char *text)
{
	size_t length = 0;
	for (bool is_inside = false; text[length] && (is_inside || text[length] != ' '); length++) {
		if (strchr("[(", text[length]))
			is_inside = true;
		else if (strchr("])", text[length]))
			is_inside = false;
	}
	return length;
}

size_t usdt_parse_arguments(struct usdt_place *place, const char *text, struct arena *arena,
			    struct usdt_argument out[FIRING_ARGS])
{
	size_t count = 0;
	if (text_equal(text, ":")) /* An old way to say "none". */
		return 0;
	for (text += strspn(text, " "); *text && count < FIRING_ARGS; text += strspn(text, " ")) {
		size_t length = argument_length(text);
		out[count] = (struct usdt_argument){ .text = arena_strndup(arena, text, length) };
		parse_argument(place, arena, &out[count++]);
		text += length;
	}
	return count;
}
