/*
 * A function that ends in a jump returns when some other function does. The jump leaves a note under the stack
 * pointer, which is then what it was at the entry, and `result` fires where the note is found again. That is one of:
 *
 * - The returns of the callees, if all the jumps lead to a few functions of the same module, which little else calls.
 *   No thread has to wait for this, whoever the callers are.
 * - The return address (landings.h). This serves for any jump, and costs a hot callee such as free() nothing.
 *
 * An exception leaves the note behind, so each way of starting a new call in its place has a site that removes it.
 */
#include "trace/provider/user/results.h"

#include "binary/symbol/unnamed.h"
#include "trace/provider/user/calls.h"
#include "trace/provider/user/leeway.h"

enum { MOST_CALLEES = 16, FEW_CALLERS = 32 };

/* The function, and then all that its tail calls can lead to. */
struct family {
	const struct body *function;
	struct body callees[MOST_CALLEES];
	size_t callee_count;
	bool is_reentered;
};

static void family_deinit(struct family *family)
{
	for (size_t i = 0; i < family->callee_count; i++)
		body_deinit(&family->callees[i]);
}

static bool has_result_probe(const struct hook *hook, const struct probe *probe, uint64_t start)
{
	const struct user_state *state = hook->context->state;
	struct user_probe same = *(const struct user_probe *)probe->data;
	same.kind = USER_RESULT;
	same.function = module_function_at(same.module, start);
	return same.function && same.function->address == start && table_find(&state->probes, &same, sizeof(same));
}

/* With resultonce, a jump to a function that has a `result` of its own is left to that. */
static bool hands_over(const struct hook *hook, const struct probe *probe, const struct instruction *jump)
{
	return hook->context->host->options->resultonce && jump->flow == FLOW_JUMP &&
	       has_result_probe(hook, probe, jump->target);
}

static bool add_callee(struct family *family, uint64_t target)
{
	struct module *module = family->function->module;
	struct plt_stub stub;
	struct code_range range;
	const struct function_symbol *named = module_function_at(module, target);
	if (find_plt_stub(module->elf, target, &stub) || (!named && !module_frame_range(module, target, &range)))
		return false;
	const uint64_t start = named ? named->address : range.start;
	if (start == family->function->parts[0].start)
		return family->is_reentered = true;
	for (size_t i = 0; i < family->callee_count; i++) {
		if (family->callees[i].parts[0].start == start)
			return true;
	}
	if (family->callee_count == MOST_CALLEES)
		return false;
	body_read(module, start, named ? named->size : 0, &family->callees[family->callee_count++]);
	return true;
}

static bool can_probe_exits(const struct body *body)
{
	struct condition when;
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->refusal && body_is_left_by(body, instruction, &when))
			return false;
	}
	return !body->doubt;
}

static bool add_callees(struct hook *hook, const struct probe *probe, struct family *family, const struct body *body)
{
	if (!can_probe_exits(body))
		return false;
	struct condition when;
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->flow != FLOW_RETURN && body_is_left_by(body, instruction, &when) &&
		    !hands_over(hook, probe, instruction) &&
		    (instruction->flow != FLOW_JUMP || !add_callee(family, instruction->target)))
			return false;
	}
	return true;
}

/* The direct ones in its module, up to one more than a few. */
static size_t count_callers(const struct body *body)
{
	size_t count, callers = 0;
	const struct direct_call *calls = module_calls_of(body->module, body->parts[0].start, &count);
	for (size_t i = 0; i < count && callers <= FEW_CALLERS; i++) {
		struct decoder decoder = { .machine = body->module->elf->machine, .address = calls[i].address };
		struct instruction call;
		callers += elf_bytes_at(body->module->elf, decoder.address, &decoder.code) &&
			   decode_next(&decoder, &call) && call.is_call;
	}
	return callers;
}

static bool is_exported(const struct body *body)
{
	return elf_exports_address(body->module->elf, body->parts[0].start);
}

/* Whether probes in the callee would slow down calls that nobody has asked about. */
static bool may_be_hot(struct hook *hook, const struct probe *probe, const struct family *family,
		       const struct body *callee)
{
	if (has_result_probe(hook, probe, callee->parts[0].start))
		return false;
	/* What a library exports may have thousands of callers, as malloc() does, and each would have to wait. */
	return is_exported(callee) || (!is_exported(family->function) && count_callers(callee));
}

/* False if the return address must be probed, or is the cheaper way. */
static bool family_read(struct hook *hook, const struct probe *probe, const struct body *function, struct family *out)
{
	*out = (struct family){ .function = function };
	bool is_whole = add_callees(hook, probe, out, function);
	for (size_t i = 0; is_whole && i < out->callee_count; i++)
		is_whole = add_callees(hook, probe, out, &out->callees[i]);
	for (size_t i = 0; is_whole && i < out->callee_count; i++) {
		if (may_be_hot(hook, probe, out, &out->callees[i]))
			return count_callers(function) > FEW_CALLERS;
	}
	return is_whole;
}

