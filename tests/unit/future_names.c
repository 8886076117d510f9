#include "unit.h"

#include "base/buf.h"
#include "binary/future/name.h"

static void assert_named(const char *expected, const char *const *spellings)
{
	for (; *spellings; spellings++) {
		AUTO_FREE char *name = future_name(*spellings);
		assert_string_equal(name, expected);
	}
}

#define ASSERT_NAMED(expected, ...) assert_named(expected, (const char *const[]){ __VA_ARGS__, NULL })

TEST(a_function_has_one_name_in_every_spelling)
{
	ASSERT_NAMED("svc::db_query", "svc::db_query::{async_fn_env#0}<fn(u8) -> a::B, (c::D, [u8; 2])>",
		     "svc::db_query::{async_fn#0}", "svc::db_query::{{closure}}", "svc::db_query::<a::B>::{closure#0}",
		     "core::future::from_generator::GenFuture<svc::db_query::{async_fn_env#0}>",
		     "core::pin::Pin<alloc::boxed::Box<svc::db_query::{async_fn_env#0}, alloc::alloc::Global>>");
}

TEST(a_method_is_named_by_its_type)
{
	ASSERT_NAMED("svc::Db::get", "svc::Db<T>::get::{{closure}}", "<svc::Db<u8>>::get::{closure#0}",
		     "<svc::Db<T> as svc::Store>::get::{{closure}}", "other::<impl svc::Db>::get::{{closure}}",
		     "other::<impl svc::Store for svc::Db<T>>::get::{{closure}}");
	ASSERT_NAMED("svc::Store::get", "<T as svc::Store>::get::{{closure}}");
	AUTO_FREE char *name = future_name_by_symbol("svc::{impl#3}::get::{async_fn#0}::{async_block_env#2}",
						     "svc::Db::get::{{closure}}::{{closure}}");
	assert_string_equal(name, "svc::Db::get::{block#2}");
}

TEST(blocks_stay_apart)
{
	ASSERT_NAMED("svc::main", "svc::main::{async_block_env#0}", "svc::main::{closure#0}");
	ASSERT_NAMED("svc::main#1", "svc::main::{async_block_env#1}", "svc::main::{closure#1}");
	ASSERT_NAMED("svc::main::{block#1}", "svc::main::{async_block#0}::{async_block_env#1}",
		     "svc::main::{closure#0}::{closure#1}");
	ASSERT_NAMED("svc::main::{block}", "svc::main::{{closure}}::{{closure}}");
	assert_true(future_name_fits("svc::main::{block}", "svc::main#1::{block#12}"));
	assert_false(future_name_fits("svc::main::{block#1}", "svc::main::{block#12}"));
	assert_false(future_name_fits("svc::main", "svc::main::{block#1}"));
}

TEST(libraries_have_their_public_paths)
{
	ASSERT_NAMED("tokio::time::Sleep", "tokio::time::sleep::Sleep",
		     "<tokio::time::sleep::Sleep as core::future::future::Future>::poll");
	ASSERT_NAMED("tokio::task::JoinHandle", "tokio::runtime::task::join::JoinHandle<()>");
	ASSERT_NAMED("tokio::task::yield_now", "tokio::task::yield_now::yield_now::{async_fn_env#0}");
	ASSERT_NAMED("tokio::sync::mpsc::Receiver::recv", "tokio::sync::mpsc::bounded::Receiver<T>::recv::{{closure}}");
	ASSERT_NAMED("futures::channel::oneshot::Receiver", "futures_channel::oneshot::Receiver<u8>");
	ASSERT_NAMED("async_io::Readable", "async_io::reactor::Readable<std::net::tcp::TcpStream>");
	ASSERT_NAMED("std::future::Pending", "core::future::pending::Pending<()>");
}

TEST(nonsense_still_gets_a_name)
{
	AUTO_BUF struct buf deep = { 0 };
	buf_repeat(&deep, '<', 100000);
	const char *const spellings[] = { "<", ">>", "::", "<impl >", "{closure", "< as >::poll", buf_text(&deep) };
	for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
		AUTO_FREE char *name = future_name(spellings[i]);
		assert_true(name[0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_has_one_name_in_every_spelling),
		cmocka_unit_test(a_method_is_named_by_its_type),
		cmocka_unit_test(blocks_stay_apart),
		cmocka_unit_test(libraries_have_their_public_paths),
		cmocka_unit_test(nonsense_still_gets_a_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
