#include "command/tool/calls_goroutines.h"

#include "base/text.h"
#include "record/recording.h"
#include "trace/provider/user/user.h"
#include "trace/session/session.h"

void calls_mark_goroutines(struct listener *listener)
{
	VEC_FOR (enabling, session_enablings(listener->session)) {
		const struct probe *probe = enabling->probe;
		if (text_starts_with(probe->provider, "pid") && pid_runs_in_goroutines(probe)) {
			LISTENER_PRINT(listener,
				       INCOMPLETE_MARK
				       "%s is in Go, and the times and nesting of calls do not follow a "
				       "goroutine that shares or changes threads, or whose stack moves\n",
				       value_of_string(probe->module));
			return;
		}
	}
}
