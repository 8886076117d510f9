/* Telling the user which stacks are not whole, and why. */
#include <inttypes.h>

#include "stack/store.h"

static const char *const causes[CUT_COUNT] = {
	[CUT_DEPTH] = "deeper than the frame limit; raise it with --max-depth, or -x ustackframes",
	[CUT_MEMORY] = "the stack's memory could not be read",
	[CUT_COPY] = "larger than the copy that was taken of it",
	[CUT_NO_RULE] = "code with no unwind information and no frame pointer; a JVM needs -XX:+PreserveFramePointer",
	[CUT_NO_FILE] = "code in a file that could not be read",
	[CUT_NO_CODE] = "a return address led to no code",
	[CUT_NO_PROCESS] = "the process's mappings could not be read",
	[CUT_32_BIT] = "a 32-bit process, which dowse does not unwind",
	[CUT_BUDGET] = "events came from new code or unusual frames faster than user space could unwind them",
	[CUT_OTHER_TASK] = "the probe was about a thread other than the one that was running",
	[CUT_UPROBE] = "a tracer's uprobe or uretprobe hid an address; the BPF sampler recovers nearly all of these",
	[CUT_GO_STACK] = "on Go's system stack, where this Go keeps no link to the goroutine",
	[CUT_LOST] = "no room to walk or to send the stack",
};

void cut_counts_report(const struct cut_counts *counts, struct notices *notices)
{
	AUTO_BUF struct buf lines = { 0 };
	uint64_t total = 0;
	for (enum stack_cut cut = CUT_NONE + 1; cut < CUT_COUNT; cut++) {
		if (counts->events[cut])
			buf_printf(&lines, "\n  %" PRIu64 ": %s", counts->events[cut], causes[cut]);
		total += counts->events[cut];
	}
	if (total)
		notice(notices, NOTICE_WARNING, "%" PRIu64 " stack%s cut, and marked " TRUNCATED_FRAME "%s", total,
		       total == 1 ? " was" : "s were", buf_text(&lines));
}
