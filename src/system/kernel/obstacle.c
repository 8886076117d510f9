#include "system/kernel/obstacle.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "system/kernel/perf_event.h"
#include "system/process/child.h"

/* The kernel gives its first user namespace a fixed inode number. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

enum { SETTING_SIZE_MAX = 4096 };

static PRINTF_LIKE(2, 3) void saw(struct obstacle *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	*out = (struct obstacle){ 0 };
	vsnprintf(out->seen, sizeof(out->seen), format, arguments);
	va_end(arguments);
}

static bool read_setting(const char *path, struct buf *out)
{
	error_free(file_read_all(path, SETTING_SIZE_MAX, out));
	return out->size > 0;
}

bool has_capability(unsigned number)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return syscall(SYS_capget, &header, sets) == 0 && (sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number));
}

static bool in_user_namespace(void)
{
	struct stat status;
	return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != INITIAL_USER_NAMESPACE;
}

/* The checks that guard tracing count only capabilities of the first user namespace. */
static bool is_capable(unsigned number)
{
	return (has_capability(number) || has_capability(CAP_SYS_ADMIN)) && !in_user_namespace();
}

const char *container_kind(void)
{
	if (getenv("KUBERNETES_SERVICE_HOST"))
		return "Kubernetes";
	if (access("/run/.containerenv", F_OK) == 0)
		return "Podman";
	if (access("/.dockerenv", F_OK) == 0)
		return "Docker";
	return access("/run/systemd/container", F_OK) == 0 ? "systemd-nspawn or LXC" : NULL;
}

static const char *how_to_get_capabilities(void)
{
	const char *container = container_kind();
	if (geteuid() != 0)
		return "run it with sudo, --root, or both capabilities; `dowse flame` works without either";
	if (!container)
		return "root has lost capabilities here: give the service or container both, as with "
		       "`CapabilityBoundingSet=CAP_BPF CAP_PERFMON`; `dowse flame` works without either";
	if (text_equal(container, "Kubernetes"))
		return "add BPF and PERFMON to the container's securityContext.capabilities.add; `dowse flame` works "
		       "without either";
	return "start the container with `--cap-add BPF --cap-add PERFMON`; `dowse flame` works without either";
}

bool obstacle_capabilities(struct obstacle *out)
{
	bool has_bpf = has_capability(CAP_BPF);
	bool has_perfmon = has_capability(CAP_PERFMON);
	if ((has_bpf && has_perfmon) || has_capability(CAP_SYS_ADMIN)) {
		saw(out, "this process has %s", has_bpf && has_perfmon ? "CAP_BPF and CAP_PERFMON" : "CAP_SYS_ADMIN");
		return false;
	}
	saw(out, "this process lacks %s",
	    has_bpf	  ? "CAP_PERFMON"
	    : has_perfmon ? "CAP_BPF"
			  : "CAP_BPF and CAP_PERFMON");
	out->why = "D programs run in the kernel, which loads them only for a process that has both capabilities";
	out->fix = how_to_get_capabilities();
	return true;
}

bool obstacle_user_namespace(struct obstacle *out)
{
	if (!in_user_namespace()) {
		saw(out, "this process is not in a user namespace");
		return false;
	}
	saw(out, "this process is in a user namespace");
	out->why = "capabilities inside a user namespace, as in a rootless container, do not allow tracing";
	out->fix = "run dowse outside it, where it can trace the processes inside; `dowse flame` works here too";
	return true;
}

/* Each call is one that the kernel finds invalid before it asks about privilege, so a denial is the filter's. */
static bool reaches_kernel(enum guarded_call call)
{
	enum { NO_SUCH_COMMAND = 0x7fff };
	if (call == CALL_BPF)
		syscall(SYS_bpf, NO_SUCH_COMMAND, NULL, 0);
	else if (call == CALL_PERF)
		syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL);
	else
		syscall(SYS_ptrace, PTRACE_CONT, 0, NULL, NULL);
	return errno != EPERM && errno != EACCES && errno != ENOSYS;
}

static int try_call(void *call)
{
	prctl(PR_SET_DUMPABLE, 0);
	return reaches_kernel(*(enum guarded_call *)call) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The call is made by a child, since a filter's answer may be to kill the caller. */
static bool is_refused(enum guarded_call call)
{
	struct child child;
	return child_fork(try_call, &call, &child) == 0 && child_wait(&child) != 0;
}

unsigned seccomp_refused_calls(unsigned calls)
{
	if (prctl(PR_GET_SECCOMP) <= 0)
		return 0;
	unsigned refused = 0;
	for (unsigned call = CALL_BPF; call <= CALL_PTRACE; call <<= 1)
		refused |= (calls & call) && is_refused(call) ? call : 0;
	return refused;
}

bool obstacle_seccomp(unsigned calls, struct obstacle *out)
{
	static const char *const names[] = { "bpf()", "perf_event_open()", "ptrace()" };
	unsigned refused = seccomp_refused_calls(calls);
	if (!refused) {
		saw(out, "%s",
		    prctl(PR_GET_SECCOMP) > 0 ? "a seccomp filter is in force, and allows what dowse needs"
					      : "no seccomp filter is in force");
		return false;
	}
	AUTO_BUF struct buf list = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (refused & 1U << i)
			buf_printf(&list, "%s%s", !list.size ? "" : refused >> (i + 1) ? ", " : " and ", names[i]);
	}
	saw(out, "a seccomp filter refuses %s", list.data);
	out->why = "D needs bpf(), sampling needs perf_event_open(), and -c needs ptrace(); root cannot lift a filter";
	out->fix = "start the container with `--cap-add BPF --cap-add PERFMON --cap-add SYS_PTRACE`, which also opens "
		   "Docker's filter, or give the service `SystemCallFilter=bpf perf_event_open ptrace`";
	return true;
}

