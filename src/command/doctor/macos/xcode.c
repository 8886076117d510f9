/* Whether xctrace is installed, and runs: it does not until Xcode's licence has been accepted. */
#include "command/doctor/checks.h"
#include "system/process/apple.h"
#include "system/process/utility.h"

void check_xcode(struct doctor_report *report)
{
	AUTO_BUF struct buf path = { 0 };
	AUTO_BUF struct buf version = { 0 };
	struct error *error = apple_find_xctrace(&path);
	if (!error)
		error = error_wrap(utility_run(UTILITY_WORDS(buf_text(&path), "version"), &version),
				   "xctrace does not run");
	if (error)
		report_add_error(report, SEVERITY_PROBLEM, error,
				 "without xctrace, `dowse flame` has only dtrace, which needs root",
				 "run `sudo xcodebuild -license accept` and `xcodebuild -runFirstLaunch`");
	else
		report_add(report, SEVERITY_OK, "%s works, and `dowse flame` will use it", buf_text(&version));
}
