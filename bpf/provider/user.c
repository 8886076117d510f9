/* The pid, USDT and async providers: one uprobe program for every kind of site (src/abi/user_site.h). */
#include "d/firing.h"

#include "abi/user_site.h"
#include "loop.h"
#include "provider/async.h"
#include "provider/pause.h"
#include "provider/shift.h"
#include "provider/tail_call.h"

#if defined(DOWSE_TARGET_x86_64)
#define C_ARGUMENTS X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9
#define GO_ARGUMENTS X86_RAX, X86_RBX, X86_RCX, X86_RDI, X86_RSI, X86_R8, X86_R9, X86_R10, X86_R11
enum { RESULT = X86_RAX, FIRST_ARGUMENT = X86_RDI, REGISTER_ARGUMENTS = 6, STACK_ARGUMENTS_OFFSET = 8 };
enum { GOROUTINE = X86_R14 };

INLINE u64 condition_flags(const u64 *registers)
{
	u64 flags = registers[X86_FLAGS];
	return (flags & X86_CARRY) | (flags >> 1 & X86_PARITY) | (flags >> 4 & (X86_ZERO | X86_SIGN)) |
	       (flags >> 7 & X86_OVERFLOW);
}
#else
#define C_ARGUMENTS 0, 1, 2, 3, 4, 5, 6, 7
#define GO_ARGUMENTS C_ARGUMENTS, 8, 9, 10, 11
enum { RESULT = 0, FIRST_ARGUMENT = 0, REGISTER_ARGUMENTS = 8, STACK_ARGUMENTS_OFFSET = 0 };
enum { GOROUTINE = 28 };

INLINE u64 condition_flags(const u64 *registers)
{
	return registers[ARM64_PSTATE] >> 28 & 0xf;
}
#endif

/* Lets the verifier drop the code for kinds of site that the hook does not have. */
#define IS_KIND(site, wanted) (CONSTANT(user_site_kinds) & 1 << (wanted) && (site)->kind == (wanted))

#define HAS_TAIL_CALLS (CONSTANT(user_tail_call_sites) != 0)

#define HAS_TASKS (CONSTANT(user_site_kinds) & 1 << SITE_TASK)

INLINE bool is_for_tasks(const struct user_site *site)
{
	return CONSTANT(user_site_kinds) == 1 << SITE_TASK || IS_KIND(site, SITE_TASK);
}

INLINE bool is_for_tail_calls(const struct user_site *site)
{
	return HAS_TAIL_CALLS && !(PLAIN_SITES >> site->kind & 1);
}

/* The context can be indexed only by constants. */
INLINE u64 register_value(const u64 *registers, u8 number)
{
	return number == NO_REGISTER ? 0 : KERNEL_READ(u64, &registers[number]);
}

INLINE u64 extend(u64 value, int size)
{
	if (size < 0)
		return (s64)(value << (64 + 8 * size)) >> (64 + 8 * size);
	return value << (64 - 8 * size) >> (64 - 8 * size);
}

/* False if its memory cannot be read. */
static NOINLINE bool evaluate(const u64 *registers, const struct operand *operand, u64 *out)
{
	u64 value = register_value(registers, operand->base) + operand->displacement;
	if (operand->index != NO_REGISTER)
		value += extend(register_value(registers, operand->index), operand->index_size) * operand->scale;
	if (operand->is_memory) {
		u64 size = operand->size < 0 ? -operand->size : operand->size;
		if (size > sizeof(*out) || bpf_copy_from_user(out, at_most(size, sizeof(*out)), (const void *)value))
			return false;
		value = *out;
	}
	*out = extend(value >> operand->shift, operand->size);
	return true;
}

INLINE bool holds(const u64 *registers, const struct user_site *site)
{
	const struct condition *condition = &site->condition;
	if (condition->kind == CONDITION_ALWAYS)
		return true;
	if (condition->kind == CONDITION_FLAGS)
		return condition->mask >> condition_flags(registers) & 1;

	u64 value = 0;
	if (!evaluate(registers, &condition->operand, &value))
		return false; /* The jump is about to fault. */
	if (condition->kind != CONDITION_LEAVES)
		return !(value & condition->mask) == (condition->kind == CONDITION_ZERO);
	value -= registers[PC_REGISTER];
	return value - site->parts[0].start >= site->parts[0].size &&
	       value - site->parts[1].start >= site->parts[1].size;
}

