#include "trace/provider/async/block_on_names.h"

#include "base/text.h"
#include "trace/provider/provider.h"

enum { WRAPPERS_MAX = 16 };

/* The files whose block_on users call. */
static const char *const block_on_files[] = {
	"*tokio*/src/runtime/runtime.rs", "*tokio*/src/runtime/handle.rs",	  "*async-io*/src/driver.rs",
	"*futures-lite*/src/future.rs",	  "*futures-executor*/src/local_pool.rs", NULL,
};

/* Those in which it, or a closure, polls the future. */
static const char *const poller_files[] = {
	"*tokio*/src/runtime/park.rs",	"*tokio*/src/runtime/scheduler/current_thread*", "*async-io*/src/driver.rs",
	"*futures-lite*/src/future.rs", "*futures-executor*/src/local_pool.rs",		 NULL,
};

/* Each polls the user's future whenever it is polled itself. That is its last argument, or a Box's first. */
static const char *const wrappers[] = {
	"core::pin::Pin<*",
	"alloc::boxed::Box<*",
	"core::future::from_generator::GenFuture<*",
	"tokio::task::local::{impl#*}::run_until::{async_fn_env#0}<*",
	"async_executor::{impl#*}::run::{async_fn_env#0}<*",
	"async_std::task::builder::SupportTaskLocals<*",
	NULL,
};

/* What the executors' own threads wait for. */
static const char *const plumbing[] = { "*async_global_executor::*", "async_process::*::start_driver_thread::*", NULL };

static bool matches_any(const char *const *globs, const char *text)
{
	for (; text && *globs; globs++) {
		if (pattern_field_matches(*globs, text))
			return true;
	}
	return false;
}

/* The first or last argument within the brackets that end `text`. It cuts `text` short. */
static char *cut_argument(char *text, bool wants_first)
{
	char *start = strchr(text, '<'), *at = start;
	if (!start)
		return text;
	start++;
	for (size_t depth = 0; *++at;) {
		if (strchr("<([", *at))
			depth++;
		else if (strchr(">)]", *at) && at[-1] != '-' && depth-- == 0)
			break;
		if (*at == ',' && depth == 0 && wants_first)
			break;
		if (*at == ',' && depth == 0)
			start = at + 1 + (at[1] == ' ');
	}
	*at = '\0';
	return start;
}

static bool is_wrapper(const char *type)
{
	const char *bracket = strchr(type, '<');
	AUTO_FREE char *head = xstrndup(type, bracket ? bracket + 1 - type : 0);
	return matches_any(wrappers, head);
}

const char *block_on_future(struct arena *arena, const char *function)
{
	char *type = cut_argument(arena_strdup(arena, function), false);
	bool runs_executor = false;
	for (int i = 0; i < WRAPPERS_MAX; i++) {
		if (text_starts_with(type, "&mut ")) {
			type += strlen("&mut ");
		} else if (is_wrapper(type)) {
			runs_executor |= text_starts_with(type, "async_executor::");
			type = cut_argument(type, text_starts_with(type, "alloc::"));
		}
	}
	bool is_worker = runs_executor && (text_starts_with(type, "core::future::pending::Pending<") ||
					   text_starts_with(type, "futures_lite::future::Pending<"));
	return is_worker || matches_any(plumbing, type) ? NULL : type;
}

bool frame_is_called_block_on(const struct dwarf_frame *frame)
{
	return frame->name && text_starts_with(frame->name, "block_on<");
}

bool frame_is_generic_closure(const struct dwarf_frame *frame)
{
	return frame->name && text_starts_with(frame->name, "{closure#") && strchr(frame->name, '<');
}

bool frame_is_block_on(const struct dwarf_frame *frame)
{
	return frame->line && frame_is_called_block_on(frame) && matches_any(block_on_files, frame->file);
}

bool frame_may_poll(const struct dwarf_frame *frame)
{
	return frame->line && (frame_is_called_block_on(frame) || frame_is_generic_closure(frame)) &&
	       matches_any(poller_files, frame->file);
}

bool frame_is_park_loop(const struct dwarf_frame *frame)
{
	return frame_may_poll(frame) && !strstr(frame->file, "/current_thread");
}

/* tokio also polls a Notified, while another thread has the scheduler. */
bool frame_is_poll(const struct dwarf_frame *frame)
{
	const char *name = frame->name ?: "";
	return (text_equal(name, "poll") || text_starts_with(name, "poll<") || text_starts_with(name, "{async_")) &&
	       !text_ends_with(frame->file ?: "", "src/sync/notify.rs");
}

bool frame_passes_poll_on(const struct dwarf_frame *poll)
{
	const char *file = poll->file ?: "";
	return strstr(file, "/core/src/future/future.rs") || strstr(file, "/core/src/future/mod.rs") ||
	       strstr(file, "/alloc/src/boxed.rs");
}
