/* Which sampler `dowse flame` will use, by asking them as it does. */
#include "command/doctor/linux/obstacles.h"
#include "sampler/sampler.h"

void check_linux_samplers(struct doctor_report *report)
{
	static const struct {
		const struct sampler *sampler;
		const char *loss; /* What is lost without it. */
	} rows[] = {
		{ &sampler_bpf, "only this sampler has --off-cpu, --wall and --probe, and it costs the least" },
		{ &sampler_perf, "without it or BPF, a program is stopped for each sample" },
		{ &sampler_ptrace, "it is the last resort, where BPF and perf events are refused" },
	};
	const struct sampler_options options = { .frequency = DEFAULT_FREQUENCY, .max_depth = DEFAULT_MAX_DEPTH };
	const struct sampler *best = NULL;
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		report->check = REPORT_TEXT(report, "sampler.%s", rows[i].sampler->name);
		struct error *error = rows[i].sampler->check(&options);
		if (error) {
			report_add_error(report, SEVERITY_NOTE, error, rows[i].loss, "see the findings above");
			continue;
		}
		report_add(report, SEVERITY_OK, best ? "works" : "works, and `dowse flame` will use it");
		best = best ? best : rows[i].sampler;
	}
	if (best)
		return;
	report->check = "sampler";
	finding_advise(report_add(report, SEVERITY_PROBLEM, "no sampler works"), "`dowse flame` cannot record anything",
		       "fix what stops any one of them");
}
