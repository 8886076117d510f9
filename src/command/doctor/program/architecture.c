/* Whether the host runs the program's own instructions, as 64-bit code. */
#include "base/text.h"
#include "command/doctor/checks.h"

static bool is_qemu_user(const char *name)
{
	static const char *const cpus[] = { "aarch64", "arm",	"i386", "loongarch", "mips",
					    "ppc",     "riscv", "s390", "x86_64" };
	static const char prefix[] = "qemu-";
	for (size_t i = 0; text_starts_with(name, prefix) && i < ARRAY_LEN(cpus); i++) {
		if (text_starts_with(name + strlen(prefix), cpus[i]))
			return true;
	}
	return false;
}

static void report_hidden(struct doctor_report *report, const struct binary *file)
{
	if (report->host->system == SYSTEM_MACOS) {
		report_add(report, SEVERITY_NOTE, "%s cannot be read, so it is taken as universal", file->path);
		return;
	}
	finding_advise(
		report_add(report, SEVERITY_PROBLEM, "%s may be run, but not read", file->path),
		"names and unwind data come from the file, and the kernel lets no ordinary user trace such a program",
		"run dowse with sudo, or make the file readable");
}

static void report_foreign(struct doctor_report *report, const struct binary *file, const char *cpus)
{
	const struct host *host = report->host;
	const char *why;
	if (host_has_rosetta(host) && binary_has_cpu(file, "x86_64"))
		why = "it runs under Rosetta, and DTrace cannot instrument a translated process";
	else if (host->system == SYSTEM_MACOS)
		why = "this Mac cannot run it";
	else if (file->is_32_bit && binary_has_cpu(file, text_equal(host->cpu, "arm64") ? "arm" : "i386"))
		why = "dowse unwinds and probes 64-bit code only, so it would get no user stacks and no pid or USDT "
		      "probes";
	else
		why = "it runs only through an emulator such as qemu-user, and a tracer then sees the emulator's "
		      "functions, not the program's";
	finding_advise(report_add(report, SEVERITY_PROBLEM, "%s is %sfor %s, and the host is %s", file->name,
				  file->is_32_bit ? "32-bit code " : "", cpus, host->cpu),
		       why, rebuild_advice(report));
}

void check_architecture(struct doctor_report *report, const struct program *program)
{
	const struct binary *file = program->file;
	const struct host *host = report->host;
	const char *cpus = binary_cpu_list(&report->arena, file);
	bool is_macho = file->format == BINARY_MACHO;
	if (file->format == BINARY_HIDDEN) {
		report_hidden(report, file);
	} else if (is_macho != (host->system == SYSTEM_MACOS)) {
		finding_advise(report_add(report, SEVERITY_PROBLEM, "%s is %s file for %s", file->name,
					  is_macho ? "a Mach-O" : "an ELF", cpus),
			       REPORT_TEXT(report, "%s cannot run it", host->name),
			       is_macho ? "to judge it for an ARM Mac, add `--host macos-arm64`"
					: rebuild_advice(report));
	} else if (program->pid && is_qemu_user(file->name)) {
		finding_advise(report_add(report, SEVERITY_PROBLEM, "pid %d runs through qemu-user (%s)", program->pid,
					  file->path),
			       "a tracer sees the emulator's functions, not the program's", rebuild_advice(report));
	} else if (!binary_has_cpu(file, host->cpu)) {
		report_foreign(report, file, cpus);
	} else if (program->is_translated) {
		finding_advise(
			report_add(report, SEVERITY_PROBLEM, "%s has arm64 code, but runs as x86_64", file->name),
			"DTrace cannot instrument a process that Rosetta translates",
			"start it with `arch -arm64`; `dowse doctor --chain`, run from where it was, says why it was "
			"not");
	} else {
		report_add(report, SEVERITY_OK, "%s is %sfor %s, and runs natively on %s", file->name,
			   file->cpus.count > 1 ? "universal, " : "", cpus, host->name);
	}
}
