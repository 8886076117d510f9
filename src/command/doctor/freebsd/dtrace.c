/* Whether DTrace can enable the probe that `dowse flame` samples with. */
#include "command/doctor/checks.h"
#include "sampler/system.h"
#include "system/process/utility.h"

void check_dtrace(struct doctor_report *report)
{
	AUTO_BUF struct buf output = { 0 };
	struct error *error = utility_run(
		UTILITY_WORDS(dtrace_program(), "-q", "-n", "profile-97 /0/ {} BEGIN { exit(0); }"), &output);
	if (!error) {
		report_add(report, SEVERITY_OK, "%s works, and `dowse flame` will use it", dtrace_program());
		return;
	}
	const char *fix = "run `kldload dtraceall` as root, outside any jail";
	if (error->code)
		fix = "install DTrace, or set DTRACE to its path";
	else if (geteuid() != 0)
		fix = "run dowse with sudo, or give `dowse flame` --root";
	report_add_error(report, SEVERITY_PROBLEM, error, "`dowse flame` samples with dtrace", fix);
}
