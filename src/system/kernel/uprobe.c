#include "system/kernel/uprobe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "abi/long_nop.h"
#include "base/clock.h"
#include "base/file.h"
#include "system/kernel/unkilled.h"
#include "system/process/child.h"

enum {
	KERNEL_ENOTSUPP = 524,
	SEMAPHORE_CONFIG_SHIFT = 32,
	PATH_SIZE = sizeof("/proc/self/fd/2147483647"),
};

#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)

/* BPF_LINK_CREATE's part of union bpf_attr. */
struct multi_link {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t link_flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t semaphore_offsets;
	uint64_t cookies;
	uint32_t count;
	uint32_t flags;
	uint32_t pid;
	uint32_t padding;
};

static int create_link(void *link)
{
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, link, sizeof(struct multi_link));
	return fd < 0 ? -errno : fd;
}

/* Returns the link, or a negative errno. */
static int create_multi_link(int program, const char *path, pid_t pid, const struct uprobe_site *sites, size_t count)
{
	AUTO_FREE uint64_t *columns = xcalloc(3 * count, sizeof(uint64_t));
	for (size_t i = 0; i < count; i++) {
		columns[i] = sites[i].offset;
		columns[count + i] = sites[i].semaphore_offset;
		columns[2 * count + i] = sites[i].cookie;
	}
	struct multi_link link = {
		.program = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)columns,
		.semaphore_offsets = (uintptr_t)(columns + count),
		.cookies = (uintptr_t)(columns + 2 * count),
		.count = count,
		.pid = pid,
	};
	return count > 1 ? call_unkilled(create_link, &link) : create_link(&link);
}

bool uprobe_multi_works(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
	union bpf_attr load;
	memset(&load, 0, sizeof(load));
	load.prog_type = BPF_PROG_TYPE_KPROBE;
	load.expected_attach_type = ATTACH_UPROBE_MULTI;
	load.insns = (uintptr_t)nothing;
	load.insn_cnt = ARRAY_LEN(nothing);
	load.license = (uintptr_t) "GPL";
	AUTO_CLOSE int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	/*
	 * A folder cannot be probed, so neither call attaches anything. The first kernels that had these links fired
	 * them only in a process's main thread; the fix for that also made a negative pid an error of its own.
	 */
	const struct uprobe_site site = { 0 };
	return program >= 0 && create_multi_link(program, "/", 0, &site, 1) == -EBADF &&
	       create_multi_link(program, "/", -1, &site, 1) == -EINVAL;
}

#ifdef __x86_64__
/* Outside a trampoline the call only fails, and its error was changed along with the nop so that tracers could tell. */
static enum optimised_nop ask_for_nop(void)
{
	const int code = syscall(UPROBE_SYSTEM_CALL) < 0 ? errno : 0;
	return code == EPROTO ? OPTIMISES_LONG_NOP : code == ENXIO ? OPTIMISES_5_BYTE_NOP : OPTIMISES_NO_NOP;
}

static int ask_in_child(UNUSED void *argument)
{
	prctl(PR_SET_DUMPABLE, 0);
	return ask_for_nop();
}