static NOINLINE bool should_fire(const u64 *registers, const struct site_row *row)
{
	const struct user_site *site = site_data(row);
	if (IS_KIND(site, SITE_RETURN) || is_for_tail_calls(site) || is_for_tasks(site))
		return holds(registers, site);
	if (!(CONSTANT(user_site_kinds) & 1 << SITE_LOOP) || site->kind == SITE_USDT)
		return true;

	struct call_key key = { .stack_pointer = shifted_sp(site),
				.pid = bpf_get_current_pid_tgid() >> 32,
				.probe_id = row->probe_id };
	if (site->kind == SITE_ENTRY && site->has_loop)
		return bpf_map_delete_elem(MAP(user_loops), &key) != 0;
	if (site->kind != SITE_LOOP)
		return true;
	if (holds(registers, site))
		bpf_map_update_elem(MAP(user_loops), &key, &key.pid, BPF_ANY);
	return false;
}

/* Unrolled and volatile, so that each register is one load at a constant offset, as the verifier demands. */
#define TAKE_REGISTERS(firing, registers, ...)                                                                         \
	do {                                                                                                           \
		const u8 numbers[] = { __VA_ARGS__ };                                                                  \
		_Pragma("unroll") for (size_t i = 0; i < sizeof(numbers); i++)(firing)->arg[i] =                       \
			((const volatile u64 *)(registers))[numbers[i]];                                               \
	} while (0)

INLINE void take_function_arguments(const u64 *registers, const struct user_site *site, struct firing *firing)
{
	if (site->is_go) {
		TAKE_REGISTERS(firing, registers, GO_ARGUMENTS);
		return;
	}
	TAKE_REGISTERS(firing, registers, C_ARGUMENTS);
	if (CONSTANT(uses_args) >> REGISTER_ARGUMENTS)
		bpf_copy_from_user(&firing->arg[REGISTER_ARGUMENTS], (FIRING_ARGS - REGISTER_ARGUMENTS) * sizeof(u64),
				   (const void *)(shifted_sp(site) + STACK_ARGUMENTS_OFFSET));
}

INLINE bool restate_arguments(const u64 *registers, const struct shift *shift, struct firing *firing)
{
	const u64 restated = CONSTANT(user_restated_args);
#pragma unroll
	for (int i = 0; i < SHIFTED_ARGUMENTS; i++) {
		if (restated & 1 << i && shift->restated & 1 << i &&
		    !evaluate(registers, &shift->arguments[i], &firing->arg[i]))
			return false;
	}
	return true;
}

static NOINLINE bool take_arguments(const u64 *registers, const struct user_site *site, struct firing *firing)
{
	if (IS_KIND(site, SITE_USDT)) {
		const u64 used = CONSTANT(uses_args);
#pragma unroll
		for (int i = 0; i < FIRING_ARGS; i++) {
			if (used & 1 << i && !evaluate(registers, &site->arguments[i], &firing->arg[i]))
				return false;
		}
		return true;
	}
	if (IS_KIND(site, SITE_RETURN) || is_for_tail_calls(site)) {
		u64 result = pinned(registers[RESULT]), passed_on = pinned(registers[FIRST_ARGUMENT]);
		firing->arg[0] = site->offset;
		firing->arg[1] = site->has_value ? result : 0;
		firing->arg[2] = site->has_value ? 0 : passed_on;
	} else {
		take_function_arguments(registers, site, firing);
	}
	return restate_arguments(registers, &site->shift, firing);
}

INLINE bool is_for_this_process(u32 wanted)
{
	if (wanted == PID_CHECKED_BY_KERNEL)
		return true;
	u64 pid = task_pid(0);
	return wanted == PID_ANY_BUT_TRACER ? pid && pid != CONSTANT(user_tracer_pid) : pid == wanted;
}

INLINE struct firing *begin_at(const u64 *registers, const struct site_row *row, u64 site_index)
{
	struct firing *firing = firing_begin(site_index);
	if (!firing)
		return NULL;
	if (CONSTANT(uses_args) && !take_arguments(registers, site_data(row), firing)) {
		firing_count_missed();
		firing_release(firing);
		return NULL;
	}
	const struct user_site *site = site_data(row);
	if (!IS_KIND(site, SITE_USDT)) {
		firing->frame_pc = shifted_pc(site);
		firing->frame_sp = shifted_sp(site);
	} else if (site->is_on_long_nop) {
		firing->frame_pc = registers[PC_REGISTER] - 1;
		firing->frame_sp = registers[SP_REGISTER];
	}
	if (is_for_tail_calls(site))
		tail_call_describe(site_index, firing->offset);
	return firing;
}

