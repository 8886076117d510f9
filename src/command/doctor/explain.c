/* Known causes of other tools' error messages. A new one is a row of the table. */
#include <ctype.h>

#include "base/text.h"
#include "command/doctor/doctor.h"

struct cause {
	const char *name;
	/* In lower case. One of them must be in the message; a `*` stands for a short run of other text. */
	const char *signs[8];
	const char *seen, *why, *fix;
};

static const struct cause causes[] = {
	{ "rosetta",
	  { "syntax error near*uthread_t", "darwin.d*syntax error" },
	  "dtrace runs as x86_64 on an ARM Mac",
	  "an x86-only program earlier in the launch chain, often cargo or the terminal, makes universal programs such "
	  "as "
	  "sudo and dtrace start under Rosetta, where dtrace cannot read the arm64 kernel's types",
	  "`dowse doctor --chain` names the program to blame: reinstall it for arm64, or run `sudo arch -arm64 "
	  "dtrace`" },
	{ "translated-target",
	  { "cannot instrument translated processes" },
	  "the program runs as x86_64 under Rosetta",
	  "DTrace cannot instrument a process that Rosetta translates",
	  "if it is x86-only, rebuild it for arm64; if it is universal, start it with `arch -arm64`" },
	{ "privileges",
	  { "requires additional privileges" },
	  "the tracer lacks privileges",
	  "dtrace needs root; on a Mac, System Integrity Protection (SIP) refuses even root the kernel's probes and "
	  "Apple's own programs",
	  "run it with sudo; if a Mac still refuses, trace a program that you built, or run `csrutil enable --without "
	  "dtrace` in Recovery. `dowse flame` needs no root on Linux or with Xcode" },
	{ "sip",
	  { "system integrity protection", "cannot control executables signed with restricted entitlements" },
	  "System Integrity Protection (SIP) restricts DTrace",
	  "it hides the syscall and fbt providers, and shields Apple's programs and hardened ones; for a program that "
	  "you built, the notice alone does no harm",
	  "run `csrutil enable --without dtrace` in Recovery, or use `dowse flame`, which samples with xctrace" },
	{ "null-frame",
	  { "invalid address (0x0)" },
	  "an action read address 0, as ustack() does on FreeBSD arm64",
	  "ustack() follows frame pointers, and the sample is dropped when it reads through a null one; in an action "
	  "without ustack(), the script has used a null pointer",
	  "rebuild with `-fno-omit-frame-pointer` or `RUSTFLAGS=-Cforce-frame-pointers=yes`, which `cargo dowse` does "
	  "on "
	  "FreeBSD. If the system's own programs fail too, the kernel's walk is at fault: sample with pmcstat(8)" },
	{ "garbage-frames",
	  { "cccccccccccccccc", "0xdeadbeef", "0x9090909090909090" },
	  "a stack ends in garbage",
	  "the tool follows frame pointers, and a function has used that register for something else, so data was "
	  "taken "
	  "for a return address (0xcc is the padding between x86 functions). A compiler upgrade can drop frame "
	  "pointers",
	  "`dowse doctor PROGRAM` shows which files lack them: rebuild those with `-fno-omit-frame-pointer` or "
	  "`RUSTFLAGS=-Cforce-frame-pointers=yes`. On Linux, dowse needs none" },
	{ "perf_event_paranoid",
	  { "perf_event_paranoid", "access to performance monitoring", "no permission to enable*event",
	    "may not have permission to collect" },
	  "kernel.perf_event_paranoid forbids this use of perf events",
	  "without CAP_PERFMON, 2 allows only user code of your own processes, 1 adds the kernel, 0 the whole system; "
	  "on Debian and Ubuntu, 3 and 4 allow nothing",
	  "run it with sudo, or `sudo sysctl kernel.perf_event_paranoid=1`. `dowse flame` works at any level" },
	{ "lockdown",
	  { "lockdown", "locked down" },
	  "the kernel is locked down",
	  "lockdown for confidentiality forbids kprobes and reading the kernel's memory, even to root. Secure Boot "
	  "often "
	  "turns lockdown on",
	  "see /sys/kernel/security/lockdown, and boot with `lockdown=integrity`, or turn Secure Boot's validation off "
	  "with `mokutil --disable-validation`" },
	{ "bpf-privileges",
	  { "only supports running as the root user", "please run bpftrace as the root user",
	    "map*operation not permitted", "rlimit_memlock*operation not permitted" },
	  "the kernel refuses BPF to this process",
	  "that takes root or CAP_BPF and CAP_PERFMON, outside any user namespace, and no seccomp filter in the way",
	  "run it with sudo; `dowse doctor` says which is missing here" },
	{ "kernel-symbols",
	  { "kptr_restrict", "kernel address maps*restricted" },
	  "the kernel hides its addresses",
	  "kernel frames then have no names; those of programs are not affected",
	  "run it with sudo, or `sudo sysctl kernel.kptr_restrict=0`" },
	{ "perf-missing",
	  { "could not spawn perf", "perf not found for kernel", "perf: command not found" },
	  "perf is not installed for this kernel",
	  "cargo flamegraph records with perf on Linux",
	  "install linux-perf (Debian) or linux-tools-$(uname -r) (Ubuntu), or use `cargo dowse`, which needs no "
	  "perf" },
	{ "xcode",
	  { "xctrace*requires xcode", "unable to find utility*xctrace" },
	  "xctrace is missing",
	  "it is part of Xcode, and not of the Command Line Tools",
	  "install Xcode, and run `sudo xcode-select --switch /Applications/Xcode.app`" },
	{ "dtrace-module",
	  { "dtrace device not available" },
	  "the kernel has not loaded DTrace",
	  "on FreeBSD it is a set of modules, which a jail cannot load",
	  "run `kldload dtraceall` as root, outside any jail" },
	{ "no-samples",
	  { "no stack counts found", "has no samples" },
	  "the profiler recorded no samples",
	  "the program ended too soon, spent its time waiting, or never started",
	  "give it more work; `dowse flame --off-cpu` shows where it waits" },
};

