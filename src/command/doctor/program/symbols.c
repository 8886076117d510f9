/* Whether functions have names. */
#include <inttypes.h>

#include "base/text.h"
#include "command/doctor/checks.h"

static const char *judge(struct arena *arena, const struct binary *file)
{
	return file->is_stripped ? arena_printf(arena, "%" PRIu64 " exported", file->symbol_count) : NULL;
}

void check_symbols(struct doctor_report *report, const struct program *program)
{
	static const char why[] =
		"frames of the other functions show as addresses, and the pid provider cannot name them";
	static const char install[] =
		"install the package of debug symbols (-dbgsym, -debuginfo), or set DEBUGINFOD_URLS";
	const struct binary *file = program->file;
	uint64_t count = file->symbol_count;
	if (file->is_stripped) {
		finding_advise(
			report_add(report, SEVERITY_WARNING, "%s is stripped: it names %s%" PRIu64 " function%s",
				   file->name, count ? "only " : "", count, plural(count)),
			why,
			file->language == LANGUAGE_RUST
				? "set `strip = false` in the Cargo profile, as `cargo dowse` does"
				: REPORT_TEXT(report, "link without `-s` and do not strip it; or %s",
					      file->format == BINARY_MACHO ? "keep its .dSYM beside it" : install));
	} else {
		report_add(report, SEVERITY_OK, "%" PRIu64 " function%s of %s can be named", count, plural(count),
			   file->name);
	}
	const char *faulty = faulty_libraries(report, program, judge);
	if (faulty)
		finding_advise(report_add(report, SEVERITY_NOTE, "libraries are stripped: %s", faulty), why, install);
}
