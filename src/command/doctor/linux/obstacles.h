/* For the checks whose findings are the obstacles that dowse's own refusals speak of. */
#pragma once

#include "command/doctor/checks.h"
#include "system/kernel/privilege.h"

/* `severity` holds if the obstacle is there. Otherwise all is well. */
static inline void report_obstacle(struct doctor_report *report, bool is_there, enum severity severity,
				   const struct obstacle *obstacle)
{
	struct finding *finding = report_add(report, is_there ? severity : SEVERITY_OK, "%s", obstacle->seen);
	finding_advise(finding, obstacle->why, obstacle->fix);
}

/* Whether trials of BPF would fail for a reason that has been reported already. */
static inline bool is_tracing_refused(void)
{
	struct error *error = privilege_check_tracing();
	bool is_refused = error || seccomp_refused_calls(CALL_PERF);
	error_free(error);
	return is_refused;
}
