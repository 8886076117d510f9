/*
 * Launch chains: which architecture each program runs as, when each starts the next.
 *
 * On an ARM Mac that depends on who came before. A thin binary runs as its only architecture. A universal one runs as
 * `arch` forces it to; else as x86_64 if the x86 preference is set; else as arm64. A process that runs as x86_64 sets
 * the preference for all its descendants. An arm64-only one in between does not clear it, but `arch -arm64` does.
 * So the program to blame can be far from the one that fails. On other hosts each program stands alone.
 */
#include "base/text.h"
#include "command/doctor/checks.h"
#include "command/doctor/doctor.h"
#include "command/doctor/running.h"

enum { NOBODY = -1, ANCESTORS_MAX = 256 };

static const char x86[] = "x86_64", arm[] = "arm64";

struct step {
	struct link link;
	const struct binary *file; /* NULL for an ancestor whose file is not ours to see. */
	const char *observed;	   /* What an ancestor is seen to run as. */
	int cause;		   /* For one that runs translated: the step that made it so. */
};

struct chain {
	struct doctor_report *report;
	VEC(struct step) steps;
};

/* An ARM Mac's own programs are universal, and some may be run but not read. */
static bool has_cpu(const struct step *step, const char *cpu)
{
	return !step->file || step->file->format == BINARY_HIDDEN || binary_has_cpu(step->file, cpu);
}

static bool is_universal(const struct step *step)
{
	return has_cpu(step, x86) && has_cpu(step, arm);
}

static bool runs_as(const struct step *step, const char *cpu)
{
	return step->link.runs_as && text_equal(step->link.runs_as, cpu);
}

static bool is_tracer(const struct step *step)
{
	static const char *const tracers[] = { "dtrace", "dtruss", "xctrace", "bpftrace", "perf" };
	for (size_t i = 0; i < ARRAY_LEN(tracers); i++) {
		if (text_equal(step->link.name, tracers[i]))
			return true;
	}
	return false;
}

static const char *describe_build(struct doctor_report *report, const struct binary *file)
{
	if (!file || file->format == BINARY_HIDDEN)
		return report->host->system == SYSTEM_MACOS ? "cannot be read, so taken as universal"
							    : "cannot be read";
	if (binary_has_cpu(file, x86) && binary_has_cpu(file, arm))
		return "universal";
	return REPORT_TEXT(report, "%s only", binary_cpu_list(&report->arena, file));
}

static struct step *add_step(struct chain *chain, const char *name, const struct binary *file)
{
	struct link link = { .name = name, .built_for = describe_build(chain->report, file) };
	return ARENA_PUSH(&chain->report->arena, &chain->steps, { link, file, .cause = NOBODY });
}

static void blame(struct chain *chain, struct step *culprit, const char *seen, const char *why, const char *fix)
{
	culprit->link.is_to_blame = true;
	finding_advise(report_add(chain->report, SEVERITY_PROBLEM, "%s", seen), why, fix);
}

static bool can_start(struct chain *chain, struct step *step)
{
	struct doctor_report *report = chain->report;
	const struct host *host = report->host;
	const char *name = step->link.name, *forced = step->link.forced;
	bool is_mac = host->system == SYSTEM_MACOS;
	if (step->file && step->file->format == (is_mac ? BINARY_ELF : BINARY_MACHO)) {
		blame(chain, step, REPORT_TEXT(report, "%s is %s file", name, is_mac ? "an ELF" : "a Mach-O"),
		      REPORT_TEXT(report, "%s cannot run it", host->name),
		      is_mac ? "name the Mac's own copy of it"
			     : "to judge it for an ARM Mac, add `--host macos-arm64`");
	} else if (forced && (!has_cpu(step, forced) || (!host_has_rosetta(host) && !text_equal(forced, host->cpu)))) {
		blame(chain, step,
		      REPORT_TEXT(report, "`arch -%s %s` fails: %s is %s", forced, name, name, step->link.built_for),
		      REPORT_TEXT(report, "%s has no %s code of it to run, and says \"Bad CPU type in executable\"",
				  host->name, forced),
		      REPORT_TEXT(report, "leave out `arch -%s`, or rebuild %s for %s", forced, name, forced));
	} else if (is_mac && !has_cpu(step, host->cpu) && !has_cpu(step, x86)) {
		blame(chain, step, REPORT_TEXT(report, "%s is %s", name, step->link.built_for),
		      REPORT_TEXT(report, "%s cannot run it", host->name), rebuild_advice(report));
	}
	return !step->link.is_to_blame;
}

