/*
 * The switches say exactly when a thread ran, and the samples what it did. So its spells on a CPU are held until it has
 * some samples, and then shared out equally among those, in order. To give each spell to the nearest sample instead
 * would favour long spells, which are the ones that have samples of their own.
 */
#include "sampler/bpf_lives.h"

#include "base/clock.h"

#define LONGEST_HOLD_NS (900 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)

enum { SAMPLES_TO_SHARE = 16 };

struct spell {
	uint64_t time;
	uint64_t duration;
	uint16_t cpu;
	struct sample_thread thread;
};

struct life {
	struct sample_thread thread;
	enum event_state state;
	uint64_t since;
	uint16_t cpu;		  /* That it runs on, or has left. */
	struct stack_sample wait; /* Its `count` is 1 until a piece of it has been emitted. */
	struct waker waker;	  /* Of a waking that is under way. */
	bool has_waker;
	VEC(struct spell) spells;
	VEC(struct stack_sample) samples;
};

struct ended_life {
	uint64_t task;
	pid_t tid;
};

DEFINE_MAP_FUNCTIONS(life_map, uint64_t, map_hash_bytes, map_equal_bytes);

static void drop_samples(struct life *life)
{
	VEC_FOR (sample, &life->samples)
		sample_copy_deinit(sample);
	life->samples.count = life->spells.count = 0;
}

static void free_life(struct life *life)
{
	drop_samples(life);
	sample_copy_deinit(&life->wait);
	sample_copy_deinit(&life->waker.stack);
	vec_deinit(&life->spells);
	vec_deinit(&life->samples);
	free(life);
}

void lives_deinit(struct lives *lives)
{
	MAP_FOR (entry, &lives->by_task)
		free_life(entry->value);
	life_map_deinit(&lives->by_task);
	vec_deinit(&lives->ended);
	wakers_deinit(&lives->wakers);
}

/* Only the first piece of a sample or a wait has its count. */
static void emit_piece(struct lives *lives, struct stack_sample *whole, enum event_state state, struct spell piece)
{
	whole->event.time = piece.time;
	whole->event.duration = whole->event.weight = piece.duration;
	whole->event.cpu = piece.cpu;
	whole->event.state = state;
	whole->thread = piece.thread;
	live_add(lives->run, whole);
	whole->event.count = 0;
}

/* The part of the thread's present state, up to `time`, that is still to be accounted for. It may have no length. */
static struct spell take_spell(const struct lives *lives, struct life *life, uint64_t time)
{
	uint64_t from = MAX(life->since, lives->start), to = MIN(time, lives->end);
	life->since = MAX(life->since, time);
	return (struct spell){ .time = from, .duration = to - MIN(from, to), .cpu = life->cpu, .thread = life->thread };
}

static bool needs_waker(const struct lives *lives, const struct life *life)
{
	return lives->run->options->wakers && life->state == EVENT_BLOCKED;
}

/* Accounts for the thread's present state up to `time`. */
static void advance(struct lives *lives, struct life *life, uint64_t time)
{
	struct spell spell = take_spell(lives, life, time);
	if (!spell.duration)
		return;
	life->wait.event.awaits_waker = needs_waker(lives, life);
	if (life->state != EVENT_RUNNING)
		emit_piece(lives, &life->wait, life->state, spell);
	else if (lives->run->options->mode == SAMPLE_WALL)
		VEC_PUSH(&life->spells, spell);
}

static void forget_waker(struct life *life)
{
	sample_copy_deinit(&life->waker.stack);
	life->has_waker = false;
}

/* The same as advance(), for a state that ends at `time`. */
static void leave_state(struct lives *lives, struct life *life, uint64_t time)
{
	if (!needs_waker(lives, life)) {
		advance(lives, life, time);
		return;
	}
	bool is_open = time >= lives->end;
	struct waker nobody = { .label = is_open && !lives->ends_in_gap ? WAKER_NOT_YET : WAKER_UNKNOWN };
	struct spell spell = take_spell(lives, life, time);
	if (spell.duration || life->wait.event.awaits_waker) {
		life->wait.event.awaits_waker = false;
		life->wait.waker = life->has_waker && !is_open ? &life->waker : &nobody;
		emit_piece(lives, &life->wait, EVENT_BLOCKED, spell);
		life->wait.waker = NULL;
	}
	forget_waker(life);
}

static void note_waking(struct lives *lives, const struct sample_header *record, const struct stack_sample *stack)
{
	struct life_map_entry *entry = life_map_find(&lives->by_task, record->task);
	if (!entry)
		return;
	struct life *life = entry->value;
	forget_waker(life);
	life->has_waker = stack;
	if (stack)
		life->waker = wakers_identify(&lives->wakers, stack, record->action == THREAD_WAKING);
}

static void share_spells(struct lives *lives, struct life *life)
{
	uint64_t left_ns = 0;
	VEC_FOR (spell, &life->spells)
		left_ns += spell->duration;
	struct stack_sample unsampled = { .event.is_unsampled = true }, *sample = &unsampled;
	uint64_t share_ns = life->samples.count ? 0 : left_ns;
	size_t next = 0;
	VEC_FOR (spell, &life->spells) {
		while (spell->duration) {
			if (!share_ns) {
				share_ns = MAX(left_ns / (life->samples.count - next), 1);
				sample = &life->samples.items[next++];
			}
			struct spell piece = *spell;
			piece.duration = MIN(spell->duration, share_ns);
			/* A thread can take a new name in the middle of a spell. */
			piece.thread = sample == &unsampled ? spell->thread : sample->thread;
			emit_piece(lives, sample, EVENT_RUNNING, piece);
			spell->time += piece.duration;
			spell->duration -= piece.duration;
			share_ns -= piece.duration;
			left_ns -= piece.duration;
		}
	}
	drop_samples(life);
}

