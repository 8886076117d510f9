#include "stack/plain.h"

#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* Most verifiers follow every round, and that is paid for at each start. */
enum { MAX_ROUNDS = 16, RUN_SIZE = MAX_ROUNDS * sizeof(u64) };

/* BPF has few registers. So the loop makes no calls, and what the next frame does not wait for stays in memory. */
typedef volatile struct stack_scratch walk_state;

/*
 * The word that ends at an offset in the window. The one that ends at 0 is the window's `fp`, so a frame that has not
 * saved fp needs no branch. The pointer is hidden from clang, which would give a register to the window's address.
 */
INLINE u64 word_before(const walk_state *walk, u64 offset)
{
	const volatile u8 *moved = (const volatile u8 *)walk + pinned(offset) % (2 * WINDOW_SIZE);
	return ((const walk_state *)pinned((u64)moved))->window.fp;
}

INLINE bool enter_range(walk_state *walk, u64 address)
{
	if (!RARELY(address - walk->range.start >= walk->range.size))
		return true;
	u64 index = walk->range_hints[range_hint_of(address)];
	const volatile struct known_range *known = &walk->ranges[pinned(index) % REMEMBERED_RANGES];
	if (index >= walk->range_count || known->version != walk->version ||
	    address - known->range.start >= known->range.size)
		return false;
	walk->range.start = known->range.start;
	walk->range.size = known->range.size;
	walk->range.to_word = known->range.to_word;
	walk->range.to_set = known->range.to_set;
	walk->range.table = known->range.table;
	return true;
}

/*
 * Adds frames after the `used` bytes of a run, and returns how many bytes are used then. `word` is the first frame's.
 * `top` is sp, as an offset in the window.
 */
INLINE u64 take_frames(walk_state *walk, volatile u8 *frames, u64 used, u64 word)
{
	volatile u64 *value = walk->cursor.registers.value;
	u64 pc = value[UNWIND_PC], top = value[UNWIND_SP] - walk->window.start, hash = walk->hash;
	do {
		const volatile u64 *set = plain_set(pc + walk->range.to_set);
		u64 entry = set[0], next_top = top;
		if (RARELY(!plain_is_for(entry, word)) && !plain_is_for(entry = set[1], word))
			break;
		*(volatile u64 *)(frames + used) = word;
		if (RARELY(entry & (PLAIN_FROM_FP | PLAIN_OUTERMOST))) {
			if (RARELY(entry & PLAIN_OUTERMOST)) {
				hash = stack_mix(hash, word);
				used += sizeof(u64);
				walk->header.cut = CUT_NONE;
				break;
			}
			u64 fp = walk->window.fp;
			next_top = fp - walk->window.start;
			walk->has_generated |= word & FRAME_WORD_GENERATED;
			if (RARELY(fp % 8 | (next_top - top) / MAX_FRAME_POINTER_DISTANCE))
				break;
		}
		next_top += entry & PLAIN_CFA_OFFSET;
		u64 ra_end = next_top - plain_ra_gap(entry), fp_end = next_top - plain_fp_gap(entry);
		if (RARELY(ra_end > walk->window.size || (s64)fp_end < 8)) {
			walk->wanted_start = walk->window.start + fp_end - 8;
			walk->wanted_end = walk->window.start + ra_end;
			break;
		}
		pc = plain_address(word_before(walk, ra_end));
		if (RARELY(!pc))
			break;
		value[UNWIND_PC] = pc;
		top = next_top;
		walk->window.fp = word_before(walk, fp_end & pinned((s64)entry >> 63));
		hash = stack_mix(hash, word);
		used += sizeof(u64);
		if (!enter_range(walk, pc - 1))
			break;
		word = pc + walk->range.to_word;
	} while ((used = pinned(used)) < RUN_SIZE);
	value[UNWIND_SP] = walk->window.start + top;
	walk->hash = hash;
	return used;
}

NOINLINE u64 stack_plain_steps(u64 slot)
{
	struct stack_scratch *scratch = scratch_at(slot);
	if (!scratch)
		return WALK_OVER;
	struct unwind_cursor *cursor = &scratch->cursor;
	u64 count = scratch->count;
	if (count >= scratch->max_count || scratch->tracks_saved || cursor->sp_is_guess ||
	    may_be_entering_handler(cursor) || !enter_range(scratch, code_address(cursor)))
		return WALK_NOT_PLAIN;
	/*
	 * The loop tests only for the end of a run, so one with less room starts part of the way through. This has no
	 * branches, after each of which the verifier would follow the whole loop again.
	 */
	u64 lacking = count + MAX_ROUNDS - scratch->max_count;
	u64 skipped = pinned(lacking & ~pinned((s64)lacking >> 63)) % MAX_ROUNDS;
	u64 end = pinned(count + MAX_ROUNDS - skipped);
	if (end > CONSTANT(stack_capacity))
		return WALK_NOT_PLAIN;
	scratch->window.fp = cursor->registers.value[UNWIND_FP];
	scratch->wanted_end = 0;
	scratch->count = count - skipped;
	u64 used = take_frames(scratch, (u8 *)&scratch->frames[end] - RUN_SIZE, sizeof(u64) * skipped,
			       cursor_word(scratch));
	cursor->registers.value[UNWIND_FP] = scratch->window.fp;
	scratch->count += used / sizeof(u64);
	if (scratch->count != count)
		cursor->is_interrupted = false;
	if (!scratch->header.cut)
		return WALK_OVER;
	if (scratch->wanted_end && stack_read(scratch->window.slot, scratch->wanted_start, scratch->wanted_end))
		return WALK_ON;
	return used < RUN_SIZE ? WALK_NOT_PLAIN : WALK_ON;
}
