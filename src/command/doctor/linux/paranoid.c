/* What perf events an unprivileged process gets. */
#include "command/doctor/linux/obstacles.h"

void check_paranoid(struct doctor_report *report)
{
	struct obstacle obstacle;
	if (obstacle_paranoid(false, &obstacle))
		report_obstacle(report, true, SEVERITY_PROBLEM, &obstacle);
	else
		report_obstacle(report, obstacle_paranoid(true, &obstacle), SEVERITY_NOTE, &obstacle);
}