/* `preferrer` is the step that has set the x86 preference, or NOBODY. */
static void start_on_arm_mac(struct chain *chain, int index, int *preferrer)
{
	struct step *step = &chain->steps.items[index];
	struct link *link = &step->link;
	const char *usual = is_universal(step) ? (*preferrer == NOBODY ? arm : x86) : has_cpu(step, arm) ? arm : x86;
	if (step->observed && !text_equal(step->observed, usual))
		link->forced = step->observed;
	link->runs_as = link->forced ? link->forced : usual;

	if (runs_as(step, x86)) {
		bool inherits = is_universal(step) && !link->forced;
		step->cause = inherits ? *preferrer : index;
		if (inherits)
			link->remark = REPORT_TEXT(chain->report, "inherits the x86 preference of %s",
						   chain->steps.items[*preferrer].link.name);
		else if (step != VEC_LAST(&chain->steps))
			link->remark = "sets the x86 preference";
		*preferrer = *preferrer == NOBODY ? index : *preferrer;
	} else if (*preferrer != NOBODY) {
		link->remark = link->forced ? "clears the x86 preference" : "keeps the x86 preference";
		*preferrer = link->forced ? NOBODY : *preferrer;
	}
}

static void blame_for_translation(struct chain *chain, const struct step *victim)
{
	struct doctor_report *report = chain->report;
	struct step *culprit = &chain->steps.items[victim->cause];
	const char *name = victim->link.name, *other = culprit->link.name;
	bool is_target = victim == VEC_LAST(&chain->steps) && !is_tracer(victim);
	const char *why = is_target
				  ? "DTrace cannot instrument a process that Rosetta translates"
				  : "a tracer that Rosetta translates cannot trace an arm64 program: dtrace fails with "
				    "`syntax error near \"uthread_t\"`";
	if (is_universal(culprit)) {
		blame(chain, culprit,
		      REPORT_TEXT(report, "%s runs as x86_64, because %s is started with `arch -x86_64`", name, other),
		      why,
		      REPORT_TEXT(report,
				  "start %s without `arch -x86_64` or \"Open using Rosetta\", or run `arch -arm64 %s`",
				  other, name));
	} else if (culprit == victim) {
		blame(chain, culprit,
		      REPORT_TEXT(report, "%s runs as x86_64, because it is built for nothing else", name), why,
		      rebuild_advice(report));
	} else {
		bool is_rust = text_equal(other, "cargo") || text_equal(other, "rustup");
		blame(chain, culprit, REPORT_TEXT(report, "%s runs as x86_64, because %s is x86_64 only", name, other),
		      why,
		      REPORT_TEXT(report, "reinstall %s for arm64%s, or run `arch -arm64 %s`", other,
				  is_rust ? " (install rustup again from an arm64 shell, with the host "
					    "aarch64-apple-darwin)"
					  : "",
				  name));
	}
}

/*
 * Translation harms a tracer and the target. If no program is known as a tracer, any that has inherited a preference
 * that is never cleared may be one.
 */
static void judge_on_arm_mac(struct chain *chain, int preferrer)
{
	const struct step *target = VEC_LAST(&chain->steps), *tracer = NULL, *heir = NULL;
	VEC_FOR (step, &chain->steps) {
		if (is_tracer(step) && !(tracer && runs_as(tracer, x86)))
			tracer = step;
		if (step->cause == preferrer && preferrer != NOBODY && step != &chain->steps.items[preferrer])
			heir = step;
	}
	tracer = tracer ? tracer : heir;
	bool is_tracer_harmed = tracer && runs_as(tracer, x86);
	if (is_tracer_harmed)
		blame_for_translation(chain, tracer);
	if (runs_as(target, x86) && !(is_tracer_harmed && target->cause == tracer->cause))
		blame_for_translation(chain, target);
	if (report_section(chain->report)->findings.count || preferrer == NOBODY)
		return;
	const char *name = chain->steps.items[preferrer].link.name;
	finding_advise(
		report_add(chain->report, SEVERITY_WARNING, "%s runs as x86_64, and has set the x86 preference", name),
		"any universal program further down, such as sudo or dtrace, will run as x86_64",
		REPORT_TEXT(chain->report, "use an arm64 %s, or start such programs with `arch -arm64`", name));
}

