/* Following a call from its tail call to its real return. src/trace/provider/user/results.c places the sites. */
#include "provider/tail_call.h"

#include "d/firing.h"

#include "abi/tail_call.h"
#include "abi/user_site.h"
#include "loop.h"
#include "provider/shift.h"

#define PATIENCE_NS 2000000000ULL

enum { MOST_TURNS = 1 << 23 };

INLINE const volatile struct saved_registers *registers(void)
{
	return user_registers(bpf_get_current_task_btf());
}

#if defined(DOWSE_TARGET_x86_64)
typedef u8 breakpoint_t;
#define BREAKPOINT 0xcc
enum { CALL_PUSHES = 8, OPTIMISED_NOP = 5 };

INLINE u64 current_pc(void)
{
	return registers()->ip;
}

INLINE u64 return_address(u64 entry_sp)
{
	u64 address;
	bpf_copy_from_user(&address, sizeof(address), (const void *)entry_sp);
	return address;
}
#else
typedef u32 breakpoint_t;
#define BREAKPOINT 0xd42000a0
enum { CALL_PUSHES = 0, OPTIMISED_NOP = 0 };

INLINE u64 current_pc(void)
{
	return registers()->pc;
}

INLINE u64 return_address(UNUSED u64 entry_sp)
{
	return registers()->x[30];
}
#endif

INLINE struct call_key call_key(const struct site_row *row)
{
	const struct user_site *site = site_data(row);
	const bool is_in_caller = site->kind == SITE_LANDING || site->kind == SITE_CALL;
	return (struct call_key){ .stack_pointer = shifted_sp(site) - (is_in_caller ? CALL_PUSHES : 0),
				  .pid = bpf_get_current_pid_tgid() >> 32,
				  .probe_id = row->probe_id };
}

INLINE struct landing_key landing_key(u64 address, u64 probe_id)
{
	const u64 task = bpf_get_current_task(), leader = KERNEL_MEMBER(u64, task, task_struct, group_leader);
	return (struct landing_key){ .return_address = address,
				     .program = KERNEL_MEMBER(u64, leader, task_struct, start_time) +
						KERNEL_MEMBER(u64, task, task_struct, self_exec_id),
				     .pid = task_pid(0),
				     .probe_id = probe_id };
}

/* The library that had the breakpoint may have been unloaded since. */
INLINE bool lacks_breakpoint(const struct landing_key *key, const struct landing *landing)
{
	breakpoint_t code;
	return landing->state == LANDING_PROBED &&
	       !bpf_copy_from_user(&code, sizeof(code), (const void *)(key->return_address + landing->distance)) &&
	       code != BREAKPOINT;
}

struct wait {
	struct landing_key key;
	u64 deadline;
};

LOOP_BODY(await_landing, UNUSED u64 turn, struct wait *wait)
{
	const volatile struct landing_control *control = MAP_VALUE(struct landing_control, user_landing_control);
	const u64 now = bpf_ktime_get_ns();
	if (control->is_serving)
		wait->deadline = now + PATIENCE_NS;
	if (!control->is_attended || now > wait->deadline || bpf_map_lookup_elem(MAP(user_landings), &wait->key))
		return LOOP_STOP;
	/* This read offers the CPU to others, which a kernel without preemption would not: dowse may need it. */
	char byte;
	bpf_copy_from_user_task(&byte, 1, (const void *)registers()->sp, bpf_get_current_task_btf(), 0);
	return LOOP_NEXT;
}

/* The thread spins, since one that ptrace stopped would have fired the entry probe first. */
NOINLINE u64 tail_call_learn(u64 address, u64 probe_id)
{
	volatile struct landing_control *control = MAP_VALUE(struct landing_control, user_landing_control);
	struct wait wait = { .key = landing_key(address, probe_id) };
	struct landing *landing = bpf_map_lookup_elem(MAP(user_landings), &wait.key);
	if (!control->has_started ||
	    (landing && landing->state != LANDING_UNANSWERED && !lacks_breakpoint(&wait.key, landing)))
		return 0;

	const bool asks = control->is_attended;
	if (asks) {
		wait.deadline = bpf_ktime_get_ns() + PATIENCE_NS;
		if (landing)
			bpf_map_delete_elem(MAP(user_landings), &wait.key);
		if (!bpf_ringbuf_output(MAP(user_landing_requests), &wait.key, sizeof(wait.key), BPF_RB_FORCE_WAKEUP))
			LOOP(MOST_TURNS, await_landing, &wait);
		landing = bpf_map_lookup_elem(MAP(user_landings), &wait.key);
	}
	if (!landing) {
		const struct landing unanswered = { .state = LANDING_UNANSWERED };
		/* Only a request makes dowse attend again, so a thread that sent none must not undo that. */
		if (!bpf_map_update_elem(MAP(user_landings), &wait.key, &unanswered, BPF_NOEXIST) && asks)
			control->is_attended = false;
	} else if (lacks_breakpoint(&wait.key, landing)) {
		landing->state = LANDING_REFUSED;
	}
	return 0;
}

