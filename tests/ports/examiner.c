/* examiner HOST: runs the doctor's checks of another system's machine, which ask that system's utilities. */
#include <stdio.h>

#include "command/doctor/doctor.h"

int main(int argc, char **argv)
{
	AUTO(doctor_report_deinit) struct doctor_report report = { 0 };
	AUTO_BUF struct buf json = { 0 };
	error_free(host_by_name(argc == 2 ? argv[1] : "", &report.host));
	if (!report.host)
		return 2;
	doctor_examine_machine(&report);
	report_write_json(&report, &json);
	fputs(json.data, stdout);
	return report_count(&report, SEVERITY_PROBLEM) > 0;
}
