/*
 * A colon ends a field of a probe description, and a space or comma ends all of it, so few Rust or C++ names can be
 * written as they are. Besides its symbol, a function answers to two spellings of its demangled name:
 *
 *	name				<shop::Cart<T> as shop::Total>::sum::<u8>
 *	with dots			<shop.Cart<T> as shop.Total>.sum.<u8>		for globs such as *Total*sum*
 *	as a path, without generics	shop.Cart.sum
 */
#include "trace/provider/user/functions.h"

#include <ctype.h>

#include "base/text.h"
#include "binary/symbol/demangle.h"
#include "binary/symbol/symbol_list.h"
#include "trace/provider/provider.h"

static const struct function_list *functions_of(struct module *module)
{
	if (!module->functions) {
		module->functions = symbolizer_functions(module->symbolizer, module->elf);
		module->function_names = ARENA_ARRAY(module->arena, const char *, module->functions->count);
	}
	return module->functions;
}

bool module_download_names(struct module *module)
{
	if (!symbolizer_download(module->symbolizer, module->elf))
		return false;
	module->functions = NULL;
	module->words = NULL;
	module->calls = NULL;
	return true;
}

const struct function_symbol *module_function_at(struct module *module, uint64_t address)
{
	const struct function_symbol *before = symbol_list_before(functions_of(module), address);
	return before && before->address == address ? before : symbol_list_covering(functions_of(module), address);
}

uint64_t module_function_size(struct module *module, uint64_t address)
{
	const struct function_symbol *named = module_function_at(module, address);
	return named && named->address == address ? named->size : 0;
}

uint64_t module_function_before(struct module *module, uint64_t address)
{
	const struct function_symbol *before = symbol_list_before(functions_of(module), address);
	return before ? before->address : 0;
}

uint64_t module_next_function(struct module *module, uint64_t address)
{
	const struct function_list *functions = functions_of(module);
	const struct function_symbol *next = symbol_list_before(functions, address) ?: functions->items;
	for (; next && next < functions->items + functions->count; next++) {
		if (next->address > address)
			return next->address;
	}
	return UINT64_MAX;
}

/* Where `suffix`, perhaps with a number, marks a symbol as the compiler's variant of a function. */
static const char *find_suffix(const char *symbol, const char *suffix)
{
	const char *found = strstr(symbol, suffix);
	if (!found)
		return NULL;
	const char *rest = found + strlen(suffix);
	return !*rest || (rest[0] == '.' && isdigit((unsigned char)rest[1])) ? found : NULL;
}

bool function_is_cold_part(const struct function_symbol *function)
{
	return find_suffix(function->name, ".cold");
}

const struct function_symbol *function_parent(struct module *module, const struct function_symbol *function)
{
	if (!function || !function_is_cold_part(function))
		return function;
	size_t length = find_suffix(function->name, ".cold") - function->name;
	VEC_FOR (parent, functions_of(module)) {
		if (strncmp(parent->name, function->name, length) == 0 && !parent->name[length])
			return parent;
	}
	return function;
}

/* The first suffix that says that the function may not take the arguments that its source declares. */
static const char *find_variant_suffix(const char *symbol)
{
	static const char *const suffixes[] = { ".constprop", ".isra", ".part", ".specialized" };
	const char *first = NULL;
	for (size_t i = 0; i < ARRAY_LEN(suffixes); i++) {
		const char *found = find_suffix(symbol, suffixes[i]);
		if (found && (!first || found < first))
			first = found;
	}
	return first;
}

/* Suffixes that only keep names apart go. Those of variants stay, as a warning about the arguments. */
const char *function_name(struct module *module, const struct function_symbol *function)
{
	const char **known = &module->function_names[function - module->functions->items];
	if (*known)
		return *known;
	const char *symbol = function->name;
	const char *variant = find_variant_suffix(symbol);
	const char *end = variant ?: find_suffix(symbol, ".lto_priv") ?: find_suffix(symbol, ".llvm");
	AUTO_BUF struct buf name = { 0 };
	demangle_or_copy(&name, symbol, end ? (size_t)(end - symbol) : strlen(symbol));
	buf_puts(&name, variant ?: "");
	return *known = text_equal(buf_text(&name), symbol) ? symbol : arena_strdup(module->arena, buf_text(&name));
}

static void add_with_dots(struct buf *out, const char *name)
{
	for (const char *at = name; *at; at++) {
		bool is_separator = text_starts_with(at, "::");
		buf_putc(out, is_separator ? '.' : *at);
		at += is_separator;
	}
}

/* Returns the place after the bracket that closes the one at `at`. */
static const char *skip_brackets(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += *at == '<' || *at == '[';
		if ((*at == ']' || (*at == '>' && at[-1] != '-')) && --depth == 0)
			return at + 1;
	}
	return at;
}

