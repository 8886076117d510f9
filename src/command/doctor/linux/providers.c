/*
 * Which providers work. For each, dowse runs itself on a script that enables a probe and exits, so the answer and its
 * words are the very ones that a user would get. The clauses do nothing, and only in the doctor's own process.
 */
#include "command/doctor/linux/obstacles.h"
#include "system/process/utility.h"

static const struct trial {
	const char *provider;
	const char *probes;
	enum severity severity; /* Of its failure. */
	const char *fix;	/* In place of the rest of the refusal, where that only explains. */
} trials[] = {
	{ "dtrace", "END", SEVERITY_PROBLEM },
	{ "profile", "profile-97", SEVERITY_PROBLEM },
	{ "syscall", "syscall::getppid:", SEVERITY_WARNING },
	{ "proc", "proc:::exec-success, proc:::exit", SEVERITY_WARNING },
	{ "sched", "sched:::off-cpu", SEVERITY_WARNING },
	{ "io", "io:::start", SEVERITY_WARNING },
	{ "tcp", "tcp:::state-change", SEVERITY_WARNING },
	{ "vminfo", "vminfo:::maj_fault", SEVERITY_WARNING },
	{ "sdt", "sdt:::sched_process_exec", SEVERITY_WARNING },
	{ "fbt", "fbt::bpf_fentry_test1:entry", SEVERITY_WARNING,
	  "apply the fix of kernel.fentry or of kernel.kprobes, above; until then, probe the kernel's tracepoints, "
	  "which `dowse -l -P sdt` lists" },
	{ "cpc", "cpc:::cpu_clock-user-1000000000", SEVERITY_WARNING },
	/* USDT probes are attached as this provider's are. The link exports main(), so stripping leaves its name. */
	{ "pid", "pid$target:a.out:main:entry", SEVERITY_WARNING },
};

/* A refusal quotes the script. Its cause comes after the line that underlines the quote, or else after the quote. */
static const char *cause_in(struct arena *arena, const char *refusal)
{
	static const char end_of_underline[] = "~\n", end_of_script[] = "}: ";
	const char *explanation = strstr(refusal, end_of_underline);
	if (explanation)
		return explanation + strlen(end_of_underline);
	const char *cause = strstr(refusal, end_of_script);
	if (cause)
		return arena_strndup(arena, cause + strlen(end_of_script),
				     strcspn(cause, "\n") - strlen(end_of_script));
	cause = strstr(refusal, ": ");
	return cause ? cause + strlen(": ") : refusal;
}

static void report_failure(struct doctor_report *report, const struct trial *trial, struct error *error)
{
	struct finding *finding =
		report_add_error(report, trial->severity, error_new("%s", cause_in(&report->arena, error->message)),
				 REPORT_TEXT(report, "scripts that use the %s provider cannot run", trial->provider),
				 "see the findings about the kernel, above");
	if (trial->fix)
		finding->fix = trial->fix;
	error_free(error);
}

void check_providers(struct doctor_report *report)
{
	if (is_tracing_refused()) {
		report_add(report, SEVERITY_NOTE, "providers cannot be tried until the problems above are fixed");
		return;
	}
	struct utility tools[ARRAY_LEN(trials)];
	const char *doctor = REPORT_TEXT(report, "%d", getpid());
	struct error *errors[ARRAY_LEN(trials)];
	for (size_t i = 0; i < ARRAY_LEN(trials); i++) {
		const char *script = REPORT_TEXT(report, "%s /pid == $target/ {} BEGIN { exit(0); }", trials[i].probes);
		errors[i] = utility_start(UTILITY_WORDS("/proc/self/exe", "-q", "-p", doctor, "-n", script), &tools[i]);
	}
	for (size_t i = 0; i < ARRAY_LEN(trials); i++) {
		AUTO_BUF struct buf output = { 0 };
		struct error *error = errors[i] ? errors[i] : utility_finish(&tools[i], &output);
		report->check = REPORT_TEXT(report, "provider.%s", trials[i].provider);
		if (error)
			report_failure(report, &trials[i], error);
		else
			report_add(report, SEVERITY_OK, "works");
	}
}
