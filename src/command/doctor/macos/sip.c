/* Whether System Integrity Protection restricts DTrace. */
#include "base/text.h"
#include "command/doctor/checks.h"
#include "system/process/utility.h"

void check_sip(struct doctor_report *report)
{
	AUTO_BUF struct buf output = { 0 };
	struct error *error = utility_run(UTILITY_WORDS("csrutil", "status"), &output);
	const char *status = buf_text(&output);
	if (error) {
		report_add_error(report, SEVERITY_NOTE, error, "so it is not known whether DTrace is restricted",
				 "run `csrutil status`");
	} else if (strstr(status, "status: disabled") || strstr(status, "DTrace Restrictions: disabled")) {
		report_add(report, SEVERITY_OK, "System Integrity Protection does not restrict DTrace");
	} else {
		finding_advise(
			report_add(report, SEVERITY_WARNING, "System Integrity Protection restricts DTrace"),
			"even root cannot trace Apple's programs, hardened ones or the kernel; programs that you "
			"built can be sampled",
			"if you need more, run `csrutil enable --without dtrace` in Recovery");
	}
}
