#include "binary/symbol/demangle.h"

/* Keeps out libiberty.h, whose xmalloc() and kin are not ours. */
#define LIBIBERTY_H
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>
#else /* Some systems give these no folder of their own. */
#include <ansidecl.h>
#include <demangle.h>
#endif
#include <setjmp.h>

#include "base/text.h"
#include "binary/symbol/demangle_cpp.h"

enum {
	MANGLED_MAX = 8192, /* The parsers use the stack, with room in proportion to the symbol. */
	PLAIN_MAX = 65536,  /* Back references let a short symbol stand for gigabytes. */
	RUST_HASH_DIGITS = 16,
};

static const char hex_digits[] = "0123456789abcdef";

typedef int demangler(const char *mangled, int options, demangle_callbackref callback, void *context);

struct sink {
	struct buf *out;
	size_t limit;
	jmp_buf too_long; /* libiberty's callback has no other way to say "enough". */
};

static void sink_add(const char *text, size_t size, void *context)
{
	struct sink *sink = context;
	if (sink->out->size + size > sink->limit)
		longjmp(sink->too_long, 1);
	buf_add(sink->out, text, size);
}

static bool run_demangler(struct buf *out, demangler *run, const char *mangled, int options)
{
	size_t start = out->size;
	struct sink sink = { .out = out, .limit = start + PLAIN_MAX };
	if (setjmp(sink.too_long) == 0) {
		if (run(mangled, options, sink_add, &sink) && out->size > start)
			return true;
	}
	if (out->size > start)
		buf_resize(out, start);
	return false;
}

/* Where the "::h0123456789abcdef" of a legacy Rust name starts, or NULL. */
static const char *find_rust_hash(const char *name)
{
	for (const char *at = strstr(name, "::h"); at; at = strstr(at + 1, "::h")) {
		const char *digits = at + strlen("::h");
		if (strspn(digits, hex_digits) == RUST_HASH_DIGITS && strchr(". ", digits[RUST_HASH_DIGITS]))
			return at;
	}
	return NULL;
}

/* Decodes a $...$ escape, and returns its length, or 0 if there is none. */
static size_t add_rust_escape(struct buf *out, const char *at)
{
	static const char *const escapes[] = { "@$SP$", "*$BP$", "&$RF$", "<$LT$", ">$GT$", "($LP$", ")$RP$", ",$C$" };
	for (size_t i = 0; i < ARRAY_LEN(escapes); i++) {
		if (text_starts_with(at, escapes[i] + 1)) {
			buf_putc(out, escapes[i][0]);
			return strlen(escapes[i] + 1);
		}
	}
	size_t digits = at[1] == 'u' ? strspn(at + 2, hex_digits) : 0;
	if (digits < 2 || digits > 5 || at[2 + digits] != '$')
		return 0;
	uint32_t character = strtoul(at + 2, NULL, 16);
	if (character < ' ')
		return 0;
	utf8_append(out, character);
	return digits + 3;
}

/* Finishes a legacy Rust name that was demangled as if it were C++. */
static bool finish_rust(struct buf *out, const char *name)
{
	const char *end = find_rust_hash(name);
	if (!end && !strstr(name, "$LT$") && !strstr(name, "$u7b$"))
		return false;
	if (!end)
		end = name + strlen(name);
	for (const char *at = name; at < end;) {
		size_t escape = at[0] == '$' ? add_rust_escape(out, at) : 0;
		if (escape) {
			at += escape;
		} else if (text_starts_with(at, "..")) {
			buf_puts(out, "::");
			at += 2;
		} else if (text_starts_with(at, "_$") && (at == name || at[-1] == ':')) {
			at++; /* Put there because an identifier may not start with $. */
		} else {
			buf_putc(out, *at++);
		}
	}
	return true;
}

static bool demangle_symbol(struct buf *out, char *symbol)
{
	if (text_starts_with(symbol, "_R")) {
		symbol[strcspn(symbol, ".$")] = '\0';
		return run_demangler(out, rust_demangle_callback, symbol, DMGL_NO_OPTS);
	}
	AUTO_BUF struct buf plain = { 0 };
	AUTO_FREE char *by_llvm = demangle_cpp(symbol, strlen(symbol));
	/* Each reads all that its own compiler writes. Only gcc has transaction clones, and some old forms of packs. */
	if (by_llvm && by_llvm[0] && strlen(by_llvm) <= PLAIN_MAX)
		buf_puts(&plain, by_llvm);
	else if (!run_demangler(&plain, cplus_demangle_v3_callback, symbol, DMGL_NO_RECURSE_LIMIT))
		return false;
	if (!finish_rust(out, plain.data))
		buf_add(out, plain.data, plain.size);
	return true;
}

static bool is_mangled(const char *name, size_t length)
{
	return length > 2 && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

bool demangle(struct buf *out, const char *name, size_t length)
{
	if (length > 0 && name[0] == '_' && is_mangled(name + 1, length - 1)) {
		name++;
		length--;
	}
	bool mangled = is_mangled(name, length);
	if (length > MANGLED_MAX || (!mangled && !memchr(name, '$', length) && !memmem(name, length, "::h", 3)))
		return false;
	AUTO_FREE char *copy = xstrndup(name, length);
	if (!mangled)
		return finish_rust(out, copy);

	bool is_stub = text_ends_with(copy, "@plt");
	copy[strcspn(copy, "@")] = '\0';
	if (!demangle_symbol(out, copy))
		return false;
	if (is_stub)
		buf_puts(out, "@plt");
	return true;
}

void demangle_or_copy(struct buf *out, const char *name, size_t length)
{
	if (!demangle(out, name, length))
		buf_add(out, name, length);
}
