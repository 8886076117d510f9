/* Whether the kernel describes its own types. */
#include "command/doctor/linux/obstacles.h"

void check_btf(struct doctor_report *report)
{
	struct obstacle obstacle;
	report_obstacle(report, obstacle_no_btf(&obstacle), SEVERITY_PROBLEM, &obstacle);
}
