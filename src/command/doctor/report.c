#include "command/doctor/report.h"

#include <string.h>

void doctor_report_deinit(struct doctor_report *report)
{
	arena_deinit(&report->arena);
}

void report_begin(struct doctor_report *report, const char *subject)
{
	ARENA_PUSH(&report->arena, &report->sections, { .subject = subject });
}

struct section *report_section(const struct doctor_report *report)
{
	return VEC_LAST(&report->sections);
}

struct finding *report_add(struct doctor_report *report, enum severity severity, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *seen = xvasprintf(format, arguments);
	va_end(arguments);
	struct section *section = report_section(report);
	return ARENA_PUSH(&report->arena, &section->findings,
			  { report->check, severity, arena_strdup(&report->arena, seen) });
}

struct finding *report_add_error(struct doctor_report *report, enum severity severity, struct error *error,
				 const char *why, const char *fix)
{
	size_t length = strcspn(error->message, "\n");
	struct finding *finding = report_add(report, severity, "%.*s", (int)length, error->message);
	const char *hint = error->message + length;
	finding_advise(finding, why, *hint ? arena_strdup(&report->arena, hint + 1) : fix);
	error_free(error);
	return finding;
}

void finding_advise(struct finding *finding, const char *why, const char *fix)
{
	finding->why = why;
	finding->fix = fix;
}

size_t report_count(const struct doctor_report *report, enum severity severity)
{
	size_t count = 0;
	VEC_FOR (section, &report->sections) {
		VEC_FOR (finding, &section->findings)
			count += finding->severity == severity;
	}
	return count;
}

const char *severity_name(enum severity severity)
{
	static const char *const names[] = { "ok", "note", "warning", "problem" };
	return names[severity];
}
