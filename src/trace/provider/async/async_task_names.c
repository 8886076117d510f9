#include "trace/provider/async/async_task_names.h"

#include <fnmatch.h>
#include <string.h>

enum wrapping { WRAPS_FIRST, WRAPS_LAST, WRAPS_BLOCKING, WRAPS_NOTHING };

/* The globs are for the spelling without its generic arguments. */
static const struct wrapper {
	const char *glob;
	enum wrapping wrapping;
} wrappers[] = {
	{ "core::pin::Pin", WRAPS_FIRST },
	{ "alloc::boxed::Box", WRAPS_FIRST },
	{ "core::future::from_generator::GenFuture", WRAPS_FIRST },
	{ "async_executor::AsyncCallOnDrop", WRAPS_FIRST },
	{ "async_executor::*::spawn*", WRAPS_LAST },
	{ "<async_executor::*>::spawn*", WRAPS_LAST },
	{ "*async_task::runnable::*::Checked", WRAPS_FIRST },
	{ "async_std::task::builder::SupportTaskLocals", WRAPS_FIRST },
	{ "blocking::unblock::*", WRAPS_BLOCKING },
	/* async-std's spawn_blocking() spawns a second task, which only waits for the first. */
	{ "async_task::task::Task", WRAPS_NOTHING },
	{ "async_global_executor::*", WRAPS_NOTHING },
	{ "async_process::driver::*", WRAPS_NOTHING },
};

struct generic {
	const char *path;  /* Without the arguments. */
	const char *first; /* Both are NULL if there are none. */
	const char *last;
};

static const char *argument(struct arena *arena, const char *start, const char *end)
{
	start += strspn(start, " ");
	return arena_strndup(arena, start, end > start ? end - start : 0);
}

/* The arguments are the last that stand at the top level: before `::{closure#0}` in a symbol, and after it in DWARF. */
static struct generic split(struct arena *arena, const char *spelling)
{
	const char *open = NULL, *close = NULL, *first_comma = NULL, *last_comma = NULL;
	int depth = 0;
	for (const char *at = spelling; *at; at++) {
		const bool is_arrow = *at == '>' && at > spelling && at[-1] == '-';
		if (strchr("<([", *at) && !depth++ && *at == '<' && at > spelling) {
			open = at;
			close = first_comma = last_comma = NULL;
		} else if (strchr(">)]", *at) && !is_arrow && !--depth && open && !close) {
			close = at;
		} else if (*at == ',' && depth == 1 && open && !close) {
			first_comma = first_comma ?: at;
			last_comma = at;
		}
	}
	if (!close)
		return (struct generic){ .path = spelling };
	const bool has_colons = open[-1] == ':' && open - spelling >= 2;
	return (struct generic){
		.path = arena_printf(arena, "%.*s%s", (int)(open - spelling - 2 * has_colons), spelling, close + 1),
		.first = argument(arena, open + 1, first_comma ?: close),
		.last = argument(arena, (last_comma ?: open) + 1, close),
	};
}

static const struct wrapper *find_wrapper(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(wrappers); i++) {
		if (!fnmatch(wrappers[i].glob, path, 0))
			return &wrappers[i];
	}
	return NULL;
}

const char *async_task_unwrap(struct arena *arena, const char *future, enum task_class *class)
{
	enum { MOST_WRAPPERS = 16 };
	*class = TASK_ASYNC;
	for (size_t depth = 0; depth < MOST_WRAPPERS; depth++) {
		const struct generic generic = split(arena, future);
		const struct wrapper *wrapper = find_wrapper(generic.path);
		if (wrapper && wrapper->wrapping == WRAPS_NOTHING)
			return NULL;
		if (!wrapper || !generic.first)
			break;
		future = wrapper->wrapping == WRAPS_FIRST ? generic.first : generic.last;
		if (wrapper->wrapping == WRAPS_BLOCKING) {
			*class = TASK_BLOCKING;
			break;
		}
	}
	return future;
}