INLINE struct firing *begin_for_task(u64 turn)
{
	const u64 offset = async_claim_firing(turn);
	return offset ? aligned_memory_at(offset) : NULL;
}

INLINE bool fire(u64 *registers, u64 site_index, u64 turn, u64 pause_time)
{
	const struct site_row *row = site_row(site_index);
	if (!row)
		return false;
	struct firing *firing =
		is_for_tasks(site_data(row)) ? begin_for_task(turn) : begin_at(registers, row, site_index);
	if (!firing)
		return is_for_tasks(site_data(row));
	firing->pause_time = pause_time;
	firing_run(registers, firing);
	return true;
}

struct repeated {
	struct turn {
		u64 site_index;
		u64 pause_time;
	} state;
	u64 *registers; /* A loop's state cannot hold the context, so it lies beside it. */
};

LOOP_BODY(fire_again, u64 index, struct turn *turn)
{
	return fire(((struct repeated *)turn)->registers, turn->site_index, index, turn->pause_time) ? LOOP_NEXT
												     : LOOP_STOP;
}

INLINE u64 keep_books_of_tasks(const u64 *registers, const struct user_site *site, u64 site_index)
{
	u64 value = 0, state = 0;
	if (!evaluate(registers, &site->task.value, &value) ||
	    (site->task.state.size && !evaluate(registers, &site->task.state, &state)))
		return firing_count_missed() & 0;
	return async_hit(site_index, value, state);
}

INLINE u64 count_firings(const u64 *registers, const struct user_site *site, u64 site_index)
{
	if (is_for_tasks(site))
		return keep_books_of_tasks(registers, site, site_index);
	/* One return ends all the calls in a chain of jumps, and a function may be in it more than once. */
	return is_for_tail_calls(site) ? tail_call_pass(site_index) : 1;
}

INLINE void hit(u64 *registers, union user_cookie cookie, const struct site_row *row, u64 pause_time)
{
	const struct user_site *site = site_data(row);
	if ((HAS_TAIL_CALLS && tail_call_is_early(site->batch, cookie.pid)) || !should_fire(registers, row))
		return;
	if (!HAS_TAIL_CALLS && !HAS_TASKS) {
		fire(registers, cookie.site, 0, pause_time);
		return;
	}
	const u64 count = count_firings(registers, site, cookie.site);
	if (!count)
		return;
	struct repeated repeated = { .state = { cookie.site, pause_time }, .registers = registers };
	LOOP(count, fire_again, &repeated.state);
	if (is_for_tail_calls(site))
		tail_call_finish(cookie.site);
}

/* dowse's own hits take the same way in and out as any other, so that what lies between is the same. */
INLINE void hit_on_the_clock(u64 *registers)
{
	const u64 began = bpf_ktime_get_ns();
	const union user_cookie cookie = { bpf_get_attach_cookie(registers) };
	const struct site_row *row = site_row(cookie.site);
	const struct user_site *site = row ? site_data(row) : NULL;
	if (cookie.pid != PID_MEASURING && (!row || !is_for_this_process(cookie.pid)))
		return;
	const u64 goroutine = pinned(registers[GOROUTINE]);
	struct pause_clock *clock = pause_clock_of(row && site->is_in_goroutine ? goroutine : 0);
	if (!clock) {
		firing_count_missed();
		return;
	}
	if (row) {
		pause_begin(clock, began, site->hit_kind);
		hit(registers, cookie, row, clock->paused_ns - began);
	} else {
		hit_costs()->own_gap_ns = began - clock->left;
	}
	pause_end(clock, began);
}

int user_probe(u64 *registers)
{
	if (SETTING(user_keeps_pauses)) {
		hit_on_the_clock(registers);
		return 0;
	}
	const union user_cookie cookie = { bpf_get_attach_cookie(registers) };
	const struct site_row *row = site_row(cookie.site);
	if (row && is_for_this_process(cookie.pid))
		hit(registers, cookie, row, 0);
	return 0;
}
