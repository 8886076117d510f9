/* A program that gains privileges when it starts shakes off an unprivileged tracer, or loses those privileges. */
#include <sys/stat.h>

#include "command/doctor/checks.h"

void check_setuid(struct doctor_report *report, const struct program *program)
{
	const struct binary *file = program->file;
	if (!(file->mode & (S_ISUID | S_ISGID)))
		return;
	const char *kind =
		file->mode & S_ISUID ? REPORT_TEXT(report, "setuid to user %u", (unsigned)file->owner) : "setgid";
	finding_advise(
		report_add(report, geteuid() == 0 ? SEVERITY_WARNING : SEVERITY_PROBLEM, "%s is %s", file->name, kind),
		"when an ordinary user traces it, the kernel either withholds its privileges or ends the sampling",
		"run dowse with sudo, or trace a copy that lacks the bit");
}
