/* The words at the head of a declaration: its storage class, its qualifiers and its basic type. */
#include "d/lang/parser.h"

enum role { ROLE_STORAGE, ROLE_IGNORED, ROLE_USERLAND, ROLE_TAGGED, ROLE_BASIC, ROLE_MODIFIER };
enum basic {
	BASIC_NONE,
	BASIC_VOID,
	BASIC_BOOL,
	BASIC_CHAR,
	BASIC_INT,
	BASIC_INT128,
	BASIC_FLOAT,
	BASIC_DOUBLE,
	BASIC_STRING,
	BASIC_NAMED
};
enum modifier { MODIFIER_SIGNED, MODIFIER_UNSIGNED, MODIFIER_SHORT, MODIFIER_LONG, MODIFIER_COUNT };

static const struct keyword {
	const char *word;
	enum role role;
	int value;
} keywords[] = {
	{ "typedef", ROLE_STORAGE, STORAGE_TYPEDEF },
	{ "extern", ROLE_STORAGE, STORAGE_EXTERN },
	{ "self", ROLE_STORAGE, STORAGE_SELF },
	{ "this", ROLE_STORAGE, STORAGE_THIS },
	{ "static", ROLE_STORAGE, STORAGE_STATIC },
	{ "auto", ROLE_STORAGE, STORAGE_AUTO },
	{ "register", ROLE_STORAGE, STORAGE_REGISTER },
	{ "const", ROLE_IGNORED },
	{ "volatile", ROLE_IGNORED },
	{ "restrict", ROLE_IGNORED },
	{ "inline", ROLE_IGNORED },
	{ "__const", ROLE_IGNORED },
	{ "__volatile__", ROLE_IGNORED },
	{ "__restrict", ROLE_IGNORED },
	{ "__restrict__", ROLE_IGNORED },
	{ "__inline", ROLE_IGNORED },
	{ "__inline__", ROLE_IGNORED },
	{ "userland", ROLE_USERLAND },
	{ "struct", ROLE_TAGGED },
	{ "union", ROLE_TAGGED },
	{ "enum", ROLE_TAGGED },
	{ "void", ROLE_BASIC, BASIC_VOID },
	{ "_Bool", ROLE_BASIC, BASIC_BOOL },
	{ "char", ROLE_BASIC, BASIC_CHAR },
	{ "int", ROLE_BASIC, BASIC_INT },
	{ "__int128", ROLE_BASIC, BASIC_INT128 },
	{ "float", ROLE_BASIC, BASIC_FLOAT },
	{ "double", ROLE_BASIC, BASIC_DOUBLE },
	{ "string", ROLE_BASIC, BASIC_STRING },
	{ "signed", ROLE_MODIFIER, MODIFIER_SIGNED },
	{ "__signed__", ROLE_MODIFIER, MODIFIER_SIGNED },
	{ "unsigned", ROLE_MODIFIER, MODIFIER_UNSIGNED },
	{ "short", ROLE_MODIFIER, MODIFIER_SHORT },
	{ "long", ROLE_MODIFIER, MODIFIER_LONG },
};

struct gathered {
	struct specifiers *specifiers;
	enum basic basic;
	int counts[MODIFIER_COUNT];
	bool has_modifier;
};

static const struct keyword *find_keyword(const char *word)
{
	for (size_t i = 0; i < ARRAY_LEN(keywords); i++) {
		if (*word == *keywords[i].word && text_equal(word, keywords[i].word))
			return &keywords[i];
	}
	return NULL;
}

bool is_specifier_keyword(const char *word)
{
	return find_keyword(word);
}

bool is_qualifier(const char *word)
{
	const struct keyword *keyword = find_keyword(word);
	return keyword && keyword->role == ROLE_IGNORED;
}

bool is_kernel_name(const char *name)
{
	return strchr(name, '`') && !text_starts_with(name, "D`") && !text_starts_with(name, "C`");
}