static void start_alone(struct chain *chain, struct step *step)
{
	struct doctor_report *report = chain->report;
	if (!step->file || step->file->format == BINARY_HIDDEN) {
		step->link.runs_as = report->host->system == SYSTEM_MACOS ? report->host->cpu : NULL;
		return;
	}
	bool is_native = has_cpu(step, report->host->cpu);
	step->link.runs_as = is_native ? report->host->cpu : step->file->cpus.items[0];
	if (is_native)
		return;
	step->link.remark = step->file->is_32_bit ? "32-bit" : "only under an emulator";
	if (step == VEC_LAST(&chain->steps) || is_tracer(step))
		blame(chain, step, REPORT_TEXT(report, "%s runs as %s", step->link.name, step->link.runs_as),
		      REPORT_TEXT(report, "a tracer and its target must both be %s programs", report->host->cpu),
		      rebuild_advice(report));
}

static void follow(struct chain *chain)
{
	struct doctor_report *report = chain->report;
	if (chain->steps.count == 0)
		return;
	report->check = "chain";
	int preferrer = NOBODY;
	bool is_broken = false;
	VEC_FOR (step, &chain->steps) {
		if (is_broken || !can_start(chain, step)) {
			step->link.remark = is_broken ? "is never reached" : "cannot start";
			is_broken = true;
		} else if (host_has_rosetta(report->host)) {
			start_on_arm_mac(chain, step - chain->steps.items, &preferrer);
		} else {
			start_alone(chain, step);
		}
	}
	if (!is_broken && host_has_rosetta(report->host))
		judge_on_arm_mac(chain, preferrer);

	struct section *section = report_section(report);
	if (section->findings.count == 0)
		report_add(report, SEVERITY_OK, "nothing in this chain keeps %s from being traced",
			   VEC_LAST(&chain->steps)->link.name);
	VEC_FOR (step, &chain->steps)
		ARENA_PUSH(&report->arena, &section->chain, step->link);
}

/* Takes "arch -x86_64" off the start of a word, which leaves it empty or with a program's name. */
static struct error *take_forcing(const char **word, const char **forced)
{
	static const char command[] = "arch -";
	const char *flag = strstr(*word, command);
	if (!flag || (flag != *word && flag[-1] != '/'))
		return NULL;
	flag += strlen(command);
	size_t length = strcspn(flag, " ");
	*forced = text_starts_with(flag, x86) ? x86 : text_starts_with(flag, arm) ? arm : NULL;
	*word = flag + length + strspn(flag + length, " ");
	return *forced ? NULL : error_usage("`arch` takes -x86_64 or -arm64, not -%.*s", (int)length, flag);
}

struct error *doctor_examine_chain(struct doctor_report *report, const struct string_list *words)
{
	report_begin(report, REPORT_TEXT(report, "launch chain on %s", report->host->name));
	struct chain chain = { report };
	const char *forced = NULL;
	VEC_FOR (item, words) {
		const char *word = *item;
		TRY(take_forcing(&word, &forced));
		if (forced && report->host->system != SYSTEM_MACOS)
			return error_usage("`arch -%s` means something only on a Mac: add `--host macos-arm64`",
					   forced);
		if (forced && !*word)
			continue;
		struct program program = { 0 };
		struct error *error = program_open(&report->arena, report->host, word, false, &program);
		if (error) {
			report_unreadable(report, error);
			return NULL;
		}
		struct link *link = &add_step(&chain, path_basename(word), program.file)->link;
		link->forced = TAKE(forced);
		if (program.scripts.count)
			link->built_for = REPORT_TEXT(report, "script of %s: %s", program.file->name, link->built_for);
	}
	if (forced)
		return error_usage("`arch -%s` needs a program after it", forced);
	follow(&chain);
	return NULL;
}

void doctor_examine_ancestors(struct doctor_report *report)
{
	report_begin(report, "the ancestors of this process");
	AUTO_VEC VEC(struct running) ancestors = { 0 };
	for (pid_t pid = getpid(); pid > 0 && ancestors.count < ANCESTORS_MAX;) {
		struct running running;
		struct error *error = running_describe(&report->arena, pid, &running);
		if (error && ancestors.count == 0) {
			report_unreadable(report, error_hint(error, "mount /proc, or name the programs"));
			return;
		}
		pid = error ? 0 : VEC_PUSH(&ancestors, running)->parent;
		error_free(error);
	}

	struct chain chain = { report };
	for (size_t i = ancestors.count; i-- > 0;) {
		const struct running *running = &ancestors.items[i];
		struct binary_request request = { report->host, running->path, running->route, .root = -1 };
		struct binary *file = NULL;
		struct error *error = running->path ? binary_read(&report->arena, &request, &file) : NULL;
		add_step(&chain, running->name, error ? NULL : file)->observed = running->is_translated ? x86 : arm;
		error_free(error);
	}
	follow(&chain);
}
