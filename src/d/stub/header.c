/*
 * The header carries a copy of <dowse/probe.h>, so that the program's build needs nothing else of dowse. Its
 * macros name no type of the program's, so it can be included before those are declared, and more than once.
 */
#include <ctype.h>

#include "abi/firing.h"
#include "base/table.h"
#include "base/text.h"
#include "d/stub/parts.h"

/* Neither D nor the notes of every tracer have floating point, so such an argument is passed as the bits of a double.
 */
static const char bits_of_double[] = "\n#ifndef DOWSE_SDT_BITS\n"
				     "#define DOWSE_SDT_BITS dowse_sdt_bits\n"
				     "static __inline__ unsigned long long dowse_sdt_bits(double value)\n"
				     "{\n"
				     "\tunion { double value; unsigned long long bits; } number;\n"
				     "\tnumber.value = value;\n"
				     "\treturn number.bits;\n"
				     "}\n"
				     "#endif\n";

/* As in DTrace: in capitals, and with one underscore where the name has two. */
static void add_capitals(struct buf *out, const char *name)
{
	for (const char *at = name; *at; at++) {
		buf_putc(out, toupper((unsigned char)*at));
		at += text_starts_with(at, "__");
	}
}

static char *macro_name(const struct provider_definition *provider, const struct probe_definition *probe)
{
	AUTO_BUF struct buf name = { 0 };
	add_capitals(&name, provider->name);
	buf_putc(&name, '_');
	add_capitals(&name, probe->name);
	return buf_take(&name);
}

/* What gives a value the declared size and sign. NULL if a probe cannot take the type. */
static const char *conversion(const struct type *type)
{
	static const char *const casts[2][4] = {
		{ "(unsigned char)", "(unsigned short)", "(unsigned)", "(unsigned long long)" },
		{ "(signed char)", "(short)", "(int)", "(long long)" },
	};
	switch (type->kind) {
	case TYPE_INTEGER:
		return type_size(type) <= 8 ? casts[type->is_signed][__builtin_ctz(type_size(type))] : NULL;
	case TYPE_FLOAT:
		return "DOWSE_SDT_BITS";
	case TYPE_POINTER:
	case TYPE_ARRAY:
	case TYPE_STRING:
		return "";
	default:
		return NULL;
	}
}

static struct error *check_probe(const struct lang *lang, const struct probe_definition *probe)
{
	if (probe->native.count > FIRING_ARGS)
		return lang_error(lang, probe->span, "D_PROV_PRARGLEN",
				  "probe %s has %zu arguments, and can have at most %d", probe->name,
				  probe->native.count, FIRING_ARGS);
	for (size_t i = 0; i < probe->native.count; i++) {
		if (!conversion(probe->native.items[i]))
			return lang_error(
				lang, probe->span, "D_PROV_PRARGTYPE",
				"argument #%zu of probe %s is %s, which does not fit a register: pass a pointer to it",
				i + 1, probe->name, probe->native_spellings.items[i]);
	}
	return NULL;
}

static void add_probe(const struct provider_definition *provider, const struct probe_definition *probe,
		      const char *macro, struct buf *out)
{
	buf_printf(out, "\n/* %s(", probe->name);
	for (size_t i = 0; i < probe->native.count; i++)
		buf_printf(out, "%s%s", i ? ", " : "", probe->native_spellings.items[i]);
	buf_printf(out, ") */\n#define %s(", macro);
	for (size_t i = 0; i < probe->native.count; i++)
		buf_printf(out, "%sarg%zu", i ? ", " : "", i);
	buf_printf(out, ") \\\n\tDOWSE_PROBE(%s, %s", provider->name, probe->name);
	for (size_t i = 0; i < probe->native.count; i++)
		buf_printf(out, ", %s(arg%zu)", conversion(probe->native.items[i]), i);
	buf_printf(out, ")\n#define %s_ENABLED() DOWSE_PROBE_ENABLED(%s, %s)\n", macro, provider->name, probe->name);
}

struct error *stub_add_header(const struct lang *lang, const struct program *program, struct buf *out)
{
	buf_puts(out, "/* Written by dowse -h. Change the provider's definition, not this file. */\n\n");
	buf_puts(out, embedded_find(embedded_probe, "probe.h")->data);
	buf_puts(out, bits_of_double);

	AUTO(table_deinit) struct table macros = { 0 };
	VEC_FOR (provider, &program->providers) {
		VEC_FOR (probe, &(*provider)->probes) {
			TRY(check_probe(lang, probe));
			AUTO_FREE char *macro = macro_name(*provider, probe);
			const struct probe_definition *rival = table_get(&macros, macro);
			if (rival)
				return lang_error(lang, probe->span, "D_PROV_INCOMPAT",
						  "probes %s and %s would both be the macro %s", rival->name,
						  probe->name, macro);
			table_put(&macros, macro, probe);
			add_probe(*provider, probe, macro, out);
		}
	}
	return NULL;
}
