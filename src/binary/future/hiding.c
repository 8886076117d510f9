#include "binary/future/hiding.h"

#include "base/text.h"

static const char *const plumbing[] = {
	"std::rt::",
	"std::panic::catch_unwind",
	"std::panicking::",
	"std::thread::local::",
	"core::ops::function::",
	"tokio::runtime::",
	"tokio::loom::",
	"async_task::raw::",
	"async_executor::",
	"core::pin::Pin<",
};

bool is_runtime_frame(const char *name)
{
	name += name[0] == '<';
	for (size_t i = 0; i < ARRAY_LEN(plumbing); i++) {
		if (text_starts_with(name, plumbing[i]))
			return true;
	}
	return false;
}