/* Searching the kernel's types means loading them, so that is left for names that can be nothing else. */
static const struct type *find_typedef(struct parser *parser, bool may_be_value)
{
	struct lang *lang = parser->lang;
	const struct token *token = peek(parser);
	const char *scope_end = strrchr(token->text, '`');
	char next = *skip_blanks(parser->lexer.at);
	if (may_be_value && !strchr("*,()[]", next) && !is_word_start(next))
		return NULL;
	const char *name = scope_end ? scope_end + 1 : token->text;
	if (is_kernel_name(token->text))
		return kernel_typedef(&lang->types, name);
	bool was_value = may_be_value && table_get(&lang->value_names, token->text);
	const struct symbol *symbol = scope_find(lang, token->span, name);
	if (symbol) {
		/* A variable may have taken the name of a type from elsewhere. */
		bool is_hidden = was_value && !scope_find_clash(lang, token->span, name);
		return symbol->kind == SYMBOL_TYPE && !is_hidden ? symbol->type : NULL;
	}
	return was_value ? NULL : kernel_typedef(&lang->types, name);
}

bool at_type(struct parser *parser)
{
	const struct token *token = peek(parser);
	if (token->kind != TOKEN_NAME)
		return false;
	const struct keyword *keyword = find_keyword(token->text);
	if (keyword)
		return keyword->role != ROLE_STORAGE || !text_starts_with(skip_blanks(parser->lexer.at), "->");
	return !is_reserved(token->text) && find_typedef(parser, true);
}

static bool bad_combination(struct parser *parser)
{
	return FAIL(parser->lang, peek(parser)->span, "D_DECL_COMBO", "invalid type combination");
}

static bool gather_keyword(struct parser *parser, const struct keyword *keyword, struct gathered *gathered)
{
	struct specifiers *specifiers = gathered->specifiers;
	switch (keyword->role) {
	case ROLE_STORAGE:
		if (specifiers->storage)
			return FAIL(parser->lang, peek(parser)->span, "D_DECL_CLASS",
				    "a declaration may have only one storage class");
		specifiers->storage = keyword->value;
		break;
	case ROLE_IGNORED:
		break;
	case ROLE_USERLAND:
		specifiers->is_userland = true;
		break;
	case ROLE_MODIFIER:
		gathered->has_modifier = true;
		if (++gathered->counts[keyword->value] > (keyword->value == MODIFIER_LONG ? 2 : 1))
			return bad_combination(parser);
		break;
	case ROLE_BASIC:
		if (gathered->basic)
			return bad_combination(parser);
		gathered->basic = keyword->value;
		break;
	case ROLE_TAGGED:
		if (gathered->basic) {
			bad_combination(parser);
			report_hint(parser->lang, "is a ';' missing before it?");
			return false;
		}
		gathered->basic = BASIC_NAMED;
		return (specifiers->type = parse_tagged(parser));
	}
	advance(parser);
	return true;
}

/* In a C header, D's own keywords are ordinary names. */
static bool is_name_here(const struct keyword *keyword, const struct gathered *gathered, const char *after)
{
	bool is_d_only = keyword->role == ROLE_STORAGE
				 ? keyword->value == STORAGE_SELF || keyword->value == STORAGE_THIS
				 : keyword->role == ROLE_BASIC && keyword->value == BASIC_STRING;
	return is_d_only && (gathered->basic || gathered->has_modifier) && strchr(",;)[:", *skip_blanks(after));
}

/* Returns false at the first word that is no specifier, and on an error. */
static bool gather(struct parser *parser, struct gathered *gathered)
{
	const struct token *token = peek(parser);
	if (token->kind != TOKEN_NAME)
		return false;
	const struct keyword *keyword = find_keyword(token->text);
	if (keyword)
		return !is_name_here(keyword, gathered, parser->lexer.at) && gather_keyword(parser, keyword, gathered);
	/* `self x;` declares an int. */
	if (gathered->basic || gathered->has_modifier ||
	    (gathered->specifiers->storage && *skip_blanks(parser->lexer.at) == ';'))
		return false;

	const struct type *type = find_typedef(parser, false);
	if (!type && parser->lang->host->definitions_only)
		type = type_alias(&parser->lang->types, token->text, parser->lang->types.integers[RANK_LONG][true]);
	if (!type) {
		syntax_error(parser, "a type");
		scope_suggest(parser->lang, token->text);
		report_missing_btf(parser->lang);
		return false;
	}
	gathered->specifiers->type = type;
	gathered->basic = BASIC_NAMED;
	advance(parser);
	return true;
}

