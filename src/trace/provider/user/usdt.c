/* USDT: the probes that a program's authors put in it. The notes of one name in one function are one probe. */
#include "base/text.h"
#include "binary/object/instruction.h"
#include "system/kernel/uprobe.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/sites.h"

/* D spells `__` as `-`. A Rust or C name cannot hold a hyphen, so a description may use either. */
static char *with_hyphens(const char *name)
{
	AUTO_BUF struct buf text = { 0 };
	for (const char *at = name; *at; at++) {
		bool is_pair = text_starts_with(at, "__");
		buf_putc(&text, is_pair ? '-' : *at);
		at += is_pair;
	}
	return buf_take(&text);
}

static bool name_matches(const char *glob, const char *name)
{
	AUTO_FREE char *hyphenated = with_hyphens(name);
	return pattern_field_matches(glob, name) || pattern_field_matches(glob, hyphenated);
}

/* The next note of the same probe, looking one way from `note` as far as the function goes. NULL if there is none. */
static const struct usdt_note *next_site(struct module *module, const struct usdt_note *note, int step)
{
	const struct usdt_notes *notes = module_notes(module);
	const struct function_symbol *function = module_function_at(module, note->address);
	for (size_t i = note - notes->items + step; i < notes->count; i += step) {
		const struct usdt_note *other = &notes->items[i];
		if (module_function_at(module, other->address) != function)
			break;
		if (text_equal(other->name, note->name) && text_equal(other->provider, note->provider))
			return other;
	}
	return NULL;
}

static bool is_among(const struct function_matches *functions, const struct function_symbol *function)
{
	VEC_FOR (other, functions) {
		if (function && (*other)->address == function->address)
			return true;
	}
	return false;
}

void usdt_provide(struct provider_context *context, const struct place *place, const struct probe_pattern *pattern)
{
	struct module *module = place->module;
	const struct usdt_notes *notes = module_notes(module);
	bool is_any_function = !*pattern->function || text_equal(pattern->function, "*");
	AUTO_VEC struct function_matches functions = { 0 };
	if (!is_any_function && notes->count)
		module_match_functions(module, pattern->function, &functions);

	VEC_FOR (note, notes) {
		if (!name_matches(pattern->name, note->name) || !name_matches(pattern->provider, note->provider))
			continue;
		const struct function_symbol *function =
			function_parent(module, module_function_at(module, note->address));
		if ((!is_any_function && !is_among(&functions, function)) || next_site(module, note, -1))
			continue;
		AUTO_FREE char *name = with_hyphens(note->name);
		user_accept(context, place, note->provider, name,
			    (struct user_probe){ .kind = USER_USDT, .function = function, .note = note });
	}
}

struct symbol_finder {
	struct usdt_place place;
	struct module *module;
};

static bool find_symbol(struct usdt_place *place, const char *name, uint64_t *address)
{
	struct module *module = CONTAINER_OF(place, struct symbol_finder, place)->module;
	const struct elf_file *files[] = { module->elf, module_debug_file(module) };
	bool is_found = false;
	for (size_t i = 0; i < ARRAY_LEN(files) && files[i]; i++) {
		struct elf_symbols symbols = { .file = files[i] };
		for (struct elf_symbol symbol; elf_next_symbol(&symbols, &symbol);) {
			if (!text_starts_with(symbol.name, name) || !strchr("@", symbol.name[strlen(name)]))
				continue;
			/* Static variables of different source files can share a name. */
			if (symbol.type == STT_TLS || (is_found && symbol.address != *address))
				return false;
			*address = symbol.address;
			is_found = true;
		}
	}
	return is_found;
}

static size_t parse_arguments(struct module *module, const struct usdt_note *note, uint64_t address,
			      struct usdt_argument *out)
{
	struct symbol_finder finder = { { module->elf->machine, address, find_symbol }, module };
	return usdt_parse_arguments(&finder.place, note->arguments, module->arena, out);
}

