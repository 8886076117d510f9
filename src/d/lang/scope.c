#include "d/lang/context.h"

static const struct {
	const char *name;
	enum integer_rank rank;
	bool is_signed;
	bool follows_model; /* It takes 4 bytes under -32. */
} integer_typedefs[] = {
	{ "int8_t", RANK_CHAR, true },
	{ "uint8_t", RANK_CHAR, false },
	{ "int16_t", RANK_SHORT, true },
	{ "uint16_t", RANK_SHORT, false },
	{ "int32_t", RANK_INT, true },
	{ "uint32_t", RANK_INT, false },
	{ "int64_t", RANK_LONG, true },
	{ "uint64_t", RANK_LONG, false },
	{ "intptr_t", RANK_LONG, true, true },
	{ "uintptr_t", RANK_LONG, false, true },
	{ "ssize_t", RANK_LONG, true, true },
	{ "size_t", RANK_LONG, false, true },
	{ "ptrdiff_t", RANK_LONG, true, true },
	{ "ulong_t", RANK_LONG, false, true },
	{ "intmax_t", RANK_LONG, true },
	{ "uintmax_t", RANK_LONG, false },
	{ "uchar_t", RANK_CHAR, false },
	{ "ushort_t", RANK_SHORT, false },
	{ "uint_t", RANK_INT, false },
	{ "bool", RANK_BOOL, false },
	{ "longlong_t", RANK_LONG_LONG, true },
	{ "u_longlong_t", RANK_LONG_LONG, false },
	{ "hrtime_t", RANK_LONG_LONG, true },
	{ "id_t", RANK_LONG_LONG, false },
	{ "pid_t", RANK_INT, true },
	{ "processorid_t", RANK_INT, true },
	{ "uid_t", RANK_INT, false },
	{ "gid_t", RANK_INT, false },
	{ "dev_t", RANK_INT, false },
	{ "off_t", RANK_LONG, true },
	{ "time_t", RANK_LONG, true },
	{ "user_addr_t", RANK_LONG, false },
	{ "__int128_t", RANK_INT128, true },
	{ "__uint128_t", RANK_INT128, false },
};

static const struct {
	const char *name;
	enum type_kind kind;
	uint32_t size;
} other_types[] = {
	{ "_stack", TYPE_STACK, 8 },	{ "_ustack", TYPE_USTACK, 8 },	  { "_symbol", TYPE_SYMBOL, 8 },
	{ "_module", TYPE_MODULE, 8 },	{ "_usymbol", TYPE_USYMBOL, 16 }, { "_umodule", TYPE_UMODULE, 16 },
	{ "_uaddr", TYPE_UADDR, 16 },	{ "_Float32", TYPE_FLOAT, 4 },	  { "_Float64", TYPE_FLOAT, 8 },
	{ "_Float32x", TYPE_FLOAT, 8 }, { "_Float64x", TYPE_FLOAT, 16 },  { "_Float128", TYPE_FLOAT, 16 },

};

/* The values of arg4 in the ERROR probe, in order. Unlike a library's constants, they survive -x nolibs. */
static const char *const faults[] = { "DTRACEFLT_UNKNOWN", "DTRACEFLT_BADADDR", "DTRACEFLT_BADALIGN",
				      "DTRACEFLT_ILLOP",   "DTRACEFLT_DIVZERO", "DTRACEFLT_NOSCRATCH",
				      "DTRACEFLT_KPRIV",   "DTRACEFLT_UPRIV",	"DTRACEFLT_TUPOFLOW",
				      "DTRACEFLT_BADSTACK" };

static struct symbol *put(struct lang *lang, struct table *table, const char *name, struct symbol symbol)
{
	struct symbol *copy = arena_copy(&lang->arena, &symbol, sizeof(symbol));
	table_put(table, name, copy);
	return copy;
}

static void put_typedef(struct lang *lang, struct table *table, const char *name, const struct type *type)
{
	put(lang, table, name, (struct symbol){ SYMBOL_TYPE, type_alias(&lang->types, name, type) });
}

void scopes_init(struct lang *lang)
{
	struct types *types = &lang->types;
	struct table *system = &lang->scopes.system;
	for (size_t i = 0; i < ARRAY_LEN(integer_typedefs); i++) {
		const char *name = integer_typedefs[i].name;
		bool is_signed = integer_typedefs[i].is_signed;
		put_typedef(lang, system, name, types->integers[integer_typedefs[i].rank][is_signed]);
		if (lang->host->options.ilp32 && integer_typedefs[i].follows_model)
			put_typedef(lang, &lang->scopes.program, name, types->long32[is_signed]);
	}
	for (size_t i = 0; i < ARRAY_LEN(other_types); i++) {
		const struct type *type =
			type_new(types, other_types[i].kind, other_types[i].name, other_types[i].size);
		put(lang, system, type->name, (struct symbol){ SYMBOL_TYPE, type });
	}
	put_typedef(lang, system, "caddr_t", type_pointer(types, types->char_type, 8, false));
	put_typedef(lang, system, "__builtin_va_list", type_pointer(types, types->void_type, 8, false));
	put(lang, system, "NULL", (struct symbol){ SYMBOL_CONSTANT, types->int_type, .value = 0 });
	for (size_t i = 0; i < ARRAY_LEN(faults); i++)
		put(lang, system, faults[i], (struct symbol){ SYMBOL_CONSTANT, types->int_type, .value = i });
	VEC_FOR (builtin, &lang->host->builtins)
		put(lang, system, (*builtin)->name, (struct symbol){ SYMBOL_BUILTIN, .builtin = *builtin });
	put(lang, system, "args", (struct symbol){ SYMBOL_ARGS });
}