/* Lockdown takes a helper away, so a program that calls it is invalid where one that does not is fine. */
static bool kernel_reads_are_refused(void)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	const enum bpf_prog_type type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	AUTO_CLOSE int reading = bpf_prog_load(type, NULL, "GPL", code, ARRAY_LEN(code), NULL);
	if (reading >= 0 || errno != EINVAL)
		return false;
	AUTO_CLOSE int idle = bpf_prog_load(type, NULL, "GPL", code + ARRAY_LEN(code) - 2, 2, NULL);
	return idle >= 0;
}

bool obstacle_lockdown(struct obstacle *out)
{
	/* Containers seldom have securityfs, and then only a trial tells. */
	AUTO_BUF struct buf modes = { 0 };
	bool is_known = read_setting("/sys/kernel/security/lockdown", &modes);
	if (!is_known &&
	    (obstacle_user_namespace(out) || obstacle_capabilities(out) || obstacle_seccomp(CALL_BPF, out))) {
		saw(out, "no sign of lockdown, though this process cannot test for it");
		return false;
	}
	if (is_known ? !strstr(modes.data, "[confidentiality]") : !kernel_reads_are_refused()) {
		saw(out, "%s",
		    strstr(buf_text(&modes), "[integrity]")
			    ? "the kernel is locked down for integrity, which allows tracing"
			    : "the kernel is not locked down against tracing");
		return false;
	}
	saw(out, "the kernel is locked down for confidentiality");
	out->why = "that forbids kprobes and reading the kernel's memory, even to root, until the next boot";
	out->fix = "boot with `lockdown=integrity` in place of `lockdown=confidentiality`; `dowse flame` works without";
	return true;
}

bool obstacle_no_btf(struct obstacle *out)
{
	static const char path[] = "/sys/kernel/btf/vmlinux";
	if (access(path, R_OK) == 0) {
		saw(out, "the kernel describes its types in %s", path);
		return false;
	}
	saw(out, "cannot read the kernel's types from %s: %s", path, strerror(errno));
	out->why = "dowse learns from BTF where the kernel keeps a task's name, ids and mappings";
	out->fix = access("/sys/kernel", F_OK) == 0 ? "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, and do not "
						      "hide /sys/kernel/btf from the container"
						    : "mount sysfs: `mount -t sysfs sysfs /sys`";
	return true;
}

/* Levels above 2 are a patch of some distributions. Where they start, and who is exempt, only a trial tells. */
static bool all_events_are_refused(void)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = true, .exclude_kernel = true
	};
	if (is_capable(CAP_SYS_ADMIN) || seccomp_refused_calls(CALL_PERF))
		return false;
	AUTO_CLOSE int event = -1;
	struct error *error = perf_event_open(&attr, 0, -1, &event);
	bool is_refused = error && error->code == EACCES;
	error_free(error);
	return is_refused;
}

static const char *how_to_get_perf_events(bool whole_system)
{
	if (whole_system && !is_capable(CAP_PERFMON))
		return "run it with sudo, or `sudo sysctl kernel.perf_event_paranoid=0`";
	return geteuid() ? "run it with sudo, or `sudo sysctl kernel.perf_event_paranoid=2`"
			 : "give the service or container CAP_SYS_ADMIN, or run `sysctl kernel.perf_event_paranoid=2` "
			   "outside it";
}

bool obstacle_paranoid(bool whole_system, struct obstacle *out)
{
	AUTO_BUF struct buf text = { 0 };
	if (!read_setting("/proc/sys/kernel/perf_event_paranoid", &text)) {
		saw(out, "there is no kernel.perf_event_paranoid");
		return false;
	}
	long level = strtol(text.data, NULL, 10);
	bool refuses_all = level > 2 && all_events_are_refused();
	bool is_exempt = !refuses_all && is_capable(CAP_PERFMON);
	saw(out, "kernel.perf_event_paranoid is %ld%s", level, is_exempt ? ", and this process is exempt" : "");
	if (!refuses_all && (is_exempt || !whole_system || level <= 0))
		return false;
	if (!refuses_all)
		out->why = "above 0, only root or CAP_PERFMON may sample the whole system";
	else if (is_capable(CAP_PERFMON))
		out->why = "at that level this kernel gives perf events only to CAP_SYS_ADMIN, and not to CAP_PERFMON";
	else
		out->why = "at that level this kernel gives no perf events to an ordinary user";
	out->fix = how_to_get_perf_events(whole_system);
	return true;
}

bool obstacle_yama(bool is_child, struct obstacle *out)
{
	enum { ANY_OF_OURS, DESCENDANTS, PRIVILEGED, NOBODY };
	AUTO_BUF struct buf text = { 0 };
	if (!read_setting("/proc/sys/kernel/yama/ptrace_scope", &text)) {
		saw(out, "Yama does not restrict ptrace");
		return false;
	}
	long scope = strtol(text.data, NULL, 10);
	saw(out, "kernel.yama.ptrace_scope is %ld", scope);
	if (scope >= NOBODY) {
		out->why = "that forbids ptrace, which -c and the ptrace sampler need, to everyone until the next boot";
		out->fix = "set it to 1 in /etc/sysctl.d and reboot; until then, start the program first and use -p";
		return true;
	}
	if (scope == ANY_OF_OURS || (scope == DESCENDANTS && is_child) || has_capability(CAP_SYS_PTRACE))
		return false;
	out->why = scope == DESCENDANTS
			   ? "without CAP_SYS_PTRACE, dowse may ptrace only the programs that it starts"
			   : "without CAP_SYS_PTRACE there is no ptrace, which -c and the ptrace sampler need";
	out->fix = "run it with sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`";
	return true;
}
