/* Names in expressions: variables and their keys, constants, inlines, built-in variables and kernel symbols. */
#include "d/lang/checker.h"

/* `name` or `name[keys]` */
struct reference {
	const char *name; /* NULL if the syntax is neither. */
	struct span name_span, span;
	struct syntax *const *keys;
	size_t key_count;
};

static struct reference reference_of(const struct syntax *syntax)
{
	const struct syntax *name = syntax->kind == SYNTAX_SUBSCRIPT ? syntax->operands[0] : syntax;
	if (name->kind != SYNTAX_NAME)
		return (struct reference){ 0 };
	if (name == syntax)
		return (struct reference){ name->text, name->span, syntax->span };
	return (struct reference){ name->text, name->span, syntax->span, syntax->operands + 1, syntax->count - 1 };
}

static const struct binding *find_binding(const struct checker *checker, const char *name)
{
	const struct binding *binding = checker->bindings;
	while (binding && !(binding->name && text_equal(binding->name, name)))
		binding = binding->next;
	return binding;
}

/* A variable may take the name of a function, or of a type that the program did not declare. */
static struct symbol *find_value(struct checker *checker, const struct reference *reference)
{
	struct symbol *symbol = scope_find(checker->lang, reference->name_span, reference->name);
	bool is_foreign_type = symbol && symbol->kind == SYMBOL_TYPE &&
			       !scope_find_clash(checker->lang, reference->name_span, reference->name);
	return is_foreign_type || (symbol && symbol_is_function(symbol)) ? NULL : symbol;
}

static bool is_ordinary(const struct checker *checker, const struct reference *reference)
{
	return reference->name && !strchr(reference->name, '`') && !find_binding(checker, reference->name);
}

bool is_new_variable(struct checker *checker, const struct syntax *syntax)
{
	struct reference reference = reference_of(syntax);
	return is_ordinary(checker, &reference) && !find_value(checker, &reference);
}

bool assigns_new_variable(struct checker *checker, const struct syntax *syntax)
{
	struct reference reference = reference_of(syntax);
	if (!is_ordinary(checker, &reference))
		return false;
	const struct symbol *symbol = find_value(checker, &reference);
	if (!symbol)
		return true;
	bool is_array = symbol->kind == SYMBOL_INLINE && symbol->definition->parameters.count;
	return (is_array || symbol->kind == SYMBOL_BUILTIN) &&
	       !scope_find_clash(checker->lang, reference.name_span, reference.name);
}

static bool takes_keys(const struct symbol *symbol)
{
	switch (symbol->kind) {
	case SYMBOL_VARIABLE:
		return symbol->variable->keys.count;
	case SYMBOL_INLINE:
		return symbol->definition->parameters.count;
	case SYMBOL_BUILTIN:
		return strchr(symbol->builtin->signature, '[');
	default:
		return symbol->kind == SYMBOL_ARGS;
	}
}

bool has_keys(struct checker *checker, const struct syntax *subscript)
{
	struct reference reference = reference_of(subscript);
	if (!is_ordinary(checker, &reference))
		return false;
	const struct symbol *symbol = find_value(checker, &reference);
	return !symbol || takes_keys(symbol);
}

bool check_key_types(struct checker *checker, const struct expr_list *keys, struct type_list *out)
{
	VEC_FOR (key, keys) {
		if (type_size((*key)->type) == 0 && !is_char_array((*key)->type))
			return FAIL(checker->lang, (*key)->span, "D_KEY_TYPE", "a key cannot have the type %s",
				    type_text(checker, *key));
		ARENA_PUSH(&checker->lang->arena, out, stored_type(checker->lang, (*key)->type));
	}
	return true;
}

bool match_keys(struct checker *checker, struct span span, const char *name, const struct type_list *types,
		const struct expr_list *keys)
{
	if (keys->count != types->count)
		return FAIL(checker->lang, span, "D_PROTO_LEN",
			    "%s[ ] prototype mismatch: %zu key%s passed, %zu expected", name, keys->count,
			    plural(keys->count), types->count);
	for (size_t i = 0; i < keys->count; i++) {
		if (!is_assignable(types->items[i], keys->items[i]))
			return FAIL(checker->lang, keys->items[i]->span, "D_PROTO_ARG",
				    "%s[ ] key #%zu has the type %s, but %s is expected", name, i + 1,
				    type_text(checker, keys->items[i]),
				    type_name(&checker->lang->types, types->items[i]));
	}
	return true;
}

static struct expr *use_variable(struct checker *checker, const struct reference *reference,
				 const struct variable *variable, struct expr_list keys)
{
	if (!match_keys(checker, reference->span, reference->name, &variable->keys, &keys))
		return NULL;
	for (size_t i = 0; i < keys.count; i++)
		keys.items[i] = convert(checker, keys.items[i], variable->keys.items[i]);
	return cut(checker, new_expr(checker, (struct expr){ EXPR_VARIABLE, .type = variable->type, reference->span,
							     .variable = { variable, keys } }));
}