void scopes_deinit(struct scopes *scopes)
{
	table_deinit(&scopes->program);
	table_deinit(&scopes->system);
}

static struct table *own_table(struct lang *lang, struct span where)
{
	return source_is_program(where.source) ? &lang->scopes.program : &lang->scopes.system;
}

struct symbol *scope_find(struct lang *lang, struct span where, const char *name)
{
	if (source_is_program(where.source))
		lang->user = where;
	struct symbol *symbol = table_get(own_table(lang, where), name) ?: table_get(&lang->scopes.system, name);
	if (!symbol && library_load(lang, name))
		symbol = table_get(&lang->scopes.system, name);
	return symbol ?: table_get(&lang->scopes.program, name);
}

struct symbol *scope_find_clash(struct lang *lang, struct span where, const char *name)
{
	struct symbol *symbol = table_get(own_table(lang, where), name);
	if (symbol)
		return symbol;
	symbol = table_get(&lang->scopes.system, name);
	if (symbol && symbol->kind == SYMBOL_BUILTIN)
		return symbol->builtin->flags & BUILTIN_UNRESERVED ? NULL : symbol;
	return symbol && symbol->kind == SYMBOL_ARGS ? symbol : NULL;
}

bool symbol_is_function(const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_BUILTIN && symbol->builtin->kind != BUILTIN_VARIABLE;
}

struct symbol *scope_add(struct lang *lang, struct span where, const char *name, struct symbol symbol)
{
	return put(lang, own_table(lang, where), name, symbol);
}

struct variable *scope_add_variable(struct lang *lang, struct span where, const char *name, const struct type *type,
				    const struct type_list *keys)
{
	struct variable *variable = ARENA_NEW(&lang->arena, struct variable);
	*variable = (struct variable){ name, SCOPE_GLOBAL, lang->program.variables.count, type, .span = where };
	const char *arrow = strstr(name, "->");
	if (arrow) {
		variable->name = arrow + 2;
		variable->scope = text_starts_with(name, "self") ? SCOPE_THREAD : SCOPE_CLAUSE;
	}
	/* All integer keys have 64 bits, so that after `a[0] = 1` an address can still be a key. */
	VEC_FOR (key, keys)
		ARENA_PUSH(&lang->arena, &variable->keys, type_is_integer(*key) ? lang->types.int64 : *key);
	ARENA_PUSH(&lang->arena, &lang->program.variables, variable);
	scope_add(lang, where, name, (struct symbol){ SYMBOL_VARIABLE, .variable = variable });
	return variable;
}

/* The length of what marks a name's family: "self->", "@", "struct "... */
static size_t family_length(const char *name)
{
	size_t length = strcspn(name, "@` >");
	return name[length] ? length + 1 : 0;
}

static void offer_family(struct suggestion *suggestion, const char *name, const struct table *table)
{
	size_t length = family_length(name);
	TABLE_FOR (entry, table) {
		const char *candidate = entry->key;
		if (family_length(candidate) == length && strncmp(candidate, name, length) == 0 &&
		    !text_equal(candidate, name))
			suggestion_offer(suggestion, candidate + length);
	}
}

void scope_suggest(struct lang *lang, const char *name)
{
	int length = family_length(name);
	struct suggestion suggestion = { .name = name + length };
	offer_family(&suggestion, name, &lang->scopes.program);
	offer_family(&suggestion, name, &lang->scopes.system);
	offer_family(&suggestion, name, &lang->library.names);
	if (suggestion.best)
		report_hint(lang, "did you mean '%.*s%s'?", length, name, suggestion.best);
	if (lang->library.unread)
		report_hint(lang, "a library could not be read: %s", lang->library.unread);
}

const char *symbol_kind_name(const struct symbol *symbol)
{
	static const char *const builtins[] = {
		[BUILTIN_VARIABLE] = "built-in variable",
		[BUILTIN_SUBROUTINE] = "subroutine",
		[BUILTIN_ACTION] = "action",
		[BUILTIN_AGGREGATING] = "aggregating function",
	};
	static const char *const others[] = {
		[SYMBOL_TYPE] = "type",		[SYMBOL_EXTERN] = "extern",	      [SYMBOL_CONSTANT] = "enumerator",
		[SYMBOL_INLINE] = "inline",	[SYMBOL_AGGREGATION] = "aggregation", [SYMBOL_ARGS] = "built-in array",
		[SYMBOL_PROVIDER] = "provider",
	};
	if (symbol->kind == SYMBOL_VARIABLE)
		return symbol->variable->keys.count ? "associative array" : "variable";
	return symbol->kind == SYMBOL_BUILTIN ? builtins[symbol->builtin->kind] : others[symbol->kind];
}
