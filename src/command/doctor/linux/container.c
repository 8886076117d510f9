/* The namespaces that dowse is in. A user namespace forbids tracing; a pid namespace only narrows the view. */
#include <sys/stat.h>

#include "command/doctor/linux/obstacles.h"

/* The kernel gives its first pid namespace a fixed inode number. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

static bool proc_is_ours(void)
{
	char self[16] = { 0 };
	return readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

void check_container(struct doctor_report *report)
{
	struct obstacle obstacle;
	struct stat pids;
	const char *kind = container_kind();
	if (obstacle_user_namespace(&obstacle)) {
		report_obstacle(report, true, SEVERITY_PROBLEM, &obstacle);
	} else if (!proc_is_ours()) {
		finding_advise(
			report_add(report, SEVERITY_PROBLEM, "/proc is missing, or belongs to another pid namespace"),
			"dowse reads a process's threads and mappings there, by its id",
			"run `mount -t proc proc /proc`, or give unshare `--mount-proc`");
	} else if (stat("/proc/self/ns/pid", &pids) == 0 && pids.st_ino != INITIAL_PID_NAMESPACE) {
		finding_advise(
			report_add(report, SEVERITY_NOTE, "this process is in a pid namespace%s%s", kind ? " of " : "",
				   kind ? kind : ""),
			"ids are those of this namespace, and -p cannot name a process outside it",
			"to trace the host's processes, run dowse there, or start the container with `--pid=host`");
	} else {
		report_add(report, SEVERITY_OK, "this process has the host's own pids and users");
	}
}