static void add_sample(struct lives *lives, struct life *life, const struct stack_sample *sample)
{
	uint64_t time = sample->event.time;
	if (time <= lives->start || time > lives->end)
		return;
	VEC_PUSH(&life->samples, sample_copy(sample));
	if (life->samples.count == SAMPLES_TO_SHARE) {
		advance(lives, life, time);
		share_spells(lives, life);
	}
}

static void enter(struct lives *lives, struct life *life, const struct sample_header *record, enum event_state state)
{
	leave_state(lives, life, record->time);
	life->state = state;
	if (record->action == THREAD_WOKEN)
		return;
	bool is_new = record->action == THREAD_CREATED;
	life->cpu = is_new ? EVENT_NO_CPU : record->cpu;
	sample_copy_deinit(&life->wait);
	/* A new thread has no stack yet. Any other's is in its next record, unless that was lost. */
	life->wait.event = (struct event){ .count = 1, .cut = is_new ? CUT_NONE : CUT_LOST };
}

static void set_wait_stack(struct life *life, const struct stack_sample *stack)
{
	struct event old = life->wait.event;
	sample_copy_deinit(&life->wait);
	life->wait = sample_copy(stack);
	life->wait.event.count = old.count;
	life->wait.event.awaits_waker = old.awaits_waker;
}

static void end_life(struct lives *lives, struct life *life, uint64_t time)
{
	leave_state(lives, life, time);
	share_spells(lives, life);
	free_life(life);
}

static struct life *start_life(uint64_t time)
{
	struct life *life = NEW(struct life);
	life->since = time;
	return life;
}

/* NULL if the record says too little of a new thread's state to start from. */
static struct life *life_of(struct lives *lives, const struct sample_header *record)
{
	struct life_map_entry *entry = life_map_find(&lives->by_task, record->task);
	if (!entry) {
		if (record->action == THREAD_LEAVING || record->action == THREAD_WOKEN || !record->tid)
			return NULL;
		entry = life_map_insert(&lives->by_task, record->task, NULL);
		entry->value = start_life(record->time);
		entry->value->cpu = record->cpu;
	}
	if (record->tid)
		entry->value->thread = sample_thread_of(record);
	return entry->value;
}

void lives_apply(struct lives *lives, const struct sample_header *record, const struct stack_sample *stack)
{
	if (record->action == THREAD_WAKING || record->action == THREAD_WAKING_FROM_OUTSIDE) {
		note_waking(lives, record, stack);
		return;
	}
	struct life *life = life_of(lives, record);
	if (!life)
		return;
	switch ((enum thread_action)record->action) {
	case THREAD_SAMPLED:
		if (stack)
			add_sample(lives, life, stack);
		break;
	case THREAD_LEAVING:
		if (stack)
			set_wait_stack(life, stack);
		break;
	case THREAD_WOKEN:
		/* A thread can be woken before it has left its CPU. */
		if (life->state == EVENT_BLOCKED)
			enter(lives, life, record, EVENT_RUNNABLE);
		forget_waker(life);
		break;
	case THREAD_CREATED:
	case THREAD_PREEMPTED:
		enter(lives, life, record, EVENT_RUNNABLE);
		break;
	case THREAD_BLOCKED:
		enter(lives, life, record, EVENT_BLOCKED);
		break;
	case THREAD_SCHEDULED:
		enter(lives, life, record, EVENT_RUNNING);
		break;
	case THREAD_EXITED:
		end_life(lives, life, record->time);
		life_map_remove(&lives->by_task, life_map_find(&lives->by_task, record->task));
		break;
	case THREAD_WAKING:
	case THREAD_WAKING_FROM_OUTSIDE:
	case THREAD_HIDDEN: /* Not sent where waits are timed, as the switches then give the times. */
		break;
	}
}

void lives_flush(struct lives *lives, uint64_t time)
{
	if (time < lives->flushed_at + FLUSH_INTERVAL_NS)
		return;
	lives->flushed_at = time;
	MAP_FOR (entry, &lives->by_task) {
		struct life *life = entry->value;
		bool is_long = MAX(life->since, lives->start) + LONGEST_HOLD_NS <= time;
		bool has_old_spells = life->spells.count && life->spells.items[0].time + LONGEST_HOLD_NS <= time;
		if (is_long || (has_old_spells && life->state == EVENT_RUNNING))
			advance(lives, life, time);
		if (is_long || has_old_spells)
			share_spells(lives, life);
	}
}

void lives_finish(struct lives *lives)
{
	lives->ended.count = 0;
	lives->ended_at = MAX(lives->end, lives->start);
	MAP_FOR (entry, &lives->by_task) {
		VEC_PUSH(&lives->ended, { .task = entry->key, .tid = entry->value->thread.tid });
		end_life(lives, entry->value, lives->end);
	}
	life_map_clear(&lives->by_task);
}

void lives_fill_gap(struct lives *lives)
{
	if (lives->run->options->mode != SAMPLE_WALL || lives->start <= lives->ended_at)
		return;
	VEC_FOR (ended, &lives->ended) {
		const struct life_map_entry *entry = life_map_find(&lives->by_task, ended->task);
		if (!entry || entry->value->thread.tid != ended->tid)
			continue;
		emit_piece(lives, &(struct stack_sample){ .event.is_unsampled = true }, EVENT_UNKNOWN,
			   (struct spell){ .time = lives->ended_at,
					   .duration = lives->start - lives->ended_at,
					   .cpu = EVENT_NO_CPU,
					   .thread = entry->value->thread });
	}
}
