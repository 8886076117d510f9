#include "command/tool/calls_goroutines.h"

#include "base/text.h"
#include "record/recording.h"
#include "trace/provider/user/user.h"
#include "trace/session/session.h"

const struct probe *calls_find_goroutines(struct listener *listener)
{
	VEC_FOR (enabling, session_enablings(listener->session)) {
		if (text_starts_with(enabling->probe->provider, "pid") && pid_runs_in_goroutines(enabling->probe))
			return enabling->probe;
	}
	return NULL;
}

void calls_mark_goroutines(struct listener *listener)
{
	const struct probe *probe = calls_find_goroutines(listener);
	if (probe)
		LISTENER_PRINT(listener,
			       INCOMPLETE_MARK "%s is in Go, and the times and nesting of calls do not follow a "
					       "goroutine that shares or changes threads, or whose stack moves\n",
			       value_of_string(probe->module));
}
