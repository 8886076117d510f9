/* Whether DWARF can be found and read, in the file or in a debug file that matches it. */
#include "base/text.h"
#include "command/doctor/checks.h"

void check_debug_info(struct doctor_report *report, const struct program *program)
{
	static const char *const fixes[] = {
		[LANGUAGE_C] = "compile with `-g`, or put its debug file where DOWSE_DEBUG_DIRS points",
		[LANGUAGE_RUST] = "set `debug = 1` in the Cargo profile, as `cargo dowse` does",
		[LANGUAGE_GO] = "build without `-ldflags=-w` and `-ldflags=-s`",
	};
	const struct binary *file = program->file;
	if (!file->debug_info)
		finding_advise(report_add(report, SEVERITY_NOTE,
					  "%s has no debug information, and no debug file matches it", file->name),
			       "stacks will have no inlined functions and no line numbers", fixes[file->language]);
	else if (file->debug_info_fault)
		finding_advise(report_add(report, SEVERITY_NOTE, "%s", file->debug_info_fault),
			       "stacks will lack inlined functions there",
			       "build it again, or put what is missing (a .dwp will do for .dwo files) beside it or "
			       "where DOWSE_DEBUG_DIRS points");
	else if (text_equal(file->debug_info, file->path))
		report_add(report, SEVERITY_OK, "%s has debug information", file->name);
	else
		report_add(report, SEVERITY_OK, "the debug information of %s is in %s", file->name, file->debug_info);
}
