#include "binary/future/wrappers.h"

#include "base/text.h"

#define COMBINATOR "futures_util::future::"
#define STREAM "futures_util::stream::"

/* The first row that fits is taken. A row that names no member of the type is of another version, and is ignored. */
static const struct wrapper wrappers[] = {
	{ .path = "alloc::vec::Vec", .kind = WRAPPER_VEC },
	{ .path = "core::future::from_generator::GenFuture" },
	{ .path = "core::future::poll_fn::PollFn", .kind = WRAPPER_POLL_FN },
	{ .path = "core::mem::manually_drop::ManuallyDrop", .kind = WRAPPER_SEALED },
	{ .path = "core::mem::maybe_dangling::MaybeDangling" },
	{ .path = "core::cell::UnsafeCell" },
	{ .path = "core::option::Option" },
	{ .path = "core::panic::unwind_safe::AssertUnwindSafe" },
	{ .path = "core::pin::Pin" },

	{ .path = "tokio::future::maybe_done::MaybeDone", .polled = "Future" },
	{ .path = "tokio::future::poll_fn::PollFn", .kind = WRAPPER_POLL_FN },
	{ .path = "tokio::future::try_join::TryJoin3" },
	{ .path = "tokio::runtime::coop::Coop", .polled = "fut" },
	{ .path = "tokio::task::coop::Coop", .polled = "fut" },
	{ .path = "tokio::task::coop::unconstrained::Unconstrained" },
	{ .path = "tokio::task::unconstrained::Unconstrained" },
	{ .path = "tokio::task::local::RunUntil", .polled = "future" },
	{ .path = "tokio::task::task_local::TaskLocalFuture", .polled = "future" },
	{ .path = "tokio::time::timeout::Timeout", .polled = "value" },
	{ .path = "tokio::util::trace::InstrumentedAsyncOp", .polled = "inner" },
	{ .path = "tokio_stream::stream_ext::next::Next", .polled = "stream" },
	{ .path = "tracing::instrument::*", .polled = "inner" },
	{ .path = "tracing_futures::*", .polled = "inner" },

	{ .path = "futures_util::abortable::Abortable", .polled = "task" },
	{ .path = COMBINATOR "either::Either" },
	{ .path = COMBINATOR "future::flatten::Flatten" },
	{ .path = COMBINATOR "future::remote_handle::Remote", .polled = "future" },
	{ .path = COMBINATOR "future::shared::*", .kind = WRAPPER_SHARED },
	{ .path = COMBINATOR "future::*", .polled = "inner future __0" },
	{ .path = COMBINATOR "join*" },
	{ .path = COMBINATOR "maybe_done::MaybeDone", .polled = "Future" },
	{ .path = COMBINATOR "option::OptionFuture" },
	{ .path = COMBINATOR "poll_fn::PollFn", .kind = WRAPPER_POLL_FN },
	{ .path = COMBINATOR "select*", .polled = "inner" },
	{ .path = COMBINATOR "try_future::*", .polled = "inner future First Second" },
	{ .path = COMBINATOR "try_join*" },
	{ .path = COMBINATOR "try_maybe_done::TryMaybeDone", .polled = "Future" },
	{ .path = COMBINATOR "try_select::TrySelect", .polled = "inner" },
	{ .path = STREAM "futures_ordered::FuturesOrdered", .polled = "in_progress_queue" },
	{ .path = STREAM "futures_ordered::OrderWrapper", .polled = "data" },
	{ .path = STREAM "futures_unordered::FuturesUnordered", .kind = WRAPPER_UNORDERED },
	{ .path = STREAM "stream::buffer*", .polled = "in_progress_queue", .kind = WRAPPER_NAMED },
	{ .path = STREAM "stream::collect::Collect", .polled = "stream" },
	{ .path = STREAM "stream::for_each_concurrent::*", .polled = "futures", .kind = WRAPPER_NAMED },
	{ .path = STREAM "stream::next::Next", .polled = "stream" },
	{ .path = STREAM "stream::select_next_some::SelectNextSome", .polled = "stream" },
	{ .path = STREAM "try_stream::try_buffer*", .polled = "in_progress_queue", .kind = WRAPPER_NAMED },
	{ .path = STREAM "try_stream::try_collect::TryCollect", .polled = "stream" },
	{ .path = STREAM "try_stream::try_for_each_concurrent::*", .polled = "futures", .kind = WRAPPER_NAMED },
	{ .path = STREAM "try_stream::try_next::TryNext", .polled = "stream" },

	{ .path = "async_executor::AsyncCallOnDrop", .polled = "future" },
	{ .path = "async_std::future::timeout::TimeoutFuture", .polled = "future" },
	{ .path = "async_std::task::builder::SupportTaskLocals", .polled = "future" },
	{ .path = "async_task::runnable::*", .polled = "inner" },
	{ .path = "futures_lite::future::CatchUnwind", .polled = "inner" },
	{ .path = "futures_lite::future::Fuse", .polled = "inner" },
	{ .path = "futures_lite::future::TryZip", .kind = WRAPPER_ZIP },
	{ .path = "futures_lite::future::Zip", .kind = WRAPPER_ZIP },
	{ .path = "futures_lite::future::*", .polled = "future1 future2" },
	{ .path = "futures_lite::stream::NextFuture", .polled = "stream" },

	{ .path = "axum::handler::future::*", .polled = "future" },
	{ .path = "axum::routing::route::*", .polled = "inner future kind" },
	{ .path = "axum::util::MapIntoResponseFuture", .polled = "inner" },
	{ .path = "hyper::common::drain::Watching", .polled = "future" },
	{ .path = "hyper::proto::h1::dispatch::Dispatcher", .kind = WRAPPER_CONNECTION },
	{ .path = "hyper::server::conn::*", .polled = "conn inner h1 h2" },
	{ .path = "hyper::server::server::new_svc::*", .polled = "state connecting future" },
	{ .path = "hyper::server::shutdown::*", .polled = "state server signal draining" },
	{ .path = "hyper_util::server::conn::auto::*", .polled = "state conn read_version" },
	{ .path = "hyper_util::server::graceful::GracefulConnectionFuture", .polled = "conn" },
	{ .path = "hyper_util::service::glue::TowerToHyperServiceFuture", .polled = "future" },
	{ .path = "hyper_util::service::oneshot::Oneshot", .polled = "fut" },
	{ .path = "tower::util::map_*", .polled = "inner" },
	{ .path = "tower::util::oneshot::*", .polled = "state fut" },
};

const struct wrapper *wrapper_of(const char *path)
{
	for (const struct wrapper *wrapper = wrappers; wrapper < wrappers + ARRAY_LEN(wrappers); wrapper++) {
		size_t same = 0;
		while (path[same] && path[same] == wrapper->path[same])
			same++;
		if (wrapper->path[same] == '*' || wrapper->path[same] == path[same])
			return wrapper;
	}
	return NULL;
}

bool wrapper_polls(const struct wrapper *wrapper, const char *name)
{
	const char *word = wrapper->polled;
	for (size_t length; word && *word; word += length + (word[length] == ' ')) {
		length = strcspn(word, " ");
		if (strncmp(word, name, length) == 0 && !name[length])
			return true;
	}
	return !word;
}
