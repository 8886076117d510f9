/* Refusals: whether this process may trace, and if not, why. The checks and words are those of `dowse doctor`. */
#pragma once

#include "base/error.h"
#include "system/kernel/obstacle.h"

/* Ask before the first call of its kind, since a seccomp filter may answer that call by killing dowse. */
MUST_USE struct error *privilege_check_tracing(void);
MUST_USE struct error *privilege_check_perf(void);
MUST_USE struct error *privilege_check_ptrace(void);
/* Tracing, and BPF code that reads the kernel's structures: for a caller that has something to fall back on. */
MUST_USE struct error *privilege_check_kernel_reads(void);
MUST_USE struct error *privilege_check_btf(void);

/* Each adds the cause and the remedy to the kernel's refusal of a call, if the error is one. NULL stays NULL. */
MUST_USE struct error *privilege_explain(struct error *error); /* Of bpf(). */
MUST_USE struct error *privilege_explain_perf(struct error *error, bool whole_system);
MUST_USE struct error *privilege_explain_ptrace(struct error *error);
