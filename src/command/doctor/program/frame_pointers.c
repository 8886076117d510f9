/* Whether the tools that follow frame pointers will get stacks. On Linux dowse is not one of them; elsewhere it is. */
#include <inttypes.h>

#include "command/doctor/checks.h"

/* Assembly and the C runtime's functions never all have one. */
enum { ENOUGH_PERCENT = 80 };

static const char *judge(struct arena *arena, const struct binary *file)
{
	unsigned percent = share_percent(file->frame_pointers);
	return percent < ENOUGH_PERCENT ? arena_printf(arena, "%u%%", percent) : NULL;
}

void check_frame_pointers(struct doctor_report *report, const struct program *program)
{
	const struct binary *file = program->file;
	struct share share = file->frame_pointers;
	bool is_linux = report->host->system == SYSTEM_LINUX;
	const char *seen =
		REPORT_TEXT(report, "%u%% of the functions of %s%s keep a frame pointer (%" PRIu64 " of %" PRIu64 ")",
			    share_percent(share), file->name,
			    file->leaves_out_std ? " outside Rust's standard library" : "", share.part, share.whole);
	if (!share.whole) {
		report_add(report, SEVERITY_NOTE, "no function of %s is known to have a frame", file->name);
	} else if (judge(&report->arena, file)) {
		finding_advise(
			report_add(report, is_linux ? SEVERITY_WARNING : SEVERITY_PROBLEM, "%s", seen),
			is_linux ? "DTrace, `perf record -g` and bpftrace follow frame pointers, so their stacks will "
				   "skip frames or end in garbage; dowse needs none"
				 : "DTrace and xctrace follow frame pointers, so stacks will skip frames or end in "
				   "garbage",
			file->language == LANGUAGE_RUST
				? "build with `RUSTFLAGS=-Cforce-frame-pointers=yes`, or `cargo dowse --frame-pointers`"
				: "compile with `-fno-omit-frame-pointer` (for Rust, `-Cforce-frame-pointers=yes`)");
	} else if (file->format == BINARY_ELF && file->language == LANGUAGE_RUST && file->is_stripped) {
		finding_advise(report_add(report, SEVERITY_NOTE, "%s, but its own may not", seen),
			       "without symbols they cannot be told from those of Rust's standard library, which keeps "
			       "frame pointers",
			       "examine a build that is not stripped");
	} else {
		report_add(report, SEVERITY_OK, "%s, so DTrace, perf and bpftrace can follow its stacks", seen);
	}
	const char *faulty = faulty_libraries(report, program, judge);
	if (faulty)
		finding_advise(report_add(report, is_linux ? SEVERITY_NOTE : SEVERITY_WARNING,
					  "libraries have few frame pointers: %s", faulty),
			       "DTrace, perf and bpftrace lose callers when a sample falls in one of them",
			       is_linux ? "use dowse, or builds of them made with `-fno-omit-frame-pointer`"
					: "use builds of them made with `-fno-omit-frame-pointer`");
}
