#include "binary/future/name.h"

#include <ctype.h>

#include "base/text.h"
#include "base/vec.h"

enum { NESTING_MAX = 16 };

struct span {
	const char *at;
	size_t size;
};

/* A part of a path. A block is a closure, an async block or the body of an async function. */
struct part {
	struct span text; /* Of a block: its number, which legacy symbols leave out. */
	bool is_block;
};

struct parts VEC_OF(struct part);

/* Libraries export an item from far fewer modules deep than they define it. The first row that fits is taken. */
static const struct public_path {
	const char *defined;
	const char *exported;
	unsigned modules; /* How many of those that follow are public. */
} public_paths[] = {
	{ "tokio::runtime::task::", "tokio::task::", 0 },
	{ "tokio::sync::broadcast::", "tokio::sync::broadcast::", 0 },
	{ "tokio::sync::mpsc::", "tokio::sync::mpsc::", 0 },
	{ "tokio::sync::oneshot::", "tokio::sync::oneshot::", 0 },
	{ "tokio::sync::watch::", "tokio::sync::watch::", 0 },
	{ "tokio::", "tokio::", 1 },
	{ "futures_channel::", "futures::channel::", 1 },
	{ "futures_util::", "futures::", 1 },
	{ "futures_lite::", "futures_lite::", 1 },
	{ "async_executor::", "async_executor::", 0 },
	{ "async_io::", "async_io::", 0 },
	{ "async_lock::", "async_lock::", 0 },
	{ "async_net::", "async_net::", 0 },
	{ "async_std::", "async_std::", 1 },
	{ "async_task::", "async_task::", 0 },
	{ "smol::", "smol::", 0 },
	{ "core::", "std::", 1 },
};

/* Each has the name of its first argument. */
static const char *const holders[] = {
	"core::pin::Pin",
	"alloc::boxed::Box",
	"core::future::from_generator::GenFuture",
	"core::panic::unwind_safe::AssertUnwindSafe",
	"tracing::instrument::Instrumented",
	"tokio::runtime::blocking::task::BlockingTask",
};

static struct span span_of(const char *text)
{
	return (struct span){ .at = text, .size = strlen(text) };
}

static struct span span_part(struct span span, size_t start, size_t end)
{
	end = MIN(end, span.size);
	start = MIN(start, end);
	return (struct span){ .at = span.at + start, .size = end - start };
}

