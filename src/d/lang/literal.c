/* The values and types of integer, character and string constants. */
#include <ctype.h>
#include <errno.h>

#include "d/lang/lexer.h"

static bool fits(const struct type *type, uint64_t value)
{
	return type_wrap(type, value) == value && !(type->is_signed && (int64_t)value < 0);
}

/* The first type that can hold the value, as in C. A decimal too large for any signed type is unsigned. */
static void choose_type(struct lang *lang, struct token *token, enum integer_rank rank, bool is_unsigned,
			bool is_decimal)
{
	const struct types *types = &lang->types;
	token->kind = TOKEN_INTEGER;
	for (; rank <= RANK_LONG_LONG; rank++) {
		bool is_narrow = rank == RANK_LONG && source_is_ilp32(lang, token->span.source);
		const struct type *const *pair = is_narrow ? types->long32 : types->integers[rank];
		token->type = pair[true];
		if (!is_unsigned && fits(token->type, token->integer))
			return;
		token->type = pair[false];
		if ((is_unsigned || !is_decimal) && fits(token->type, token->integer))
			return;
	}
}

bool read_integer(struct lang *lang, const char *text, struct token *token)
{
	const char *digits = text + (*text == '-' || *text == '+');
	char *suffix;
	errno = 0;
	token->integer = strtoull(digits, &suffix, 0);
	if (errno == ERANGE)
		return FAIL(lang, token->span, "D_INT_OFLOW", "constant %s results in integer overflow", text);
	if (isdigit((unsigned char)*suffix))
		return FAIL(lang, token->span, "D_INT_DIGIT", "constant %s contains invalid digit %c", text, *suffix);

	size_t unsigned_count = strspn(suffix, "uU");
	size_t long_count = strspn(suffix + unsigned_count, "lL");
	unsigned_count += strspn(suffix + unsigned_count + long_count, "uU");
	if (suffix[unsigned_count + long_count] || unsigned_count > 1 || long_count > 2)
		return FAIL(lang, token->span, "D_SYNTAX", "syntax error near \"%s\"", suffix);

	choose_type(lang, token, RANK_INT + long_count, unsigned_count, *digits != '0');
	if (*text == '-')
		token->integer = type_wrap(token->type, -token->integer);
	return true;
}

bool read_character(struct lang *lang, const char *text, size_t size, struct token *token)
{
	size_t length;
	const char *bytes = unescape(&lang->arena, text, size, &length);
	if (length == 0)
		return FAIL(lang, token->span, "D_CHR_NULL", "empty character constant");
	if (length > sizeof(token->integer))
		return FAIL(lang, token->span, "D_CHR_OFLOW", "character constant is too long");
	token->integer = 0;
	for (size_t i = 0; i < length; i++)
		token->integer = token->integer << 8 | (uint8_t)bytes[i];
	choose_type(lang, token, RANK_INT, false, true);
	return true;
}

/* Reads what follows a backslash, and returns where it ends. An unknown escape keeps its backslash. */
static const char *read_escape(const char *at, const char *end, char *out)
{
	static const char letters[] = "abfnrtv\"'?\\", values[] = "\a\b\f\n\r\t\v\"'?\\";
	const char *letter = strchr(letters, *at);
	unsigned value = 0;
	if (letter) {
		value = (unsigned char)values[letter - letters];
		at++;
	} else if (*at == 'x') {
		for (at++; at < end && isxdigit((unsigned char)*at); at++)
			value = value * 16 + (isdigit((unsigned char)*at) ? *at - '0' : (*at | 0x20) - 'a' + 10);
	} else if (*at >= '0' && *at <= '7') {
		for (int count = 0; count < 3 && at < end && *at >= '0' && *at <= '7'; count++)
			value = value * 8 + (*at++ - '0');
	} else {
		value = '\\';
	}
	*out = (char)value;
	return at;
}

char *unescape(struct arena *arena, const char *text, size_t size, size_t *length)
{
	char *result = arena_alloc(arena, size + 1), *out = result;
	for (const char *end = text + size; text < end;) {
		if (*text != '\\' || text + 1 == end)
			*out++ = *text++;
		else if (text[1] == '\n')
			text += 2;
		else
			text = read_escape(text + 1, end, out++);
	}
	if (length)
		*length = out - result;
	return result;
}
