/* Whether Yama lets dowse hold the programs that it starts, and attach to others. */
#include "command/doctor/linux/obstacles.h"

void check_ptrace(struct doctor_report *report)
{
	struct obstacle obstacle;
	if (obstacle_yama(true, &obstacle))
		report_obstacle(report, true, SEVERITY_PROBLEM, &obstacle);
	else
		report_obstacle(report, obstacle_yama(false, &obstacle), SEVERITY_NOTE, &obstacle);
}
