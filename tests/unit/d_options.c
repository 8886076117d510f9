#include "unit.h"

#include "d/option/options.h"

TEST(sizes_take_binary_suffixes)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = { { "0", 0 }, { "0x100", 256 }, { "4k", 4096 }, { "16M", 16 << 20 }, { "2t", 2ULL << 40 } };
	static const char *const bad[] = { "", "k", "-1", " 1", "1.5m", "1b", "8388608t", "99999999999999999999" };
	uint64_t bytes;
	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		assert_true(parse_size(good[i].text, &bytes));
		assert_int_equal(bytes, good[i].bytes);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(parse_size(bad[i], &bytes));
}

TEST(rates_are_periods_or_frequencies)
{
	static const struct {
		const char *text;
		uint64_t period;
	} good[] = { { "1000", 1000000 }, { "4HZ", 250000000 },	  { "010ms", 10000000 },     { "7nsec", 7 },
		     { "0", 0 },	  { "2m", 120000000000 }, { "1day", 86400000000000 } };
	static const char *const bad[] = { "", "hz", "0.5hz", "1week", "200000d" };
	uint64_t period;
	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		assert_true(parse_rate(good[i].text, &period));
		assert_int_equal(period, good[i].period);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(parse_rate(bad[i], &period));
}

TEST(a_refused_value_changes_nothing)
{
	AUTO(d_options_deinit) struct d_options options;
	d_options_init(&options);
	assert_error(d_options_assign(&options, "bufsize=huge"), "expected a size");
	assert_error(d_options_set(&options, "bufsize", "1m", OPTION_WHILE_TRACING), "tracing is active");
	assert_false(options.bufsize.is_set);
	assert_int_equal(options.bufsize.value, 4 << 20);

	assert_ok(d_options_assign(&options, "bufsize=4m"));
	assert_true(options.bufsize.is_set);
}

TEST(preprocessor_flags_keep_their_order)
{
	AUTO(d_options_deinit) struct d_options options;
	d_options_init(&options);
	assert_ok(d_options_assign(&options, "define=A=1"));
	assert_ok(d_options_assign(&options, "undef=A"));
	assert_int_equal(options.lang.cpp_arguments.count, 2);
	assert_string_equal(options.lang.cpp_arguments.items[0], "-DA=1");
	assert_string_equal(options.lang.cpp_arguments.items[1], "-UA");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_binary_suffixes),
		cmocka_unit_test(rates_are_periods_or_frequencies),
		cmocka_unit_test(a_refused_value_changes_nothing),
		cmocka_unit_test(preprocessor_flags_keep_their_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
