/*
 * Every declared name. The kinds of name are kept apart by their spelling: "x", "self->x", "this->x", "@x", "struct x",
 * "provider x", and "`x" for an extern.
 *
 * There are two scopes: the program's, and the one of built-ins and libraries. Each side looks in its own first. So a
 * program may declare a name that a library also has, and neither is disturbed.
 */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "d/lang/builtin.h"

struct lang;

enum symbol_kind {
	SYMBOL_TYPE,
	SYMBOL_EXTERN,
	SYMBOL_CONSTANT,
	SYMBOL_VARIABLE,
	SYMBOL_AGGREGATION,
	SYMBOL_INLINE,
	SYMBOL_BUILTIN,
	SYMBOL_ARGS,
	SYMBOL_PROVIDER,
};

struct signature {
	const struct type *result;
	struct type_list parameters; /* NULL stands for any type. */
	size_t required;
	bool is_variadic;
};

struct symbol {
	enum symbol_kind kind;
	const struct type *type; /* Of a type, an extern or a constant. */
	union {
		int64_t value;
		struct variable *variable;
		struct aggregation *aggregation;
		struct inline_definition *definition;
		const struct provider_definition *provider;
		struct {
			const struct builtin *builtin;
			const struct signature *signature; /* NULL until it is needed. */
		};
	};
};

struct scopes {
	struct table program;
	struct table system;
};

void scopes_init(struct lang *lang);
void scopes_deinit(struct scopes *scopes);

/* What `name` means at `where`. May read a library's declaration, and report an error in it. */
struct symbol *scope_find(struct lang *lang, struct span where, const char *name);
/* What a declaration of `name` at `where` would clash with. */
struct symbol *scope_find_clash(struct lang *lang, struct span where, const char *name);
/* A variable may take the name of a function, so that no new built-in can break a script. */
bool symbol_is_function(const struct symbol *symbol);
struct symbol *scope_add(struct lang *lang, struct span where, const char *name, struct symbol symbol);
/* `name` carries any "self->" or "this->". The keys are copied, and integers among them widened. */
struct variable *scope_add_variable(struct lang *lang, struct span where, const char *name, const struct type *type,
				    const struct type_list *keys);
/* Adds "did you mean" to the latest report, if a name of the same family is close. */
void scope_suggest(struct lang *lang, const char *name);
const char *symbol_kind_name(const struct symbol *symbol);
