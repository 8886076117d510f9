/* The pid provider: the entry, the returns and each instruction of any function. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "d/option/options.h"
#include "trace/provider/catalog.h"
#include "trace/provider/user/async_functions.h"
#include "trace/provider/user/body.h"
#include "trace/provider/user/confirm.h"
#include "trace/provider/user/ifunc.h"
#include "trace/provider/user/leeway.h"
#include "trace/provider/user/results.h"

static const char hex_digits[] = "0123456789abcdefABCDEF";

static bool parse_offset(const char *name, uint64_t *offset)
{
	const char *digits = text_starts_with(name, "0x") ? name + 2 : name;
	*offset = strtoull(digits, NULL, 16);
	return *digits && !digits[strspn(digits, hex_digits)];
}

static void accept_offset(struct provider_context *context, const struct place *place,
			  const struct function_symbol *function, const char *glob, uint64_t offset)
{
	char name[sizeof("ffffffffffffffff")];
	snprintf(name, sizeof(name), "%" PRIx64, offset);
	if (pattern_field_matches(glob, name))
		user_accept(context, place, "pid", name,
			    (struct user_probe){ .kind = USER_OFFSET, .function = function, .offset = offset });
}

static void provide_offsets(struct provider_context *context, const struct place *place,
			    const struct function_symbol *function, const char *glob)
{
	AUTO(body_deinit) struct body body;
	body_read(place->module, function->address, function->size, &body);
	VEC_FOR (instruction, &body.instructions) {
		if (code_range_has(body.parts[0], instruction->address))
			accept_offset(context, place, function, glob, instruction->address - function->address);
	}
}

static struct error *provide_offset(struct provider_context *context, const struct place *place,
				    const struct function_symbol *function, uint64_t offset)
{
	AUTO(body_deinit) struct body body;
	body_read(place->module, function->address, function->size, &body);
	const char *name = function_name(place->module, function);
	if (body.doubt && (offset || !body.instructions.count))
		return error_new("cannot probe inside %s: %s", name, body.doubt);
	VEC_FOR (instruction, &body.instructions) {
		uint64_t start = instruction->address - function->address;
		if (offset == start && (!offset || code_range_has(body.parts[0], instruction->address))) {
			accept_offset(context, place, function, "", offset);
			return NULL;
		}
		if (offset - start < instruction->size && code_range_has(body.parts[0], instruction->address))
			return error_new("offset %" PRIx64
					 " of %s is not an instruction boundary: the nearest are %" PRIx64
					 " and %" PRIx64,
					 offset, name, start, start + instruction->size);
	}
	if (code_range_has(body.parts[0], function->address + offset))
		return error_new("offset %" PRIx64 " of %s is not reached from its start, and may be data", offset,
				 name);
	return error_new("offset %" PRIx64 " is outside %s, which ends at %" PRIx64, offset, name,
			 body.parts[0].end - function->address);
}

/* Only a glob that could match some number is worth decoding the function for. */
static bool could_match_offsets(const char *glob)
{
	return !*glob || strchr(glob, '[') || !glob[strspn(glob, "0123456789abcdef*?")];
}

static struct error *provide_function(struct provider_context *context, const struct place *place,
				      const struct function_symbol *function, const char *glob)
{
	if (pattern_field_matches(glob, "entry"))
		user_accept(context, place, "pid", "entry",
			    (struct user_probe){ .kind = USER_ENTRY, .function = function });
	if (pattern_field_matches(glob, "return"))
		user_accept(context, place, "pid", "return",
			    (struct user_probe){ .kind = USER_RETURN, .function = function });
	/* DTrace has neither of these, so no glob includes them. */
	if (text_equal(glob, "result"))
		user_accept(context, place, "pid", "result",
			    (struct user_probe){ .kind = USER_RESULT, .function = function });
	if (text_equal(glob, "unseen"))
		user_accept(context, place, "pid", "unseen",
			    (struct user_probe){ .kind = USER_UNSEEN, .function = function });

	uint64_t offset;
	if (parse_offset(glob, &offset)) {
		if (function->is_ifunc)
			return error_new("%s is an IFUNC, which has no offsets of its own", function->name);
		return provide_offset(context, place, function, offset);
	}
	if (could_match_offsets(glob) && !function->is_ifunc)
		provide_offsets(context, place, function, glob);
	return NULL;
}

