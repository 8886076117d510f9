/*
 * What can stand between a process and tracing. Each obstacle is looked for and worded here, once: `dowse doctor` shows
 * it as a finding, and system/kernel/privilege.h puts it into a refusal.
 */
#pragma once

#include "base/macros.h"

struct obstacle {
	char seen[128]; /* What is so. Filled in also when that is no obstacle. */
	const char *why;
	const char *fix;
};

enum guarded_call { CALL_BPF = 1 << 0, CALL_PERF = 1 << 1, CALL_PTRACE = 1 << 2 };

/* `number` is a CAP_ constant. */
bool has_capability(unsigned number);
/* "Docker", "Podman"... or NULL. */
const char *container_kind(void);
/* Which of `calls` a seccomp filter refuses. Safe under a filter that kills. */
unsigned seccomp_refused_calls(unsigned calls);

/* Each returns whether the obstacle is there. */
bool obstacle_capabilities(struct obstacle *out);
bool obstacle_user_namespace(struct obstacle *out);
bool obstacle_seccomp(unsigned calls, struct obstacle *out);
bool obstacle_lockdown(struct obstacle *out);
bool obstacle_no_btf(struct obstacle *out);
bool obstacle_paranoid(bool whole_system, struct obstacle *out);
/* `is_child` says that dowse has started the process itself. */
bool obstacle_yama(bool is_child, struct obstacle *out);
