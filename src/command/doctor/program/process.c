/* What only a running process shows. */
#include "command/doctor/checks.h"

void check_process(struct doctor_report *report, const struct program *program)
{
	if (program->tracer) {
		finding_advise(report_add(report, SEVERITY_WARNING, "pid %d is being traced by pid %d", program->pid,
					  program->tracer),
			       "a process can have only one ptracer, so the ptrace sampler cannot attach; BPF and perf "
			       "events can",
			       "detach the debugger, or use another sampler");
	}
	if (program->makes_code) {
		finding_advise(
			report_add(report, SEVERITY_NOTE, "pid %d runs code that no file holds, as a JIT does",
				   program->pid),
			"such code is unwound by frame pointer, and named only if the runtime writes /tmp/perf-PID.map",
			"start node with `--perf-basic-prof`, or java with `-XX:+PreserveFramePointer` and then run "
			"`jcmd PID Compiler.perfmap`");
	}
}
