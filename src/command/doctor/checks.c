#include "command/doctor/checks.h"

#include "base/text.h"

enum { LISTED_MAX = 5 };

const char *short_list(struct doctor_report *report, const struct string_list *items)
{
	AUTO_BUF struct buf list = { 0 };
	for (size_t i = 0; i < MIN(items->count, LISTED_MAX); i++)
		buf_printf(&list, "%s%s", i ? ", " : "", items->items[i]);
	if (items->count > LISTED_MAX)
		buf_printf(&list, " and %zu more", items->count - LISTED_MAX);
	return arena_strdup(&report->arena, buf_text(&list));
}

const char *faulty_libraries(struct doctor_report *report, const struct program *program, library_judge *judge)
{
	AUTO_VEC struct string_list faulty = { 0 };
	VEC_FOR (library, &program->libraries) {
		const char *fault = judge(&report->arena, *library);
		if (fault)
			VEC_PUSH(&faulty, REPORT_TEXT(report, "%s (%s)", (*library)->name, fault));
	}
	return faulty.count ? short_list(report, &faulty) : NULL;
}

const char *rebuild_advice(struct doctor_report *report)
{
	static const char *const triples[] = { [SYSTEM_LINUX] = "unknown-linux-gnu",
					       [SYSTEM_MACOS] = "apple-darwin",
					       [SYSTEM_FREEBSD] = "unknown-freebsd" };
	const struct host *host = report->host;
	return REPORT_TEXT(report, "rebuild it for %s: `cargo build --target %s-%s`, or %s", host->cpu,
			   text_equal(host->cpu, "arm64") ? "aarch64" : host->cpu, triples[host->system],
			   host->system == SYSTEM_MACOS ? REPORT_TEXT(report, "`cc -arch %s`", host->cpu)
							: "this machine's own cc, without -m32");
}
