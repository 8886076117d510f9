#include "unit.h"

#include "base/map.h"
#include "base/reader.h"
#include "base/table.h"
#include "base/text.h"

/* Few hashes, all at the end of the array, so that runs are long and wrap round. */
#define hash_badly(key) (UINT32_MAX - *(key) % 7)

DEFINE_MAP(crowded, uint64_t, uint64_t, hash_badly, map_equal_bytes);
DEFINE_MAP(by_name, const char *, int, map_hash_string, map_equal_string);

TEST(map_agrees_with_an_array_through_growth_and_removal)
{
	AUTO(crowded_deinit) struct crowded map = { 0 };
	uint64_t expected[300] = { 0 };
	for (uint64_t step = 1; step < 20000; step++) {
		uint64_t key = hash_mix(0, step) % ARRAY_LEN(expected);
		crowded_prefetch(&map, key);
		struct crowded_entry *entry = crowded_find(&map, key);
		assert_int_equal(entry ? entry->value : 0, expected[key]);
		if (entry && step % 3) {
			crowded_remove(&map, entry);
			expected[key] = 0;
		} else {
			bool added = false;
			crowded_insert(&map, key, &added)->value += step;
			assert_int_equal(added, !expected[key]);
			expected[key] += step;
		}
	}
	size_t visits = 0;
	MAP_FOR (entry, &map) {
		assert_int_equal(entry->value, expected[entry->key]);
		expected[entry->key] = 0;
		visits++;
	}
	assert_int_equal(visits, map.count);
	for (size_t key = 0; key < ARRAY_LEN(expected); key++)
		assert_int_equal(expected[key], 0);
}

TEST(map_is_empty_when_cleared)
{
	AUTO(by_name_deinit) struct by_name map = { 0 };
	char copy[] = "main";
	by_name_insert(&map, "main", NULL)->value = 7;
	assert_int_equal(by_name_insert(&map, copy, NULL)->value, 7);
	by_name_clear(&map);
	assert_int_equal(map.count, 0);
	assert_null(by_name_find(&map, "main"));
	assert_int_equal(by_name_insert(&map, "main", NULL)->value, 0);
}

TEST(table_keeps_every_key_through_growth_and_removal)
{
	AUTO(table_deinit) struct table table = { 0 };
	for (uint64_t i = 0; i < 5000; i++)
		table_insert(&table, &i, sizeof(i), NULL)->number = 3 * i;
	for (uint64_t i = 0; i < 5000; i += 3)
		table_remove(&table, table_find(&table, &i, sizeof(i)));
	for (uint64_t i = 0; i < 5000; i++) {
		struct table_entry *entry = table_find(&table, &i, sizeof(i));
		assert_int_equal(entry ? entry->number : 1, i % 3 ? 3 * i : 1);
	}
}

TEST(reader_refuses_to_pass_the_end)
{
	struct reader reader = reader_of("\x7f\xe5\x8e\x26\x80", 5);
	int64_t negative = 0;
	uint64_t number = 0;
	assert_true(read_sleb128(&reader, &negative));
	assert_int_equal(negative, -1);
	assert_true(read_uleb128(&reader, &number));
	assert_int_equal(number, 624485);
	assert_false(read_uleb128(&reader, &number));
	assert_false(read_u64(&reader, &number));
	assert_int_equal(reader_left(&reader), 1);
}

TEST(outside_text_stays_text)
{
	const char *name = "a\033[2J\xff\xc2\x9b é</script>\"";
	AUTO_BUF struct buf terminal = { 0 };
	AUTO_BUF struct buf json = { 0 };
	text_add_printable(&terminal, name, strlen(name));
	text_add_json(&json, name, strlen(name));
	assert_string_equal(terminal.data, "a\\x1b[2J\\xff\\xc2\\x9b é</script>\"");
	assert_string_equal(json.data, "\"a\\u001b[2J\\\\xff\\u009b é\\u003c/script>\\\"\"");
}

TEST(only_a_close_name_is_suggested)
{
	struct suggestion typo = { .name = "exename" };
	struct suggestion other = { .name = "banana" };
	const char *candidates[] = { "probename", "execname", "execargs" };
	for (size_t i = 0; i < ARRAY_LEN(candidates); i++) {
		suggestion_offer(&typo, candidates[i]);
		suggestion_offer(&other, candidates[i]);
	}
	assert_string_equal(typo.best, "execname");
	assert_null(other.best);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array_through_growth_and_removal),
		cmocka_unit_test(map_is_empty_when_cleared),
		cmocka_unit_test(table_keeps_every_key_through_growth_and_removal),
		cmocka_unit_test(reader_refuses_to_pass_the_end),
		cmocka_unit_test(outside_text_stays_text),
		cmocka_unit_test(only_a_close_name_is_suggested),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
