/* Whether dowse itself is translated, and so passes the x86 preference on to all that it starts. */
#include "command/doctor/checks.h"
#include "system/process/apple.h"

void check_rosetta(struct doctor_report *report)
{
	if (!apple_is_translating_us()) {
		report_add(report, SEVERITY_OK, "programs started from here run natively, as %s", report->host->cpu);
		return;
	}
	finding_advise(
		report_add(report, SEVERITY_PROBLEM, "programs started from here run as x86_64, under Rosetta"),
		"universal programs such as sudo and dtrace then cannot trace an arm64 program, nor be traced",
		"`dowse doctor --chain` names the program to blame; until it is replaced, work in `arch -arm64 zsh`");
}
