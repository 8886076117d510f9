/* Whether a filter refuses the system calls that tracing is made of. */
#include "command/doctor/linux/obstacles.h"

void check_seccomp(struct doctor_report *report)
{
	struct obstacle obstacle;
	report_obstacle(report, obstacle_seccomp(CALL_BPF | CALL_PERF | CALL_PTRACE, &obstacle), SEVERITY_PROBLEM,
			&obstacle);
}
