/* Whether this process may load BPF programs. */
#include "command/doctor/linux/obstacles.h"

void check_capabilities(struct doctor_report *report)
{
	struct obstacle obstacle;
	report_obstacle(report, obstacle_capabilities(&obstacle), SEVERITY_PROBLEM, &obstacle);
}
