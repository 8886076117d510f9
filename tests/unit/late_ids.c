#include "stack/late_ids.h"

#include "stack/store.h"
#include "unit.h"

static const struct stack stacks[2];

TEST(a_repeated_stack_takes_no_more_room)
{
	struct late_ids ids = { 0 };
	for (uint64_t id = 1; id <= 1000; id++)
		late_ids_add(&ids, id, stacks);
	assert_int_equal(ids.runs.count, 1);
	assert_ptr_equal(late_ids_find(&ids, 1000), stacks);
	assert_null(late_ids_find(&ids, 0));
	assert_null(late_ids_find(&ids, 1001));
	vec_deinit(&ids.runs);
}

TEST(ids_come_in_any_order_and_old_ones_go)
{
	static const uint64_t order[] = { 2, 1, 5, 3, 7, 6 };
	struct late_ids ids = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(order); i++)
		late_ids_add(&ids, order[i], &stacks[order[i] % 2]);
	for (size_t i = 0; i < ARRAY_LEN(order); i++)
		assert_ptr_equal(late_ids_find(&ids, order[i]), &stacks[order[i] % 2]);
	assert_null(late_ids_find(&ids, 4));

	late_ids_forget_before(&ids, 6);
	assert_int_equal(ids.runs.count, 2);
	assert_ptr_equal(late_ids_find(&ids, 6), stacks);
	vec_deinit(&ids.runs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_repeated_stack_takes_no_more_room),
		cmocka_unit_test(ids_come_in_any_order_and_old_ones_go),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