static bool span_starts(struct span span, const char *prefix)
{
	return span.size >= strlen(prefix) && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

static bool span_is(struct span span, const char *text)
{
	return span.size == strlen(text) && span_starts(span, text);
}

static bool span_skip(struct span *span, const char *prefix)
{
	bool has = span_starts(*span, prefix);
	if (has)
		*span = span_part(*span, strlen(prefix), SIZE_MAX);
	return has;
}

/* Where `word` first stands outside all brackets, or else the end. */
static size_t find_outside(struct span span, const char *word)
{
	size_t depth = 0;
	for (size_t i = 0; i < span.size; i++) {
		if (span.at[i] == '>' && i > 0 && span.at[i - 1] == '-')
			continue;
		if (depth == 0 && span_starts(span_part(span, i, SIZE_MAX), word))
			return i;
		if (strchr("<([{", span.at[i]))
			depth++;
		else if (strchr(">)]}", span.at[i]) && depth > 0)
			depth--;
	}
	return span.size;
}

static struct span before(struct span span, const char *word)
{
	return span_part(span, 0, find_outside(span, word));
}

static struct span after(struct span span, const char *word)
{
	return span_part(span, find_outside(span, word) + strlen(word), SIZE_MAX);
}

static struct span unwrap(struct span type)
{
	for (int i = 0; i < NESTING_MAX; i++) {
		if (span_skip(&type, "&mut ") || span_skip(&type, "&"))
			continue;
		struct span held = before(before(after(type, "<"), ">"), ",");
		bool holds = false;
		for (size_t k = 0; k < ARRAY_LEN(holders); k++)
			holds |= span_is(before(type, "<"), holders[k]);
		/* A legacy symbol has only the name of the parameter. */
		if (!holds || !memmem(held.at, held.size, "::", 2))
			break;
		type = held;
	}
	return type;
}

static bool is_block(struct span text)
{
	return span_starts(text, "{{closure}}") || span_starts(text, "{closure") || span_starts(text, "{async_") ||
	       span_starts(text, "{generator") || span_starts(text, "{coroutine");
}

static void add_part(struct parts *parts, struct span text)
{
	struct span name = before(text, "<");
	if (is_block(name))
		VEC_PUSH(parts, (struct part){ .text = before(after(span_part(name, 1, SIZE_MAX), "#"), "}"),
					       .is_block = true });
	else if (name.size)
		VEC_PUSH(parts, (struct part){ .text = name });
}

static void add_parts(struct parts *parts, struct span path, int depth)
{
	path = unwrap(path);
	if (span_starts(path, "dyn ") || span_starts(path, "(dyn ")) {
		add_part(parts, span_of("dyn Future"));
		return;
	}
	for (bool is_first = true; path.size; path = after(path, "::"), is_first = false) {
		struct span text = before(path, "::"), inside = before(span_part(text, 1, SIZE_MAX), ">");
		bool is_impl = span_starts(text, "<impl ") && span_skip(&inside, "impl ");
		if (depth == NESTING_MAX || !span_starts(text, "<") || !(is_first || is_impl)) {
			add_part(parts, text);
			continue;
		}
		/* <Type>, <Type as Trait>, <impl Type> or <impl Trait for Type>. */
		struct span type = is_impl ? after(inside, " for ") : before(inside, " as ");
		struct span trait = is_impl ? before(inside, " for ") : after(inside, " as ");
		parts->count = 0;
		add_parts(parts, type.size ? type : inside, depth + 1);
		/* A parameter or a primitive says less than the trait does. */
		if (parts->count < 2 && type.size && trait.size) {
			parts->count = 0;
			add_parts(parts, trait, depth + 1);
			continue;
		}
		if (span_is(trait, "core::future::future::Future") && span_is(after(path, "::"), "poll"))
			return;
	}
}

static void add_text(struct buf *out, const struct parts *parts)
{
	for (size_t i = 0; i < parts->count; i++) {
		struct span text = parts->items[i].text;
		if (!parts->items[i].is_block)
			buf_printf(out, "%s%.*s", out->size ? "::" : "", (int)text.size, text.at);
		else if (i == 0 || parts->items[i - 1].is_block)
			buf_printf(out, "%s{block%s%.*s}", i ? "::" : "", text.size ? "#" : "", (int)text.size,
				   text.at);
		else if (text.size && !span_is(text, "0"))
			buf_printf(out, "#%.*s", (int)text.size, text.at);
	}
}

/* Skips modules, which are in lower case, up to a type or the last name. */
static const char *skip_modules(const char *path, unsigned limit)
{
	for (const char *end; limit-- && islower((unsigned char)*path) && (end = strstr(path, "::")); path = end + 2) {
		if (text_starts_with(end, "::{block"))
			break;
	}
	return path;
}

static char *name_of(const struct parts *parts, const char *spelling)
{
	AUTO_BUF struct buf text = { 0 };
	add_text(&text, parts);
	if (!text.size)
		return xstrdup(spelling);
	for (const struct public_path *row = public_paths; row < public_paths + ARRAY_LEN(public_paths); row++) {
		if (!text_starts_with(text.data, row->defined))
			continue;
		const char *rest = text.data + strlen(row->defined), *private = skip_modules(rest, row->modules);
		return xasprintf("%s%.*s%s", row->exported, (int)(private - rest), rest, skip_modules(private, ~0U));
	}
	return buf_take(&text);
}

char *future_name(const char *spelling)
{
	AUTO_VEC struct parts parts = { 0 };
	add_parts(&parts, span_of(spelling), 0);
	return name_of(&parts, spelling);
}

char *future_name_by_symbol(const char *spelling, const char *symbol)
{
	AUTO_VEC struct parts numbered = { 0 };
	AUTO_VEC struct parts typed = { 0 };
	add_parts(&numbered, span_of(spelling), 0);
	add_parts(&typed, span_of(symbol), 0);
	for (size_t n = numbered.count, t = typed.count; n && t && typed.items[t - 1].is_block; n--, t--) {
		if (numbered.items[n - 1].is_block)
			typed.items[t - 1] = numbered.items[n - 1];
	}
	return name_of(&typed, spelling);
}

bool future_name_fits(const char *from_symbol, const char *name)
{
	while (*name) {
		if (*name == '#' && *from_symbol != '#')
			name += 1 + strspn(name + 1, "0123456789");
		else if (*name++ != *from_symbol++)
			return false;
	}
	return !*from_symbol;
}