static bool check_modifiers(struct lang *lang, const struct gathered *gathered)
{
	const int *counts = gathered->counts;
	enum basic basic = gathered->basic;
	struct span span = gathered->specifiers->span;
	bool has_sign = counts[MODIFIER_SIGNED] || counts[MODIFIER_UNSIGNED];
	bool has_size = counts[MODIFIER_SHORT] || counts[MODIFIER_LONG];
	bool is_int = basic == BASIC_NONE || basic == BASIC_INT;
	bool is_long_double = basic == BASIC_DOUBLE && counts[MODIFIER_LONG] == 1 && !counts[MODIFIER_SHORT];
	if (basic == BASIC_VOID && gathered->has_modifier)
		return FAIL(lang, span, "D_DECL_VOIDATTR", "void cannot have a size or a sign");
	if (basic == BASIC_CHAR && has_size)
		return FAIL(lang, span, "D_DECL_CHARATTR", "char cannot be short or long");
	if (has_sign && !is_int && basic != BASIC_CHAR && basic != BASIC_INT128)
		return FAIL(lang, span, "D_DECL_SIGNINT", "only an integer type can be signed or unsigned");
	if (has_size && !is_int && !is_long_double)
		return FAIL(lang, span, "D_DECL_LONGINT", "this type cannot be short or long");
	if ((counts[MODIFIER_SHORT] && counts[MODIFIER_LONG]) || (counts[MODIFIER_SIGNED] && counts[MODIFIER_UNSIGNED]))
		return FAIL(lang, span, "D_UNKNOWN", "there is no such type as %.*s", (int)span.length,
			    span.source->text + span.offset);
	return true;
}

static const struct type *gathered_type(struct lang *lang, const struct gathered *gathered)
{
	const struct types *types = &lang->types;
	bool is_signed = !gathered->counts[MODIFIER_UNSIGNED];
	int longs = gathered->counts[MODIFIER_LONG];
	switch (gathered->basic) {
	case BASIC_NAMED:
		return gathered->specifiers->type;
	case BASIC_VOID:
		return types->void_type;
	case BASIC_STRING:
		return types->string;
	case BASIC_FLOAT:
		return types->float_type;
	case BASIC_DOUBLE:
		return longs ? types->long_double : types->double_type;
	case BASIC_BOOL:
		return types->integers[RANK_BOOL][false];
	case BASIC_CHAR:
		return types->integers[RANK_CHAR][is_signed];
	case BASIC_INT128:
		return types->integers[RANK_INT128][is_signed];
	default:
		if (longs == 1 && source_is_ilp32(lang, gathered->specifiers->span.source))
			return types->long32[is_signed];
		return types->integers[gathered->counts[MODIFIER_SHORT] ? RANK_SHORT : RANK_INT + longs][is_signed];
	}
}

/* specifiers: (STORAGE | QUALIFIER | MODIFIER | BASIC | tagged | TYPEDEF-NAME)+ */
bool parse_specifiers(struct parser *parser, struct specifiers *out)
{
	*out = (struct specifiers){ .span = peek(parser)->span };
	struct gathered gathered = { out };
	bool has_any = false;
	while (gather(parser, &gathered))
		has_any = true;
	if (!has_any || parser->lang->error)
		return syntax_error(parser, "a type");
	out->span = span_join(out->span, parser->previous);
	if (!check_modifiers(parser->lang, &gathered))
		return false;
	out->type = gathered_type(parser->lang, &gathered);
	return true;
}
