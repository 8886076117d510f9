/* Whether the kernel keeps its memory from root. */
#include "command/doctor/linux/obstacles.h"

void check_lockdown(struct doctor_report *report)
{
	struct obstacle obstacle;
	report_obstacle(report, obstacle_lockdown(&obstacle), SEVERITY_PROBLEM, &obstacle);
}