/* A return address that is not known belongs to a call from before tracing began, and is no loss. */
NOINLINE u64 tail_call_will_land(u64 address, u64 probe_id)
{
	struct landing_control *control = MAP_VALUE(struct landing_control, user_landing_control);
	const struct landing_key key = landing_key(address, probe_id);
	const struct landing *landing = bpf_map_lookup_elem(MAP(user_landings), &key);
	if (!landing)
		return false;
	const enum landing_state state = landing->state;
	if (state == LANDING_REFUSED)
		__sync_fetch_and_add(&control->refused_count, 1);
	else if (state == LANDING_UNANSWERED)
		__sync_fetch_and_add(&control->unanswered_count, 1);
	return state == LANDING_PROBED || state == LANDING_ON_NOP;
}

INLINE void remember(struct call_key *key, const struct user_site *site, u64 address, u64 earlier_count)
{
	const struct tail_call call = { .return_address = address,
					.function = shifted_pc(site) - site->offset,
					.offset = site->offset,
					.count = earlier_count + 1,
					.is_jumping = true };
	if (site->needs_landing && !tail_call_will_land(address, key->probe_id)) {
		/* Word for the SITE_UNSEEN that comes next. */
		key->probe_id = 0;
		if (!(CONSTANT(user_site_kinds) & 1 << SITE_UNSEEN))
			return;
	}
	if (bpf_map_update_elem(MAP(user_tail_calls), key, &call, BPF_ANY))
		firing_count_missed();
}

/* A handler of an exception can jump to the return address too, but not before a call of its own has replaced it. */
INLINE bool has_landed(const struct tail_call *call, u64 address)
{
	return current_pc() - call->return_address < LANDING_REACH &&
	       (address == call->return_address || address == current_pc() + OPTIMISED_NOP);
}

NOINLINE u64 tail_call_is_early(u64 batch, u64 cookie_pid)
{
	const volatile struct landing_control *control = MAP_VALUE(struct landing_control, user_landing_control);
	return batch && control->attaching == batch_in_process(batch, cookie_pid);
}

NOINLINE u64 tail_call_pass(u64 site_index)
{
	const struct site_row *row = site_row(site_index);
	if (!row)
		return 0;
	const struct user_site *site = site_data(row);
	const enum user_site_kind kind = site->kind;
	struct call_key key = call_key(row);
	if (kind == SITE_LEARN)
		return tail_call_learn(return_address(key.stack_pointer), key.probe_id);
	if (kind == SITE_UNSEEN) {
		key.probe_id = 0;
		return !bpf_map_delete_elem(MAP(user_tail_calls), &key);
	}

	struct tail_call *call = bpf_map_lookup_elem(MAP(user_tail_calls), &key);
	if (!call && kind != SITE_TAIL_CALL)
		return 0;
	const u64 address = return_address(key.stack_pointer);
	if (!call || kind == SITE_TAIL_CALL) {
		remember(&key, site, address, call && call->return_address == address ? call->count : 0);
		return 0;
	}
	if (kind == SITE_ONWARD_JUMP || (kind == SITE_ARRIVAL && call->is_jumping)) {
		call->is_jumping = kind == SITE_ONWARD_JUMP;
		return 0;
	}
	if (kind == SITE_CALLEE_RETURN ? call->return_address == address
				       : kind != SITE_ARRIVAL && has_landed(call, address))
		return kind == SITE_CALL ? 0 : at_most(call->count, MOST_TURNS);
	/* The stack has moved on without it, so it was left by an exception or longjmp(). */
	bpf_map_delete_elem(MAP(user_tail_calls), &key);
	return 0;
}

NOINLINE u64 tail_call_describe(u64 site_index, u64 firing_offset)
{
	const struct site_row *row = site_row(site_index);
	if (!row)
		return 0;
	const struct call_key key = call_key(row);
	const struct tail_call *call = bpf_map_lookup_elem(MAP(user_tail_calls), &key);
	if (!call)
		return 0;
	struct firing *firing = memory_at(firing_offset & ~7ULL);
	firing->arg[0] = call->offset;
	firing->frame_pc = call->function;
	firing->frame_sp = key.stack_pointer;
	return 0;
}

NOINLINE u64 tail_call_finish(u64 site_index)
{
	const struct site_row *row = site_row(site_index);
	if (row) {
		const struct call_key key = call_key(row);
		bpf_map_delete_elem(MAP(user_tail_calls), &key);
	}
	return 0;
}
