/* Probes on kernel functions: kprobes, and the trampolines of fentry and fexit. */
#pragma once

#include "base/error.h"

struct btf;

bool kprobes_exist(void);
/* A perf event, which leaves nothing behind when it is closed. `function` may be "module:function". */
MUST_USE struct error *kprobe_open(const char *function, bool at_return, int *event);
/* The link holds the event, which may be closed. */
MUST_USE struct error *kprobe_attach(int event, int program_fd, uint64_t cookie, int *link);
/* The program's attach type must be BPF_TRACE_KPROBE_MULTI. */
MUST_USE struct error *kprobe_attach_batch(const char **functions, const uint64_t *cookies, size_t count,
					   bool at_return, int program_fd, int *link);

/* These three ask the kernel, with a program that does nothing. */
bool kprobe_batches_work(void);
MUST_USE struct error *fentry_check(const struct btf *btf);
MUST_USE struct error *fentry_check_function(uint32_t function_id, bool at_return);

/* The program names its function when it is loaded. */
MUST_USE struct error *fentry_attach(int program_fd, int *link);
