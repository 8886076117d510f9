#include "unit.h"

#include "binary/symbol/demangle.h"

static void assert_plain(const char *symbol, const char *expected)
{
	AUTO_BUF struct buf plain = { 0 };
	demangle_or_copy(&plain, symbol, strlen(symbol));
	assert_string_equal(buf_text(&plain), expected);
}

TEST(rust_legacy_names_lose_their_hash)
{
	assert_plain("_ZN4shop4cart5total17h5c1f0e9a7b3d2468E", "shop::cart::total");
	assert_plain("__ZN4shop4cart5total17h5c1f0e9a7b3d2468E.llvm.8812", "shop::cart::total");
	assert_plain("_ZN4shop3run28_$u7b$$u7b$closure$u7d$$u7d$17h0000000000000000E.17", "shop::run::{{closure}}");
	assert_plain("_ZN47_$LT$shop..Cart$u20$as$u20$core..fmt..Debug$GT$3fmt17h5c1f0e9a7b3d2468E",
		     "<shop::Cart as core::fmt::Debug>::fmt");
}

TEST(half_demangled_rust_names_are_finished)
{
	assert_plain("shop::total::h5c1f0e9a7b3d2468", "shop::total");
	assert_plain("shop::total::h5c1f0e9a7b3d2468 (.llvm.77)", "shop::total");
	assert_plain("_$LT$$RF$T$u20$as$u20$shop..Price$GT$::get", "<&T as shop::Price>::get");
}

TEST(rust_v0_names_lose_their_crate_hash)
{
	assert_plain("_RNvNtCs1a2b3c_4shop4cart5total", "shop::cart::total");
	assert_plain("_RINvCs1a2b3c_4shop1fAhj2_EB2_.llvm.5", "shop::f::<[u8; 2]>");
}

TEST(cpp_names_lose_their_parameters)
{
	assert_plain("_ZN4shop4Cart3addEPKci", "shop::Cart::add");
	assert_plain("_ZN4shop3sumIlEET_S1_.isra.0.cold", "shop::sum<long>");
	assert_plain("_Znwm@plt", "operator new@plt");
	assert_plain("_Znwm@@GLIBCXX_3.4", "operator new");
}

TEST(constraints_are_left_out)
{
	assert_plain("_ZN4shop5countITk5SmalliEEvT_", "shop::count<int>");
	assert_plain("_ZN4shop5countIiQ5SmallIT_EEEvS1_", "shop::count<int>");
	assert_plain("_ZN4shop5countIiTnN7only_ifIX5SmallIT_EEE4typeELi0EEEvS2_", "shop::count<int, 0>");
}

TEST(no_function_within_a_name_has_parameters)
{
	assert_plain("_ZZNK4shop4Cart3addEPKciENKUllE0_clEl.cold", "shop::Cart::add::{lambda(long)#2}::operator()");
	assert_plain("_Z4eachIZ3runiEUlvE_EvT_", "each<run::{lambda()#1}>");
	assert_plain("_ZZ3runiEN5Local4stepE__12_v", "run::Local::step");
	assert_plain("_ZThn8_N4shop4Cart3addEi", "non-virtual thunk to shop::Cart::add");
	assert_plain("_ZN4shoplsIiEEvT_", "shop::operator<< <int>");
}

TEST(what_only_gcc_writes_is_read)
{
	assert_plain("_ZN4shop3putIIiEEEvDpT_", "shop::put<int>");
}

TEST(a_symbol_may_nest_as_deep_as_it_is_long)
{
	const char *steps[] = { "P", "Z", "J", "1aI", "Xng", "Tp", "U1a", "Xtl1adi1a", "L_Z1aI", "N1aUl" };
	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		AUTO_BUF struct buf symbol = { 0 };
		buf_puts(&symbol, "_Z1fI");
		while (symbol.size < 8000)
			buf_puts(&symbol, steps[i]);
		assert_plain(symbol.data, symbol.data);
	}
}

TEST(other_names_are_left_alone)
{
	const char *names[] = { "", "_", "main", "_Run", "_Zebra", "main.cold", "Outer$Inner::hash", "ns::hadd" };
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		assert_plain(names[i], names[i]);
}

TEST(a_symbol_that_doubles_at_each_step_is_refused)
{
	AUTO_BUF struct buf symbol = { 0 };
	buf_puts(&symbol, "_Z1fI1pIiiE");
	for (const char *step = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *step; step++)
		buf_printf(&symbol, "S0_IS%c_S%c_E", *step, *step);
	buf_puts(&symbol, "Evv");
	assert_plain(symbol.data, symbol.data);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rust_legacy_names_lose_their_hash),
		cmocka_unit_test(half_demangled_rust_names_are_finished),
		cmocka_unit_test(rust_v0_names_lose_their_crate_hash),
		cmocka_unit_test(cpp_names_lose_their_parameters),
		cmocka_unit_test(constraints_are_left_out),
		cmocka_unit_test(no_function_within_a_name_has_parameters),
		cmocka_unit_test(what_only_gcc_writes_is_read),
		cmocka_unit_test(a_symbol_may_nest_as_deep_as_it_is_long),
		cmocka_unit_test(other_names_are_left_alone),
		cmocka_unit_test(a_symbol_that_doubles_at_each_step_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