struct error *pid_provide(struct provider_context *context, const struct place *place,
			  const struct probe_pattern *pattern)
{
	AUTO_VEC struct function_matches functions = { 0 };
	module_match_functions(place->module, pattern->function, &functions);
	const bool has_names = functions.count;
	async_functions_skip_bodies(context, place->module, pattern->function, &functions);
	VEC_FOR (function, &functions) {
		struct error *error = provide_function(context, place, *function, pattern->name);
		/* Of several functions, those that have such an offset match. */
		if (error && functions.count == 1)
			return error;
		error_free(error);
	}
	struct module *module = place->module;
	if (!has_names && module->is_executable && *pattern->module && module_is_stripped(module))
		probe_explain(context, "%s is stripped, so only the functions that it exports have names",
			      module->name);
	return NULL;
}

struct error *pid_provide_downloaded(struct provider_context *context, const struct place *place,
				     const struct probe_pattern *pattern)
{
	const struct user_state *state = context->state;
	bool would_fail = !context->catalog->matches->count && !state->is_tracing &&
			  !context->host->options->lang.zdefs && !context->host->options->followchildren;
	if (!would_fail || !text_equal(pattern->provider, "pid") || !module_download_names(place->module))
		return NULL;
	return pid_provide(context, place, pattern);
}

/* Assembly functions and C functions in a Go program keep their conventions. */
bool pid_follows_go_convention(const struct probe *probe)
{
	const struct user_probe *user = probe->data;
	const char *symbol = user->function->name;
	return user->module->is_go && strchr(symbol, '.') && !text_ends_with(symbol, ".abi0");
}

bool pid_runs_in_goroutines(const struct probe *probe)
{
	const struct user_probe *user = probe->data;
	return user->module->is_go && strchr(user->function->name, '.');
}

/* Only x86-64 has instructions that an entry probe moves past. */
static void lose_changed_arguments(struct hook *hook, struct site *site, const struct instruction *passed)
{
	static const uint8_t argument_registers[] = { X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9 };
	for (size_t i = 0; i < ARRAY_LEN(argument_registers); i++) {
		if (passed->changed_registers >> argument_registers[i] & 1)
			sites_lose_argument(hook, site, i,
					    "which is overwritten before the first instruction that can be probed");
	}
}

static void add_entry(struct hook *hook, const struct probe *probe, const struct body *body)
{
	const struct stand_in entry = shift_entry(body, leeway_in(hook, probe, body, SIDE_ENTRY));
	struct user_site site = { .kind = SITE_ENTRY, .is_go = pid_follows_go_convention(probe), .shift = entry.shift };
	VEC_FOR (jump, &body->instructions) {
		if (!entry.at->refusal && body_loops_to_entry(body, entry.at, jump)) {
			sites_add_at(hook, probe, jump,
				     &(struct user_site){ .kind = SITE_LOOP, .condition = jump->condition });
			site.has_loop = true;
		}
	}
	struct site *added = sites_add_at(hook, probe, entry.at, &site);
	for (const struct instruction *passed = body->instructions.items; added && passed < entry.place; passed++)
		lose_changed_arguments(hook, added, passed);
}

static void add_offset(struct hook *hook, const struct probe *probe, const struct body *body)
{
	const struct user_probe *user = probe->data;
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->address != body->parts[0].start + user->offset)
			continue;
		const char *harm = user->offset ? confirm_nop(instruction) : NULL;
		if (harm)
			sites_refuse(hook, probe, harm);
		else
			sites_add_at(
				hook, probe, instruction,
				&(struct user_site){ .kind = SITE_OFFSET, .is_go = pid_follows_go_convention(probe) });
	}
}

static void enable_code(struct hook *hook, const struct probe *probe, uint64_t address, uint64_t size)
{
	const struct user_probe *user = probe->data;
	AUTO(body_deinit) struct body body;
	body_read(user->module, address, size, &body);
	if (!body.instructions.count)
		sites_refuse(hook, probe, body.doubt);
	else if (user->kind == USER_ENTRY)
		add_entry(hook, probe, &body);
	else if (user->kind == USER_RETURN)
		results_add_returns(hook, probe, &body);
	else if (user->kind == USER_RESULT)
		results_add(hook, probe, &body);
	else if (user->kind == USER_UNSEEN)
		results_add_unseen(hook, probe, &body);
	else
		add_offset(hook, probe, &body);
}

void pid_enable(struct hook *hook, const struct probe *probe)
{
	const struct user_probe *user = probe->data;
	if (!user->function->is_ifunc) {
		enable_code(hook, probe, user->function->address, user->function->size);
		return;
	}
	AUTO_VEC struct address_list starts = { 0 };
	const char *refusal = ifunc_find_code(user->set, user->module, user->function, &starts);
	if (refusal) {
		sites_refuse(hook, probe, refusal);
		return;
	}
	VEC_FOR (start, &starts)
		enable_code(hook, probe, *start, module_function_size(user->module, *start));
}
