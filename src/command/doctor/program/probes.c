/* The USDT probes that the program and its libraries offer. */
#include <inttypes.h>

#include "base/text.h"
#include "command/doctor/checks.h"

static bool report_probes(struct doctor_report *report, const struct binary *file)
{
	if (file->providers.count)
		report_add(report, SEVERITY_OK, "%s has %" PRIu64 " USDT probe%s, of %s", file->name, file->probe_count,
			   plural(file->probe_count), short_list(report, &file->providers));
	return file->providers.count > 0;
}

void check_probes(struct doctor_report *report, const struct program *program)
{
	bool has_probes = report_probes(report, program->file);
	VEC_FOR (library, &program->libraries)
		has_probes |= report_probes(report, *library);
	if (!has_probes)
		report_add(report, SEVERITY_OK, "no USDT probes; the pid provider needs none");
}