static void add_returns(struct hook *hook, const struct probe *probe, const struct body *body, enum user_site_kind kind)
{
	AUTO_VEC struct stand_ins returns = { 0 };
	shift_returns(body, leeway_in(hook, probe, body, SIDE_EXIT), &returns);
	VEC_FOR (moved, &returns) {
		const struct user_site site = { .kind = kind,
						.has_value = true,
						.offset = (int64_t)(moved->place->address - body->parts[0].start),
						.condition = moved->condition,
						.shift = moved->shift };
		sites_add_at(hook, probe, moved->at, &site);
	}
}

static void add_jumps_out(struct hook *hook, const struct probe *probe, const struct body *body, struct user_site site)
{
	VEC_FOR (instruction, &body->instructions) {
		if (instruction->flow == FLOW_RETURN || !body_is_left_by(body, instruction, &site.condition))
			continue;
		site.offset = instruction->address - body->parts[0].start;
		for (size_t i = 0; i < FUNCTION_PARTS; i++) {
			site.parts[i].start = body->parts[i].start - instruction->address;
			site.parts[i].size = body->parts[i].end - body->parts[i].start;
		}
		/* An indirect jump to the very start is a call of the function anew, and its entry will fire. */
		site.parts[0].start++;
		site.parts[0].size--;
		if (site.kind == SITE_RETURN || !hands_over(hook, probe, instruction)) {
			sites_add_at(hook, probe, instruction, &site);
		} else if (site.kind == SITE_ONWARD_JUMP) {
			/* An arrival that no jump has announced removes the note. */
			struct user_site last = site;
			last.kind = SITE_ARRIVAL;
			sites_add_at(hook, probe, instruction, &last);
		}
	}
}

void results_add_returns(struct hook *hook, const struct probe *probe, const struct body *body)
{
	if (body->doubt) {
		sites_refuse(hook, probe, body->doubt);
		return;
	}
	add_returns(hook, probe, body, SITE_RETURN);
	add_jumps_out(hook, probe, body, (struct user_site){ .kind = SITE_RETURN });
}

static void add_arrival(struct hook *hook, const struct probe *probe, const struct body *body)
{
	const struct stand_in entry = shift_entry(body, leeway_in(hook, probe, body, SIDE_ENTRY));
	if (entry.at->refusal)
		return;
	sites_add_at(hook, probe, entry.at, &(struct user_site){ .kind = SITE_ARRIVAL, .shift = entry.shift });
	VEC_FOR (jump, &body->instructions) {
		if (body_loops_to_entry(body, entry.at, jump))
			sites_add_at(hook, probe, jump,
				     &(struct user_site){ .kind = SITE_ONWARD_JUMP, .condition = jump->condition });
	}
}

static void follow_callees(struct hook *hook, const struct probe *probe, const struct family *family)
{
	add_arrival(hook, probe, family->function);
	add_jumps_out(hook, probe, family->function, (struct user_site){ .kind = SITE_TAIL_CALL });
	if (family->is_reentered)
		add_returns(hook, probe, family->function, SITE_CALLEE_RETURN);
	for (const struct body *callee = family->callees; callee < family->callees + family->callee_count; callee++) {
		add_arrival(hook, probe, callee);
		add_jumps_out(hook, probe, callee, (struct user_site){ .kind = SITE_ONWARD_JUMP });
		add_returns(hook, probe, callee, SITE_CALLEE_RETURN);
	}
}

/* A function whose exits cannot all be probed counts as leaving at once. */
static void add_departures(struct hook *hook, const struct probe *probe, const struct body *body, struct user_site site)
{
	if (can_probe_exits(body)) {
		add_jumps_out(hook, probe, body, site);
		return;
	}
	const struct stand_in entry = shift_entry(body, leeway_in(hook, probe, body, SIDE_ENTRY));
	site.shift = (struct shift){ .pc = entry.shift.pc, .sp = entry.shift.sp };
	sites_add_at(hook, probe, entry.at, &site);
}

void results_add(struct hook *hook, const struct probe *probe, const struct body *body)
{
	if (can_probe_exits(body))
		add_returns(hook, probe, body, SITE_RETURN);
	AUTO(family_deinit) struct family family;
	if (family_read(hook, probe, body, &family)) {
		if (family.callee_count)
			follow_callees(hook, probe, &family);
		return;
	}
	const struct stand_in entry = shift_entry(body, leeway_in(hook, probe, body, SIDE_ENTRY));
	sites_add_at(hook, probe, entry.at, &(struct user_site){ .kind = SITE_LEARN, .shift = entry.shift });
	add_departures(hook, probe, body, (struct user_site){ .kind = SITE_TAIL_CALL, .needs_landing = true });
	landings_expect(hook, probe);
}

void results_add_unseen(struct hook *hook, const struct probe *probe, const struct body *body)
{
	AUTO(family_deinit) struct family family;
	if (!family_read(hook, probe, body, &family))
		add_departures(hook, probe, body, (struct user_site){ .kind = SITE_UNSEEN });
}