void usdt_arguments(const struct probe *probe, struct probe_arguments *out)
{
	static const char *const types[2][4] = { { "uint8_t", "uint16_t", "uint32_t", "uint64_t" },
						 { "int8_t", "int16_t", "int32_t", "int64_t" } };
	const struct user_probe *user = probe->data;
	struct usdt_argument arguments[FIRING_ARGS];
	out->count = parse_arguments(user->module, user->note, user->note->address, arguments);
	for (size_t i = 0; i < out->count; i++) {
		int8_t size = arguments[i].operand.size;
		out->items[i] =
			(struct probe_argument){ .index = i, .native = types[size < 0][__builtin_ctz(abs(size))] };
	}
}

/* A probe for a return can be moved back to a note's own nop, and would then fire before one on the long nop. */
static bool has_return_probes(const struct user_state *state)
{
	TABLE_FOR (entry, &state->probes) {
		const enum user_probe_kind kind = ((const struct user_probe *)entry->key)->kind;
		if (kind == USER_RETURN || kind == USER_RESULT || kind == USER_UNSEEN)
			return true;
	}
	return false;
}

/* The long nop, where that is faster. The kernel is asked once for each module, since the answer can cost a fork. */
static uint64_t choose_site(const struct hook *hook, struct module *module, const struct usdt_note *note)
{
	if (!note->has_long_nop)
		return note->address;
	if (!note->site) {
		const bool uses_long =
			!has_return_probes(hook->context->state) && uprobe_optimised_nop() == OPTIMISES_LONG_NOP;
		VEC_FOR (other, &module->notes)
			other->site = other->address + (other->has_long_nop && uses_long);
	}
	return note->site != note->address && confirm_long_nop(module, note) ? note->site : note->address;
}

static void enable_note(struct hook *hook, const struct probe *probe, const struct usdt_note *note)
{
	struct module *module = ((const struct user_probe *)probe->data)->module;
	const char *refusal = confirm_note(module, note);
	if (refusal) {
		sites_refuse(hook, probe, refusal);
		return;
	}
	struct usdt_argument arguments[FIRING_ARGS];
	const uint64_t address = choose_site(hook, module, note);
	size_t count = parse_arguments(module, note, address, arguments);
	struct user_site site = { .kind = SITE_USDT, .is_on_long_nop = address != note->address };
	for (size_t i = 0; i < FIRING_ARGS; i++)
		site.arguments[i] =
			i < count && !arguments[i].refusal ? arguments[i].operand : operand_of_register(NO_REGISTER, 8);
	struct site *added = sites_add(hook, probe, address, &site);
	for (size_t i = 0; i < count; i++) {
		if (arguments[i].refusal)
			sites_lose_argument(hook, added, i,
					    arena_printf(module->arena, "which is %s: %s", arguments[i].text,
							 arguments[i].refusal));
	}
}

/* Python 3.11 reaches its function probes only while the semaphore of its line probe is raised too. */
static const struct usdt_note *gate_of(struct module *module, const struct usdt_note *note)
{
	enum { PYTHON_3_11 = 0x030b };
	struct symbol_finder finder = { .module = module };
	struct reader bytes;
	uint64_t address = 0, version;
	if (!text_equal(note->provider, "python") || !text_starts_with(note->name, "function__") ||
	    !find_symbol(&finder.place, "Py_Version", &address) || !elf_bytes_at(module->elf, address, &bytes) ||
	    !read_u64(&bytes, &version) || version >> 16 != PYTHON_3_11)
		return NULL;
	VEC_FOR (other, module_notes(module)) {
		if (text_equal(other->provider, "python") && text_equal(other->name, "line"))
			return confirm_note(module, other) ? NULL : other;
	}
	return NULL;
}

void usdt_enable(struct hook *hook, const struct probe *probe)
{
	const struct user_probe *user = probe->data;
	const struct usdt_note *gate = gate_of(user->module, user->note);
	for (const struct usdt_note *note = user->note; note; note = next_site(user->module, note, 1))
		enable_note(hook, probe, note);
	if (!gate)
		return;
	const struct user_site site = { .kind = SITE_USDT };
	sites_add(hook, probe, choose_site(hook, user->module, gate), &site)->is_silent = true;
}
