#include "profile/profile.h"

#include "base/clock.h"
#include "profile/transform.h"
#include "unit.h"

static uint32_t leaf(struct profile *profile, const char *name)
{
	return profile_child(profile, PROFILE_ROOT, profile_frame(profile, &(struct frame){ .name = name }));
}

static double weight_at(const struct time_strip *strip, uint64_t time_ns)
{
	double weight = 0;
	VEC_FOR (cell, &strip->cells)
		weight += cell->slice == (time_ns - strip->start_ns) / strip->slice_ns ? cell->weight : 0;
	return weight;
}

TEST(strip_is_bounded_and_the_same_in_any_order)
{
	enum { SAMPLES = 100000, STRIDE = 7919 };
	AUTO_PROFILE struct profile forwards;
	AUTO_PROFILE struct profile shuffled;
	profile_init(&forwards, KEEP_STRIP);
	profile_init(&shuffled, KEEP_STRIP);
	for (uint64_t i = 0; i < SAMPLES; i++) {
		uint64_t other = (i + SAMPLES / 2) * STRIDE % SAMPLES;
		profile_add(&forwards, leaf(&forwards, "f"),
			    &(struct profile_sample){ (double)i, 1, (i + 1) * NS_PER_MS });
		profile_add(&shuffled, leaf(&shuffled, "f"),
			    &(struct profile_sample){ (double)other, 1, (other + 1) * NS_PER_MS });
	}
	assert_in_range(forwards.strip.cells.count, TIME_STRIP_SLICES / 2, TIME_STRIP_SLICES);
	assert_int_equal(forwards.strip.slice_ns, shuffled.strip.slice_ns);
	double total = 0;
	for (uint64_t time = 0; time <= forwards.last_ns; time += forwards.strip.slice_ns) {
		assert_true(weight_at(&forwards.strip, time) == weight_at(&shuffled.strip, time));
		total += weight_at(&forwards.strip, time);
	}
	assert_true(total == profile_totals(&forwards).weight);
}

TEST(filtering_carries_times_along)
{
	AUTO_PROFILE struct profile profile;
	AUTO_PROFILE struct profile filtered = { 0 };
	profile_init(&profile, KEEP_STRIP);
	profile_add(&profile, leaf(&profile, "early"), &(struct profile_sample){ 1, 1, 1 * NS_PER_SECOND });
	profile_add(&profile, leaf(&profile, "late"), &(struct profile_sample){ 5, 1, 9 * NS_PER_SECOND });

	struct transforms transforms = { .ignore = { (const char *[]){ "early" }, 1 } };
	assert_ok(profile_transform(&profile, &transforms, IDENTITY_FUNCTION, &filtered));
	assert_int_equal(filtered.nodes.count, 2);
	assert_int_equal(filtered.strip.cells.count, 1);
	assert_true(weight_at(&filtered.strip, 9 * NS_PER_SECOND) == 5);
}

TEST(identity_decides_which_frames_merge)
{
	static const size_t frames_for[] = { [IDENTITY_EXACT] = 3, [IDENTITY_FUNCTION] = 1, [IDENTITY_LINE] = 2 };
	static const struct frame frames[] = { { "f", "a.so", "f.c", 1 },
					       { "f", "b.so", "f.c", 1 },
					       { "f", "a.so", "f.c", 2 } };
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, KEEP_TREE);
	for (size_t i = 0; i < ARRAY_LEN(frames); i++) {
		uint32_t node = profile_child(&profile, PROFILE_ROOT, profile_frame(&profile, &frames[i]));
		profile_add(&profile, node, &(struct profile_sample){ .weight = 1 });
	}
	for (size_t identity = 0; identity < ARRAY_LEN(frames_for); identity++) {
		AUTO_PROFILE struct profile merged = { 0 };
		assert_ok(profile_transform(&profile, &(struct transforms){ 0 }, identity, &merged));
		assert_int_equal(merged.nodes.count - 1, frames_for[identity]);
		assert_true(profile_totals(&merged).weight == 3);
	}
}

static double weight_between(const struct time_strip *strip, uint32_t first_slice, uint32_t end_slice)
{
	double weight = 0;
	VEC_FOR (cell, &strip->cells)
		weight += cell->slice >= first_slice && cell->slice < end_slice ? cell->weight : 0;
	return weight;
}