/* A kernel that has the call lets it past every seccomp filter. On another, a filter may kill whoever makes it. */
enum optimised_nop uprobe_optimised_nop(void)
{
	if (prctl(PR_GET_SECCOMP) == 0)
		return ask_for_nop();
	struct child child;
	if (child_fork(ask_in_child, NULL, &child) != 0)
		return OPTIMISES_NO_NOP;
	const int status = child_wait(&child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : OPTIMISES_NO_NOP;
}
#else
enum optimised_nop uprobe_optimised_nop(void)
{
	return OPTIMISES_NO_NOP;
}
#endif

static bool is_about_one_site(int code)
{
	return code == KERNEL_ENOTSUPP || code == EOPNOTSUPP || code == ENOEXEC || code == EINVAL || code == EILSEQ;
}

static struct error *attach_failure(int code)
{
	struct error *error = error_errno(code, "cannot attach uprobes");
	if (code == EMFILE)
		return error_hint(error, "or probe less: each probed file of each process takes a descriptor, and "
					 "before Linux 6.6 each site");
	if (code == EACCES || code == EPERM)
		return error_hint(error, "this kernel allows uprobes only with CAP_SYS_ADMIN: run dowse as root");
	return error;
}

/* One bad site fails a whole link, and the kernel does not say which. */
static struct error *attach_by_halves(const struct uprobe_request *request, const char *path, struct uprobe_site *sites,
				      size_t count, struct int_list *links)
{
	int link = create_multi_link(request->program, path, request->pid, sites, count);
	if (link >= 0) {
		VEC_PUSH(links, link);
		return NULL;
	}
	if (!is_about_one_site(-link))
		return attach_failure(-link);
	if (count == 1) {
		sites->refusal = -link == KERNEL_ENOTSUPP ? EOPNOTSUPP : -link;
		return NULL;
	}
	TRY(attach_by_halves(request, path, sites, count / 2, links));
	return attach_by_halves(request, path, sites + count / 2, count - count / 2, links);
}

static struct error *read_event_type(uint32_t *type)
{
	AUTO_BUF struct buf text = { 0 };
	struct error *error = file_read_all("/sys/bus/event_source/devices/uprobe/type", 32, &text);
	*type = strtoul(buf_text(&text), NULL, 10);
	return error_hint(error, "probes in programs need sysfs, and a kernel built with CONFIG_UPROBE_EVENTS");
}

/* Returns the link, which holds the event, or a negative errno. */
static int create_event_link(const struct uprobe_request *request, uint32_t type, const char *path,
			     const struct uprobe_site *site)
{
	const struct perf_event_attr attr = {
		.type = type,
		.config = site->semaphore_offset << SEMAPHORE_CONFIG_SHIFT,
		.uprobe_path = (uintptr_t)path,
		.probe_offset = site->offset,
	};
	/* The program runs in every thread and on every CPU, whichever the event is opened for. */
	AUTO_CLOSE int event = -1;
	struct error *error = perf_event_open(&attr, request->pid ? request->pid : -1, request->pid ? -1 : 0, &event);
	if (error) {
		int code = error->code;
		error_free(error);
		return -code;
	}
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = site->cookie);
	return bpf_link_create(request->program, event, BPF_PERF_EVENT, &options);
}

static struct error *attach_one_by_one(const struct uprobe_request *request, const char *path, struct int_list *links)
{
	uint32_t type;
	TRY(read_event_type(&type));
	const uint64_t start = monotonic_ns();
	uint64_t last_progress = start;
	struct error *error = NULL;
	for (size_t i = 0; i < request->count && !error; i++) {
		int link = create_event_link(request, type, path, &request->sites[i]);
		if (link >= 0)
			VEC_PUSH(links, link);
		else if (is_about_one_site(-link))
			request->sites[i].refusal = -link == KERNEL_ENOTSUPP ? EOPNOTSUPP : -link;
		else
			error = attach_failure(-link);

		if (monotonic_ns() - last_progress > PROGRESS_PERIOD_NS) {
			notice(request->notices, NOTICE_PROGRESS, "attaching probes: %zu of %zu", i + 1,
			       request->count);
			last_progress = monotonic_ns();
		}
	}
	if (last_progress != start)
		notice(request->notices, NOTICE_PROGRESS, "%s", "");
	return error;
}

struct error *uprobes_attach(const struct uprobe_request *request, struct int_list *links)
{
	/* The file may be deleted, in memory, or in another mount namespace. */
	char path[PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file);
	if (!request->count)
		return NULL;
	if (request->is_multi)
		return attach_by_halves(request, path, request->sites, request->count, links);
	return attach_one_by_one(request, path, links);
}