struct expr *define_variable(struct checker *checker, const struct syntax *syntax, const struct type *type)
{
	struct reference reference = reference_of(syntax);
	if (reference.key_count && text_starts_with(reference.name, "this->"))
		return FAIL(checker->lang, reference.span, "D_ARR_LOCAL",
			    "a clause-local variable cannot be an associative array");
	struct expr_list keys = { 0 };
	struct type_list types = { 0 };
	if (!check_values(checker, reference.keys, reference.key_count, &keys) ||
	    !check_key_types(checker, &keys, &types))
		return NULL;
	if (!assigns_new_variable(checker, syntax))
		return FAIL(checker->lang, reference.span, "D_VAR_UNDEF", "%s is used in its own keys", reference.name);
	return use_variable(checker, &reference,
			    scope_add_variable(checker->lang, reference.name_span, reference.name, type, &types), keys);
}

void *undefined(struct checker *checker, struct span span, const char *name)
{
	report(checker->lang, span, "D_IDENT_UNDEF", "failed to resolve %s: Unknown variable name", name);
	const struct symbol *function = table_get(&checker->lang->scopes.system, name);
	if (function && symbol_is_function(function))
		report_hint(checker->lang, "did you mean '%s()'?", name);
	else
		scope_suggest(checker->lang, name);
	return NULL;
}

void *unassigned(struct checker *checker, const struct syntax *syntax)
{
	struct reference reference = reference_of(syntax);
	report(checker->lang, reference.name_span, "D_VAR_UNDEF", "%s has not yet been declared or assigned",
	       reference.name);
	scope_suggest(checker->lang, reference.name);
	return NULL;
}

/* `module`name`: the object at the symbol's address, or else an enumerator of the kernel. */
static struct expr *check_kernel_symbol(struct checker *checker, const struct reference *reference)
{
	struct lang *lang = checker->lang;
	struct span span = reference->span;
	const char *mark = strrchr(reference->name, '`'), *name = mark + 1;
	AUTO_FREE char *module = xstrndup(reference->name, mark - reference->name);
	if (strchr(module, '`'))
		return FAIL(lang, span, "D_SYM_BADREF", "the symbols of a process cannot be named in an expression");

	/* Reading the kernel's symbols takes tens of milliseconds, which a name in capitals is not worth. */
	const struct type *type;
	int64_t value;
	if (!*module && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz") &&
	    kernel_enumerator(&lang->types, name, &type, &value))
		return new_integer(checker, span, type, value);

	uint64_t address = 0;
	struct error *error = lang->host->kernel_symbol ? lang->host->kernel_symbol(lang->host, module, name, &address)
							: error_new("Unknown symbol name");
	if (error && kernel_enumerator(&lang->types, name, &type, &value)) {
		error_free(error);
		return new_integer(checker, span, type, value);
	}
	if (error) {
		report_host_error(lang, span, "D_IDENT_UNDEF",
				  error_wrap(error, "failed to resolve %s", reference->name));
		return NULL;
	}
	const struct symbol *declared = scope_find(lang, span, mark);
	type = declared ? declared->type : kernel_symbol_type(&lang->types, name) ?: lang->types.integers[RANK_LONG][false];
	return new_operation(checker, EXPR_DEREF, type,
			     new_integer(checker, span, type_pointer(&lang->types, type, 8, false), address));
}

static struct expr *use_symbol(struct checker *checker, const struct reference *reference, struct symbol *symbol)
{
	if (symbol->kind == SYMBOL_TYPE || (takes_keys(symbol) && !reference->key_count))
		return FAIL(checker->lang, reference->span, "D_IDENT_BADREF",
			    "the %s %s cannot be used as a plain variable", symbol_kind_name(symbol), reference->name);
	if (symbol->kind == SYMBOL_CONSTANT)
		return new_integer(checker, reference->span, symbol->type, symbol->value);
	if (symbol->kind == SYMBOL_BUILTIN)
		return check_builtin(checker, symbol, reference->span, reference->keys, reference->key_count);

	struct expr_list keys = { 0 };
	if (!check_values(checker, reference->keys, reference->key_count, &keys))
		return NULL;
	if (symbol->kind == SYMBOL_ARGS)
		return check_probe_argument(checker, reference->span, &keys);
	if (symbol->kind == SYMBOL_INLINE)
		return expand_inline(checker, symbol->definition, reference->span, &keys);
	return use_variable(checker, reference, symbol->variable, keys);
}

struct expr *check_name(struct checker *checker, const struct syntax *syntax)
{
	struct reference reference = reference_of(syntax);
	if (!reference.name)
		return NULL;
	const struct binding *binding = find_binding(checker, reference.name);
	if (binding)
		return use_binding(checker, binding, reference.span);
	if (strchr(reference.name, '`'))
		return check_kernel_symbol(checker, &reference);
	struct symbol *symbol = find_value(checker, &reference);
	if (symbol)
		return use_symbol(checker, &reference, symbol);
	if (reference.key_count || strstr(reference.name, "->"))
		return unassigned(checker, syntax);
	return undefined(checker, reference.span, reference.name);
}