static void add_wait(struct profile *profile, uint32_t node, uint64_t time_ns, uint64_t duration_ns)
{
	profile_add(profile, node,
		    &(struct profile_sample){
			    .weight = (double)duration_ns, .time_ns = time_ns, .duration_ns = duration_ns });
}

TEST(every_period_of_a_thread_weighs_its_length)
{
	AUTO_PROFILE struct profile profile;
	AUTO_PROFILE struct profile reversed = { 0 };
	profile_init(&profile, KEEP_STRIP);
	const uint64_t start = 7 * NS_PER_SECOND + 12345;
	uint64_t now = start;
	for (uint64_t length = 1001; length < 3 * NS_PER_SECOND; now += length, length *= 3)
		add_wait(&profile, leaf(&profile, length % 5 < 3 ? "read" : "sleep"), now, length);
	assert_ok(profile_transform(&profile, &(struct transforms){ .reverse = true }, IDENTITY_FUNCTION, &reversed));

	const struct time_strip *strip = &reversed.strip;
	assert_int_equal(reversed.first_ns, start);
	assert_int_equal(reversed.last_ns, now);
	assert_in_range(strip->slice_count, TIME_STRIP_SLICES / 2, TIME_STRIP_SLICES);
	assert_true(weight_between(strip, 0, strip->slice_count) == (double)(now - start));
	for (uint32_t slice = 1; slice + 1 < strip->slice_count; slice++)
		assert_true(weight_between(strip, slice, slice + 1) == (double)strip->slice_ns);
}

TEST(keep_decides_which_threads_merge)
{
	static const struct {
		unsigned keep;
		bool is_apart;
		const char *name;
	} cases[] = { { KEEP_STRIP, false, "pool" },
		      { KEEP_ORDER | KEEP_NAMES_ONLY, true, "pool" },
		      { KEEP_THREAD_IDS, true, "pool-7/8" } };
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_PROFILE struct profile profile;
		profile_init(&profile, cases[i].keep);
		uint32_t frame = profile_thread_with_ids(&profile, "pool", 7, 8);
		assert_string_equal(profile.frames.items[frame].name, cases[i].name);
		assert_int_equal(profile_thread_with_ids(&profile, "pool", 7, 8), frame);
		assert_int_equal(profile_thread_with_ids(&profile, "pool", 7, 9) != frame, cases[i].is_apart);
	}
}

TEST(replaced_frames_merge_and_keep_their_times)
{
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, KEEP_STRIP | KEEP_ORDER);
	uint32_t callee = profile_frame(&profile, &(struct frame){ .name = "callee" });
	uint32_t outer = profile_frame(&profile, &(struct frame){ .name = "outer" });
	uint32_t inner = profile_frame(&profile, &(struct frame){ .name = "inner", .kind = FRAME_INLINED });
	struct index_list replacements[6] = { 0 };
	uint32_t named[] = { outer, inner };
	for (uint64_t i = 1; i <= 2; i++) {
		uint32_t node = leaf(&profile, i == 1 ? "0x10" : "0x20");
		replacements[profile.nodes.items[node].frame] = (struct index_list){ .items = named, .count = 2 };
		add_wait(&profile, profile_child(&profile, node, callee), i * NS_PER_SECOND, NS_PER_SECOND);
	}
	profile_replace_frames(&profile, replacements);

	uint32_t node = profile_child(&profile, profile_child(&profile, leaf(&profile, "outer"), inner), callee);
	assert_int_equal(profile.nodes.count, 4);
	assert_true(profile.nodes.items[node].weight == 2 * NS_PER_SECOND);
	assert_true(weight_at(&profile.strip, 5 * NS_PER_SECOND / 2) == (double)profile.strip.slice_ns);
	VEC_FOR (cell, &profile.strip.cells)
		assert_int_equal(cell->node, node);
	assert_int_equal(profile.order.count, 2);
	VEC_FOR (run, &profile.order)
		assert_int_equal(run->node, node);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(strip_is_bounded_and_the_same_in_any_order),
		cmocka_unit_test(filtering_carries_times_along),
		cmocka_unit_test(identity_decides_which_frames_merge),
		cmocka_unit_test(every_period_of_a_thread_weighs_its_length),
		cmocka_unit_test(keep_decides_which_threads_merge),
		cmocka_unit_test(replaced_frames_merge_and_keep_their_times),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
