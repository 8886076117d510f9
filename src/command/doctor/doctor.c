#include "command/doctor/doctor.h"

#include <sys/utsname.h>

#include "command/doctor/checks.h"
#include "command/doctor/libraries.h"
#include "command/doctor/running.h"

/* Causes come before what follows from them. */
static const struct {
	enum system system;
	const char *name;
	machine_check *run;
} machine_checks[] = {
#ifdef __linux__
	{ SYSTEM_LINUX, "capabilities", check_capabilities },
	{ SYSTEM_LINUX, "container", check_container },
	{ SYSTEM_LINUX, "seccomp", check_seccomp },
	{ SYSTEM_LINUX, "lockdown", check_lockdown },
	{ SYSTEM_LINUX, "perf_event_paranoid", check_paranoid },
	{ SYSTEM_LINUX, "ptrace", check_ptrace },
	{ SYSTEM_LINUX, "btf", check_btf },
	{ SYSTEM_LINUX, "kernel", check_features },
	{ SYSTEM_LINUX, "provider", check_providers },
	{ SYSTEM_LINUX, "sampler", check_linux_samplers },
#endif
	{ SYSTEM_MACOS, "rosetta", check_rosetta },
	{ SYSTEM_MACOS, "xcode", check_xcode },
	{ SYSTEM_MACOS, "sip", check_sip },
	{ SYSTEM_FREEBSD, "dtrace", check_dtrace },
};

static const struct {
	const char *name;
	program_check *run;
	bool needs_measures;
} program_checks[] = {
	{ "architecture", check_architecture },
	{ "libraries", check_libraries, true },
	{ "unwind-data", check_unwind_data, true },
	{ "frame-pointers", check_frame_pointers, true },
	{ "symbols", check_symbols, true },
	{ "debug-info", check_debug_info, true },
	{ "probes", check_probes, true },
	{ "setuid", check_setuid },
	{ "process", check_process },
};

void doctor_examine_machine(struct doctor_report *report)
{
	struct utsname system = { 0 };
	uname(&system);
	report_begin(report, REPORT_TEXT(report, "this machine (%s %s, %s)", system.sysname, system.release,
					 report->host->cpu));
	for (size_t i = 0; i < ARRAY_LEN(machine_checks); i++) {
		report->check = machine_checks[i].name;
		if (machine_checks[i].system == report->host->system)
			machine_checks[i].run(report);
	}
}

void report_unreadable(struct doctor_report *report, struct error *error)
{
	report->check = "file";
	report_add_error(report, SEVERITY_PROBLEM, error, "nothing can be run, traced or judged from it",
			 "build, install or copy it again");
}

static void run_program_checks(struct doctor_report *report, const struct program *program)
{
	struct section *section = report_section(report);
	if (program->file->is_measured) {
		ARENA_PUSH(&report->arena, &section->files, program->file);
		VEC_FOR (library, &program->libraries)
			ARENA_PUSH(&report->arena, &section->files, *library);
	}
	report->check = "script";
	VEC_FOR (script, &program->scripts) {
		report_add(report, SEVERITY_NOTE, "%s is a script, so what is traced is its interpreter, %s", *script,
			   script == VEC_LAST(&program->scripts) ? program->file->path : script[1]);
	}
	for (size_t i = 0; i < ARRAY_LEN(program_checks); i++) {
		report->check = program_checks[i].name;
		if (program->file->is_measured || !program_checks[i].needs_measures)
			program_checks[i].run(report, program);
	}
}

void doctor_examine_program(struct doctor_report *report, const char *name)
{
	report_begin(report, name);
	struct program program = { 0 };
	struct error *error = program_open(&report->arena, report->host, name, true, &program);
	if (error) {
		report_unreadable(report, error);
		return;
	}
	if (program.file->is_measured)
		program_find_libraries(&report->arena, report->host, &program);
	run_program_checks(report, &program);
}

static struct error *examine_running(struct doctor_report *report, struct program *program)
{
	struct running running;
	TRY(error_hint(running_describe(&report->arena, program->pid, &running),
		       "check the id; in a container, a process has another id than it has outside"));
	if (!running.path) {
		return error_hint(
			error_new("cannot see which program pid %d (%s) runs", program->pid, running.name), "%s",
			geteuid() ? "if it is another user's, run dowse with sudo"
				  : "name a live process that is no kernel thread, and give dowse CAP_SYS_PTRACE");
	}
	AUTO_CLOSE int root = running_open_root(program->pid);
	struct binary_request request = { report->host, running.path,	 running.route,
					  root,		.measure = true, .is_program = true };
	struct binary *file;
	TRY(binary_read(&report->arena, &request, &file));
	program->file = file;
	program->is_translated = running.is_translated;
	running_complete(&report->arena, report->host, root, program);
	run_program_checks(report, program);
	return NULL;
}

void doctor_examine_process(struct doctor_report *report, pid_t pid)
{
	report_begin(report, REPORT_TEXT(report, "pid %d", pid));
	struct program program = { .pid = pid };
	struct error *error = examine_running(report, &program);
	if (error)
		report_unreadable(report, error);
}
