/* The lives of processes and threads, and signals. */
#include "trace/provider/stable.h"

static const struct stable_source forked = STABLE_SOURCE("proc_forked", "sched_process_fork");
static const struct stable_source exec_called = STABLE_SOURCE("proc_exec_called", "sys_enter");
static const struct stable_source exec_returned = STABLE_SOURCE("proc_exec_returned", "sys_exit");
static const struct stable_source exec_done = STABLE_SOURCE("proc_exec_done", "sched_process_exec");
static const struct stable_source exiting = STABLE_SOURCE("proc_exiting", "sched_process_exit");
static const struct stable_source signal_sent = STABLE_SOURCE("proc_signal_sent", "signal_generate");
static const struct stable_source signal_taken = STABLE_SOURCE("proc_signal_taken", "signal_deliver");

static const struct probe_argument process[] = { { 0, "struct task_struct *", .translated = "psinfo_t *" }, { 0 } };
static const struct probe_argument path[] = { { 0, "userland char *", .translated = "string" }, { 0 } };
static const struct probe_argument error_number[] = { { 0, "int" }, { 0 } };
static const struct probe_argument reason_and_status[] = { { 0, "int" }, { 1, "int" }, { 0 } };

static const struct probe_argument recipient_and_signal[] = {
	{ 0, "struct task_struct *", .translated = "lwpsinfo_t *" },
	{ 0, "struct task_struct *", .translated = "psinfo_t *" },
	{ 2, "int" },
	{ 0 },
};

static const struct probe_argument signal_and_handler[] = {
	{ 0, "int" },
	{ 1, "struct kernel_siginfo *" },
	{ 2, "uintptr_t" },
	{ 0 },
};

static const struct stable_probe probes[] = {
	{ "create", SITE_CREATE, &forked, process },
	{ "exec", SITE_EXEC, &exec_called, path },
	{ "exec-failure", SITE_EXEC_FAILURE, &exec_returned, error_number },
	{ "exec-success", SITE_EXEC_SUCCESS, &exec_done },
	{ "exit", SITE_EXIT, &exiting, reason_and_status },
	{ "lwp-create", SITE_LWP_CREATE, &forked, thread_arguments },
	{ "lwp-exit", SITE_LWP_EXIT, &exiting },
	{ "lwp-start", SITE_LWP_START },
	{ "signal-discard", SITE_SIGNAL_DISCARD, &signal_sent, recipient_and_signal },
	{ "signal-handle", SITE_SIGNAL_HANDLE, &signal_taken, signal_and_handler },
	{ "signal-send", SITE_SIGNAL_SEND, &signal_sent, recipient_and_signal },
	{ "start", SITE_START },
	{ 0 },
};

const struct stable_provider provider_proc = {
	.provider = STABLE_PROVIDER("proc"),
	.first_id = PROBE_IDS_STABLE,
	.probes = probes,
	/* The processes that exited last. */
	.memory = { BPF_MAP_TYPE_LRU_HASH, sizeof(struct process_identity), sizeof(uint8_t), 16384 },
};
