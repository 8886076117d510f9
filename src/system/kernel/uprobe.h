/* Attaching a BPF program to places in a file of code. */
#pragma once

#include "base/notice.h"
#include "system/kernel/perf_event.h"

/* Newer than the kernel headers that dowse is built with. */
enum { ATTACH_UPROBE_MULTI = 48 };

/* Linux 6.6 and later attach any number of sites with one link. Before that, each takes a perf event. */
bool uprobe_multi_works(void);

/* Which nop the kernel turns into a call when it has a uprobe. */
enum optimised_nop {
	OPTIMISES_NO_NOP,
	OPTIMISES_5_BYTE_NOP, /* The call overwrites the red zone, where a leaf function keeps its variables. */
	OPTIMISES_LONG_NOP,   /* That of abi/long_nop.h, which other kernels refuse to probe. */
};

/* Under a seccomp filter, this costs a fork. */
enum optimised_nop uprobe_optimised_nop(void);

struct uprobe_site {
	uint64_t offset;
	uint64_t semaphore_offset; /* The kernel keeps the word there raised. 0 for none. */
	uint64_t cookie;
	int refusal; /* Set to the kernel's errno if it cannot probe this site. */
};

struct uprobe_request {
	int program;
	bool is_multi; /* The program was loaded for ATTACH_UPROBE_MULTI. */
	int file;
	pid_t pid; /* 0 for every process. */
	/* Sites at one offset fire from the last to the first. */
	struct uprobe_site *sites;
	size_t count;
	struct notices *notices;
};

/*
 * Attaches every site that the kernel can probe, and adds what keeps them attached to `links`, also on failure.
 * The error's code is ESRCH if the process has gone.
 */
MUST_USE struct error *uprobes_attach(const struct uprobe_request *request, struct int_list *links);