/* One line in lower case, whatever the wrapping. Leaving out NULs makes UTF-16 readable too. */
static void normalize(struct reader message, struct buf *out)
{
	for (uint8_t byte; read_u8(&message, &byte);) {
		if (!isspace(byte) && byte)
			buf_putc(out, tolower(byte));
		else if (byte && out->size && out->data[out->size - 1] != ' ')
			buf_putc(out, ' ');
	}
}

static bool has_sign(const struct buf *text, const char *sign)
{
	enum { GAP_MAX = 80 };
	size_t length = strcspn(sign, "*");
	const char *tail = sign + length + (sign[length] == '*'), *end = buf_text(text) + text->size;
	for (const char *at = buf_text(text); (at = memmem(at, end - at, sign, length));) {
		at += length;
		if (!*tail || memmem(at, MIN((size_t)(end - at), GAP_MAX + strlen(tail)), tail, strlen(tail)))
			return true;
	}
	return false;
}

void doctor_explain(struct doctor_report *report, struct reader message)
{
	AUTO_BUF struct buf text = { 0 };
	normalize(message, &text);
	report_begin(report, "the message");
	for (const struct cause *cause = causes; cause < causes + ARRAY_LEN(causes); cause++) {
		const char *const *sign = cause->signs;
		while (*sign && !has_sign(&text, *sign))
			sign++;
		report->check = cause->name;
		if (*sign)
			finding_advise(report_add(report, SEVERITY_PROBLEM, "%s", cause->seen), cause->why, cause->fix);
	}
	if (report_section(report)->findings.count)
		return;
	report->check = "unknown";
	finding_advise(report_add(report, SEVERITY_WARNING, "dowse knows no cause of this message"),
		       "it knows only the common failures of dtrace, perf, bpftrace and cargo flamegraph",
		       "run `dowse doctor` for the machine, and `dowse doctor PROGRAM` for the program");
}
