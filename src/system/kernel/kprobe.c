#include "system/kernel/kprobe.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

#include "base/file.h"
#include "system/kernel/perf_event.h"
#include "system/kernel/privilege.h"

static const char type_path[] = "/sys/bus/event_source/devices/kprobe/type";

/* Nothing calls this function, so a trial on it disturbs nothing. */
static const char idle_function[] = "bpf_fentry_test1";

enum { KPROBE_CONFIG_RETURN = 1 };

bool kprobes_exist(void)
{
	return access(type_path, F_OK) == 0;
}

struct error *kprobe_open(const char *function, bool at_return, int *event)
{
	AUTO_BUF struct buf type = { 0 };
	TRY(file_read_all(type_path, 32, &type));

	struct perf_event_attr attr = {
		.type = strtoul(buf_text(&type), NULL, 10),
		.config = at_return ? KPROBE_CONFIG_RETURN : 0,
		.kprobe_func = (uintptr_t)function,
	};
	/* The event belongs to one CPU, but a BPF program that is attached to it runs on all. */
	struct error *error = perf_event_open(&attr, PERF_EVERY_PROCESS, 0, event);
	if (!error)
		return NULL;
	int code = error->code;
	error_free(error);
	return privilege_explain_perf(error_errno(code, "the kernel refused a kprobe on %s", function), true);
}

struct error *kprobe_attach(int event, int program_fd, uint64_t cookie, int *link)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	*link = bpf_link_create(program_fd, event, BPF_PERF_EVENT, &options);
	return *link < 0 ? error_errno(errno, "failed to attach to a kprobe") : NULL;
}

struct error *kprobe_attach_batch(const char **functions, const uint64_t *cookies, size_t count, bool at_return,
				  int program_fd, int *link)
{
	LIBBPF_OPTS(bpf_link_create_opts, options);
	options.kprobe_multi.flags = at_return ? BPF_F_KPROBE_MULTI_RETURN : 0;
	options.kprobe_multi.cnt = count;
	options.kprobe_multi.syms = functions;
	options.kprobe_multi.cookies = (const __u64 *)cookies;
	*link = bpf_link_create(program_fd, 0, BPF_TRACE_KPROBE_MULTI, &options);
	return *link < 0 ? error_errno(errno, "the kernel refused a batch of kprobes") : NULL;
}

struct error *fentry_attach(int program_fd, int *link)
{
	*link = bpf_raw_tracepoint_open(NULL, program_fd);
	return *link < 0 ? error_errno(errno, "the kernel refused to attach an fentry program") : NULL;
}

static int load_idle_program(enum bpf_prog_type type, enum bpf_attach_type attach_type, uint32_t function_id)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type, .attach_btf_id = function_id);
	return bpf_prog_load(type, NULL, "GPL", return_zero, ARRAY_LEN(return_zero), &options);
}

bool kprobe_batches_work(void)
{
	AUTO_CLOSE int program = load_idle_program(BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, 0);
	AUTO_CLOSE int link = -1;

	if (program >= 0)
		error_free(kprobe_attach_batch((const char *[]){ idle_function }, NULL, 1, false, program, &link));
	return link >= 0;
}

static struct error *load_fentry(uint32_t function_id, bool at_return, int *program)
{
	*program =
		load_idle_program(BPF_PROG_TYPE_TRACING, at_return ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY, function_id);
	return *program < 0 ? error_errno(errno, "the kernel refused to load an fentry program") : NULL;
}

struct error *fentry_check_function(uint32_t function_id, bool at_return)
{
	AUTO_CLOSE int program = -1;
	return load_fentry(function_id, at_return, &program);
}

struct error *fentry_check(const struct btf *btf)
{
	AUTO_CLOSE int program = -1;
	AUTO_CLOSE int link = -1;

	TRY(load_fentry(btf__find_by_name_kind(btf, idle_function, BTF_KIND_FUNC), false, &program));
	return fentry_attach(program, &link);
}
