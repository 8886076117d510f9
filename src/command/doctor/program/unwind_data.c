/* The share of code that dowse can unwind from tables. */
#include "command/doctor/checks.h"

enum {
	ENOUGH_PERCENT = 90,
	/* The C runtime's own start-up functions have no unwind data, and can be most of a tiny program. */
	START_UP_CODE_SIZE = 512,
};

static const char *judge(struct arena *arena, const struct binary *file)
{
	struct share share = file->unwind_data;
	if (file->has_corrupt_unwind_data)
		return "corrupt";
	if (share_percent(share) >= ENOUGH_PERCENT || share.whole - share.part <= START_UP_CODE_SIZE)
		return NULL;
	return arena_printf(arena, "%u%%", share_percent(share));
}

void check_unwind_data(struct doctor_report *report, const struct program *program)
{
	static const char why[] =
		"where there is none, dowse has only the instructions and frame pointers to go by, and a "
		"stack that it cannot finish ends in [truncated]";
	static const char fix[] = "compile with `-fasynchronous-unwind-tables`, and do not remove .eh_frame";
	const struct binary *file = program->file;
	unsigned percent = share_percent(file->unwind_data);
	/* The samplers of the other systems go by frame pointers. */
	bool matters = report->host->system == SYSTEM_LINUX;

	if (file->has_corrupt_unwind_data) {
		finding_advise(report_add(report, SEVERITY_PROBLEM, "the unwind data of %s is corrupt", file->name),
			       why, "build or install it again");
	} else if (matters && judge(&report->arena, file)) {
		bool has_fallback = file->frame_pointers.whole && share_percent(file->frame_pointers) >= ENOUGH_PERCENT;
		finding_advise(report_add(report, has_fallback ? SEVERITY_WARNING : SEVERITY_PROBLEM,
					  "only %u%% of the code of %s has unwind data", percent, file->name),
			       why,
			       file->language == LANGUAGE_RUST ? "build with `RUSTFLAGS=-Cforce-unwind-tables=yes`"
							       : fix);
	} else {
		report_add(report, SEVERITY_OK, "%u%% of the code of %s has unwind data%s", percent, file->name,
			   matters && percent < ENOUGH_PERCENT
				   ? "; the rest is no more than the C runtime's start-up code"
				   : "");
	}
	const char *faulty = matters ? faulty_libraries(report, program, judge) : NULL;
	if (faulty)
		finding_advise(report_add(report, SEVERITY_WARNING, "libraries lack unwind data: %s", faulty), why,
			       fix);
}