/* A variant is the same call by another way in, except a .part, which runs after the start of the function. */
static void add_as_path(struct buf *out, const char *dotted)
{
	static const char anonymous[] = "(anonymous namespace).";
	const char *variant = find_suffix(dotted, ".part") ? NULL : find_variant_suffix(dotted);
	const char *end = variant ?: dotted + strlen(dotted);
	const char *type_end = *dotted == '<' ? skip_brackets(dotted) : NULL;
	for (const char *at = dotted + !!type_end; at < end;) {
		if (at < type_end && (at + 1 == type_end || text_starts_with(at, " as ")))
			at = type_end;
		else if (text_starts_with(at, ".<") || *at == '<' || text_starts_with(at, "[abi:") ||
			 text_starts_with(at, "[...]"))
			at = skip_brackets(at + (*at == '.'));
		else if (text_starts_with(at, anonymous))
			at += strlen(anonymous);
		else
			buf_putc(out, *at++);
	}
}

/* For each word that has been sought, the functions that have it in their symbols. */
struct word {
	const char *text;
	struct function_matches functions;
};

struct word_index VEC_OF(struct word);

/* A script may name hundreds of functions, so je_malloc is sought only among those that malloc has found. */
static struct function_matches functions_with_word(struct module *module, const char *text)
{
	const struct function_list *all = functions_of(module);
	if (!module->words)
		module->words = ARENA_NEW(module->arena, struct word_index);
	const struct word *part = NULL;
	VEC_FOR (known, module->words) {
		if (text_equal(known->text, text))
			return known->functions;
	}
	VEC_FOR (known, module->words) {
		if ((!part || known->functions.count < part->functions.count) && strstr(text, known->text))
			part = known;
	}
	struct word word = { .text = arena_strdup(module->arena, text) };
	for (size_t i = 0; i < (part ? part->functions.count : all->count); i++) {
		const struct function_symbol *function = part ? part->functions.items[i] : &all->items[i];
		if (strstr(function->name, text))
			ARENA_PUSH(module->arena, &word.functions, function);
	}
	return ARENA_PUSH(module->arena, module->words, word)->functions;
}

struct matcher {
	struct module *module;
	const char *glob;
	bool is_mangled; /* The glob can match only a symbol as it is. */
	struct buf dotted;
	struct buf path;
};

static bool matches_name(struct matcher *matcher, const char *name)
{
	buf_resize(&matcher->dotted, 0);
	buf_resize(&matcher->path, 0);
	add_with_dots(&matcher->dotted, name);
	add_as_path(&matcher->path, buf_text(&matcher->dotted));
	return pattern_field_matches(matcher->glob, buf_text(&matcher->dotted)) ||
	       pattern_field_matches(matcher->glob, buf_text(&matcher->path));
}

static bool matches(struct matcher *matcher, const struct function_symbol *function)
{
	if (pattern_field_matches(matcher->glob, function->name))
		return true;
	if (matcher->is_mangled)
		return false;
	const char *name = function_name(matcher->module, function);
	return (name != function->name || strchr(name, '.')) && matches_name(matcher, name);
}

static void matcher_deinit(struct matcher *matcher)
{
	buf_deinit(&matcher->dotted);
	buf_deinit(&matcher->path);
}

bool function_name_matches(const char *field, const char *name)
{
	AUTO_BUF struct buf glob = { 0 };
	add_with_dots(&glob, field);
	AUTO(matcher_deinit) struct matcher matcher = { .glob = buf_text(&glob) };
	return matches_name(&matcher, name);
}

char *function_glob_of(const char *name)
{
	AUTO_BUF struct buf dotted = { 0 };
	AUTO_BUF struct buf path = { 0 };
	add_with_dots(&dotted, name);
	add_as_path(&path, buf_text(&dotted));
	return xstrdup(buf_text(&path));
}

static const char *last_word(const char *field)
{
	const char *word = field + strlen(field);
	while (word > field && word[-1] != '.' && word[-1] != ':')
		word--;
	return word;
}

const char *function_required_word(const char *field)
{
	const char *word = last_word(field);
	const char *path = text_starts_with(field, "*.") ? field + 2 : field;
	return strpbrk(path, "*?[\\<") || text_starts_with(word, "operator") ? "" : word;
}

void module_match_spelt(struct module *module, const char *field, const char *word, struct function_matches *out)
{
	AUTO_BUF struct buf glob = { 0 };
	add_with_dots(&glob, field);
	AUTO(matcher_deinit) struct matcher matcher = { .module = module, .glob = buf_text(&glob) };
	AUTO_FREE char *start = xstrndup(field, strcspn(field, "*?[\\"));
	matcher.is_mangled =
		(text_starts_with(field, "_Z") || text_starts_with(field, "_R*")) && last_word(field) == field;
	const struct function_symbol *last = NULL;
	struct function_matches candidates = functions_with_word(module, matcher.is_mangled ? start : word);
	VEC_FOR (candidate, &candidates) {
		const struct function_symbol *function = *candidate;
		bool is_alias = last && last->address == function->address && last->is_ifunc == function->is_ifunc;
		if (!is_alias && !function_is_cold_part(function) && matches(&matcher, function))
			last = *VEC_PUSH(out, function);
	}
}

/*
 * Demangling a big program's every symbol is slow, and the last word of a plain name is nearly always spelt out in its
 * symbol. Destructors, operators, generics and parts of std are not, and get the slow way.
 */
void module_match_functions(struct module *module, const char *field, struct function_matches *out)
{
	const char *word = *field == '*' ? "" : function_required_word(field);
	const size_t before = out->count;
	module_match_spelt(module, field, word, out);
	if (out->count == before && *word && word != field)
		module_match_spelt(module, field, "", out);
}
