#include "command/tool/latency_timeline.h"

#include "trace/output/names.h"
#include "unit.h"

enum { LENGTH = 200000, SLOTS = 5 };

static const struct named_stack stacks[3];

/* A thread, and what it did in each nanosecond. */
struct model {
	struct timeline timeline;
	uint64_t now;
	uint64_t wait_count;
	uint64_t started[SLOTS];
	uint8_t states[LENGTH + 100];
	bool is_drawn[LENGTH + 100];
	uint64_t random;
};

static uint64_t choose(struct model *model, uint64_t count)
{
	model->random = model->random * 6364136223846793005 + 1442695040888963407;
	return (model->random >> 33) % count;
}

static void wait_once(struct model *model)
{
	struct wait wait = { .number = ++model->wait_count,
			     .from = model->now,
			     .stacks.user = &stacks[choose(model, 3)] };
	wait.woken = wait.from + choose(model, 5);
	wait.to = wait.woken + choose(model, 5);
	for (; model->now < wait.to; model->now++)
		model->states[model->now] = model->now < wait.woken ? EVENT_BLOCKED : EVENT_RUNNABLE;
	timeline_add_wait(&model->timeline, &wait);
}

static void check_slow_call(struct model *model, struct period period)
{
	uint64_t split[EVENT_STATES] = { 0 }, expected[EVENT_STATES] = { 0 }, undrawn[EVENT_STATES] = { 0 };
	for (uint64_t time = period.from; time < period.to; time++) {
		expected[model->states[time]]++;
		undrawn[model->states[time]] += !model->is_drawn[time];
		model->is_drawn[time] = true;
	}
	assert_true(timeline_split(&model->timeline, period, model->wait_count, split));
	assert_memory_equal(split, expected, sizeof(split));

	AUTO_VEC struct piece_list pieces = { 0 };
	uint64_t taken[EVENT_STATES] = { [EVENT_RUNNING] = timeline_take(&model->timeline, period, 0, &pieces) };
	VEC_FOR (piece, &pieces) {
		taken[piece->state] += piece->weight;
		taken[EVENT_RUNNING] -= piece->weight;
	}
	assert_memory_equal(taken, undrawn, sizeof(taken));
}

static void merge(struct model *model)
{
	AUTO_VEC struct time_list bounds = { 0 };
	for (size_t slot = 0; slot < SLOTS; slot++) {
		if (model->started[slot])
			VEC_PUSH(&bounds, model->started[slot]);
	}
	timeline_merge(&model->timeline, model->now - choose(model, MIN(model->now, 50)), &bounds);
}

TEST(calls_that_overlap_are_split_and_drawn_exactly_in_little_room)
{
	AUTO_FREE struct model *model = NEW(struct model);
	model->timeline.is_drawn = true;
	for (model->now = 1; model->now < LENGTH; model->now += 1 + choose(model, 3)) {
		/* Each slot's calls last four times as long as the one's before. */
		size_t slot = (size_t)__builtin_ctzll(choose(model, 1 << 20) | 1 << (2 * SLOTS - 2)) / 2;
		if (choose(model, 2)) {
			wait_once(model);
		} else if (!model->started[slot]) {
			model->started[slot] = model->now;
		} else {
			if (choose(model, 2))
				check_slow_call(model,
						(struct period){ .from = model->started[slot], .to = model->now });
			model->started[slot] = 0;
		}
		if (!choose(model, 40)) {
			merge(model);
			assert_in_range(timeline_size(&model->timeline), 0, 100);
		}
	}
	timeline_deinit(&model->timeline);
}

TEST(a_pause_in_nested_calls_is_left_out_once)
{
	AUTO(timeline_deinit) struct timeline timeline = { .is_drawn = true };
	AUTO_VEC struct piece_list pieces = { 0 };
	assert_int_equal(timeline_take(&timeline, (struct period){ .from = 20, .to = 30 }, 4, &pieces), 6);
	assert_int_equal(timeline_take(&timeline, (struct period){ .from = 40, .to = 50 }, 10, &pieces), 0);
	assert_int_equal(timeline_take(&timeline, (struct period){ .from = 10, .to = 60 }, 25, &pieces), 25 - 6);
	assert_int_equal(timeline_take(&timeline, (struct period){ .from = 5, .to = 105 }, 30, &pieces), 70 - 25);
}

static bool can_split(struct timeline *timeline, uint64_t from, uint64_t to, uint64_t wait_count)
{
	uint64_t split[EVENT_STATES] = { 0 };
	return timeline_split(timeline, (struct period){ .from = from, .to = to }, wait_count, split);
}

TEST(a_lost_wait_leaves_its_calls_unsplit)
{
	AUTO(timeline_deinit) struct timeline timeline = { 0 };
	timeline_add_wait(&timeline, &(struct wait){ .number = 1, .from = 10, .to = 20 });
	assert_true(can_split(&timeline, 5, 25, 1));
	timeline_add_wait(&timeline, &(struct wait){ .number = 3, .from = 50, .to = 60 });
	assert_false(can_split(&timeline, 30, 65, 3));
	assert_true(can_split(&timeline, 70, 80, 3));
	assert_false(can_split(&timeline, 90, 100, 4));
	assert_true(can_split(&timeline, 110, 120, 4));
}

TEST(a_call_that_a_merge_did_not_know_of_is_unsplit)
{
	AUTO(timeline_deinit) struct timeline timeline = { 0 };
	timeline_add_wait(&timeline, &(struct wait){ .number = 1, .from = 10, .to = 20 });
	timeline_add_wait(&timeline, &(struct wait){ .number = 2, .from = 30, .to = 40 });
	timeline_merge(&timeline, 50, &(struct time_list){ .items = (uint64_t[]){ 5 }, .count = 1 });
	timeline_merge(&timeline, 50, &(struct time_list){ .items = (uint64_t[]){ 5, 25 }, .count = 2 });
	assert_false(can_split(&timeline, 25, 60, 2));
	assert_true(can_split(&timeline, 5, 60, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_that_overlap_are_split_and_drawn_exactly_in_little_room),
		cmocka_unit_test(a_pause_in_nested_calls_is_left_out_once),
		cmocka_unit_test(a_lost_wait_leaves_its_calls_unsplit),
		cmocka_unit_test(a_call_that_a_merge_did_not_know_of_is_unsplit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
