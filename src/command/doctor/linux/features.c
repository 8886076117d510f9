/*
 * The kernel's features. Each is tried, since distributions backport some and turn others off. The programs that are
 * loaded do nothing, and the events that are opened never count.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "binary/object/elf.h"
#include "command/doctor/linux/obstacles.h"
#include "system/kernel/btf.h"
#include "system/kernel/kprobe.h"
#include "system/kernel/tracefs.h"
#include "system/kernel/tracepoint.h"
#include "system/kernel/uprobe.h"

static struct error *load_nothing(enum bpf_prog_type type, unsigned attach_type, int *out)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);
	*out = bpf_prog_load(type, NULL, "GPL", code, ARRAY_LEN(code), &options);
	return *out < 0 ? error_errno(errno, "the kernel refused to load a BPF program") : NULL;
}

static struct error *try_programs(void)
{
	AUTO_CLOSE int program = -1;
	return load_nothing(BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &program);
}

static struct error *try_ring_buffer(void)
{
	AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, sysconf(_SC_PAGESIZE), NULL);
	return map < 0 ? error_errno(errno, "the kernel refused to make a BPF ring buffer") : NULL;
}

static struct error *try_loop(void)
{
	int answer = libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_FUNC_loop, NULL);
	return answer > 0 ? NULL : error_new("the kernel has no bpf_loop()");
}

static struct error *try_tracepoints(void)
{
	AUTO_CLOSE int program = -1;
	AUTO_CLOSE int link = -1;
	TRY(load_nothing(BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &program));
	return tracepoint_attach("sched_process_exec", program, &link);
}

static struct error *try_tracefs(void)
{
	AUTO_CLOSE int events = -1;
	return tracefs_open("events", &events);
}

static struct error *open_own_event(uint32_t type, uint64_t config)
{
	struct perf_event_attr attr = { .type = type, .config = config, .disabled = true, .exclude_kernel = true };
	AUTO_CLOSE int event = -1;
	return perf_event_open(&attr, 0, -1, &event);
}

static struct error *try_timer(void)
{
	return open_own_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
}

static struct error *try_counters(void)
{
	return error_wrap(open_own_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES), "no hardware counters");
}

/* On dowse's own entry point, which it will not pass again. */
static struct error *try_uprobes(void)
{
	AUTO_ELF struct elf_file *self = NULL;
	AUTO_CLOSE int program = -1;
	struct uprobe_site site = { 0 };
	struct uprobe_request request = {
		.is_multi = uprobe_multi_works(), .pid = getpid(), .sites = &site, .count = 1
	};
	TRY(elf_file_open("/proc/self/exe", &self));
	if (!elf_address_to_offset(self, self->entry, &site.offset))
		return error_new("dowse cannot find its own entry point");
	TRY(load_nothing(BPF_PROG_TYPE_KPROBE, request.is_multi ? ATTACH_UPROBE_MULTI : 0, &program));
	request.program = program;
	request.file = self->fd;

	AUTO_VEC struct int_list links = { 0 };
	struct error *error = uprobes_attach(&request, &links);
	VEC_FOR (link, &links)
		close(*link);
	return error;
}

static struct error *try_uprobe_multi(void)
{
	return uprobe_multi_works() ? NULL : error_new("the kernel attaches uprobes one at a time");
}

#ifdef __x86_64__
static struct error *try_long_nop(void)
{
	if (uprobe_optimised_nop() == OPTIMISES_LONG_NOP)
		return NULL;
	return error_new("the kernel does not turn a probe on a 10-byte nop into a call");
}
#endif

static struct error *try_kprobes(void)
{
	AUTO_CLOSE int event = -1;
	/* Nothing calls this function. */
	return kprobes_exist() ? kprobe_open("bpf_fentry_test1", false, &event)
			       : error_new("the kernel has no kprobes");
}

static struct error *try_fentry(void)
{
	AUTO(kernel_btf_deinit) struct kernel_btf kernel;
	kernel_btf_init(&kernel);
	const struct btf *btf;
	TRY(kernel_btf_get(&kernel, &btf));
	return fentry_check(btf);
}

static const char newer_kernel[] = "boot Linux 6.1 or later, built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS";

static const struct feature {
	const char *name;
	struct error *(*try)(void);
	enum severity severity; /* Of its lack. */
	const char *why;
	const char *fix;
} features[] = {
	{ "bpf", try_programs, SEVERITY_PROBLEM, "every D program is a BPF program", newer_kernel },
	{ "ring-buffer", try_ring_buffer, SEVERITY_PROBLEM, "all records leave the kernel through it", newer_kernel },
	{ "bpf_loop", try_loop, SEVERITY_PROBLEM, "strings and stacks are walked with it", newer_kernel },
	{ "tracepoints", try_tracepoints, SEVERITY_PROBLEM, "most providers, and user stacks, are built on them",
	  newer_kernel },
	{ "timer", try_timer, SEVERITY_PROBLEM, "the profile provider and sampling run on perf's CPU clock",
	  "boot a kernel built with CONFIG_PERF_EVENTS" },
	{ "uprobes", try_uprobes, SEVERITY_WARNING, "the pid and USDT providers are built on them",
	  "boot a kernel built with CONFIG_UPROBE_EVENTS" },
	{ "uprobe_multi", try_uprobe_multi, SEVERITY_NOTE, "thousands of pid probes take seconds to attach and detach",
	  "boot Linux 6.10 or later, or probe fewer functions" },
#ifdef __x86_64__
	{ "long-nop", try_long_nop, SEVERITY_NOTE, "each firing of a static probe is a trap, which costs more",
	  "boot Linux 7.3 or later" },
#endif
	{ "kprobes", try_kprobes, SEVERITY_NOTE, "the fbt provider needs kprobes or fentry",
	  "boot a kernel built with CONFIG_KPROBE_EVENTS, and run dowse as root" },
	{ "fentry", try_fentry, SEVERITY_NOTE, "the fbt provider needs fentry or kprobes, which are slower",
	  "boot a kernel built with CONFIG_FUNCTION_TRACER; on arm64, Linux 6.4 or later" },
	{ "tracefs", try_tracefs, SEVERITY_NOTE, "without it, fbt also lists functions that cannot be probed",
	  "run `mount -t tracefs tracefs /sys/kernel/tracing`" },
	{ "counters", try_counters, SEVERITY_NOTE, "the cpc provider has only its software events",
	  "in a virtual machine, turn on the virtual PMU, as with QEMU's `-cpu host`" },
};

/* A kernel that lacks a feature says so with another error, so building it in would not help. */
static const char *fix_for(const struct feature *feature, const struct error *error)
{
	if (error->code != EPERM && error->code != EACCES)
		return feature->fix;
	struct obstacle obstacle;
	if (error->code == EACCES && obstacle_paranoid(false, &obstacle))
		return obstacle.fix;
	return geteuid()
		       ? "run dowse as root"
		       : "even root is refused, by a security module or by the kernel's vendor: ask whoever runs this "
			 "machine to allow it, or boot a distribution's kernel";
}

void check_features(struct doctor_report *report)
{
	if (is_tracing_refused()) {
		report_add(report, SEVERITY_NOTE, "its features cannot be tried until the problems above are fixed");
		return;
	}
	for (const struct feature *feature = features; feature < features + ARRAY_LEN(features); feature++) {
		report->check = REPORT_TEXT(report, "kernel.%s", feature->name);
		struct error *error = feature->try();
		if (error)
			report_add_error(report, feature->severity, error, feature->why, fix_for(feature, error));
		else
			report_add(report, SEVERITY_OK, "works");
	}
}
