/* Whether each library is there, and whole. */
#include "command/doctor/checks.h"

void check_libraries(struct doctor_report *report, const struct program *program)
{
	/* The libraries of another machine's program need not be on this one. */
	bool should_be_here = report->host == host_here() &&
			      (program->file->format == BINARY_MACHO) == (report->host->system == SYSTEM_MACOS);
	if (program->missing.count) {
		finding_advise(
			report_add(report, should_be_here ? SEVERITY_PROBLEM : SEVERITY_NOTE, "cannot find %s",
				   short_list(report, &program->missing)),
			"the program does not start without its libraries, and those that are missing were not "
			"examined",
			REPORT_TEXT(report, "install them, or name their folder in %s, which sudo removes",
				    program->file->format == BINARY_MACHO ? "DYLD_LIBRARY_PATH" : "LD_LIBRARY_PATH"));
	}
	VEC_FOR (fault, &program->broken) {
		finding_advise(report_add(report, program->pid ? SEVERITY_WARNING : SEVERITY_PROBLEM, "%s", *fault),
			       "the code of a library that cannot be read has no names and no unwind data",
			       program->pid
				       ? "run dowse with sudo, or restart the process if the library has been replaced"
				       : "build or install the library again");
	}
	if (!program->missing.count && !program->broken.count)
		report_add(report, SEVERITY_OK, "%zu found and examined", program->libraries.count);
}
