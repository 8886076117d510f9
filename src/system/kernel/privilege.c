#include "system/kernel/privilege.h"

#include <errno.h>

static struct error *refusal(const char *start, const struct obstacle *obstacle)
{
	struct error *error = error_new("%s%s", start, obstacle->seen);
	error->code = EPERM;
	return error_hint(error, "%s", obstacle->fix);
}

static struct error *add_cause(struct error *error, const struct obstacle *obstacle)
{
	return error_hint(error, "%s: %s\n%s", obstacle->seen, obstacle->why, obstacle->fix);
}

static bool is_denial(const struct error *error)
{
	return error && (error->code == EPERM || error->code == EACCES || error->code == ENOSYS);
}

struct error *privilege_check_tracing(void)
{
	struct obstacle obstacle;
	if (obstacle_user_namespace(&obstacle) || obstacle_capabilities(&obstacle) ||
	    obstacle_seccomp(CALL_BPF, &obstacle))
		return refusal("tracing requires additional privileges: ", &obstacle);
	return NULL;
}

struct error *privilege_check_perf(void)
{
	struct obstacle obstacle;
	if (obstacle_seccomp(CALL_PERF, &obstacle))
		return refusal("", &obstacle);
	return obstacle_paranoid(false, &obstacle)
		       ? add_cause(error_errno(EACCES, "cannot open a perf event"), &obstacle)
		       : NULL;
}

struct error *privilege_check_ptrace(void)
{
	struct obstacle obstacle;
	return obstacle_seccomp(CALL_PTRACE, &obstacle) || obstacle_yama(true, &obstacle) ? refusal("", &obstacle)
											  : NULL;
}

struct error *privilege_check_kernel_reads(void)
{
	struct obstacle obstacle;
	TRY(privilege_check_tracing());
	TRY(privilege_check_perf());
	return obstacle_lockdown(&obstacle) ? refusal("", &obstacle) : privilege_check_btf();
}

struct error *privilege_check_btf(void)
{
	struct obstacle obstacle;
	return obstacle_no_btf(&obstacle) ? error_hint(error_new("%s", obstacle.seen), "%s", obstacle.fix) : NULL;
}

struct error *privilege_explain(struct error *error)
{
	struct obstacle obstacle;
	/* Under lockdown a helper is unknown, which makes the program invalid rather than forbidden. */
	if ((is_denial(error) || (error && error->code == EINVAL)) && obstacle_lockdown(&obstacle))
		return add_cause(error, &obstacle);
	/* EACCES is the verifier's answer. */
	if (!is_denial(error) || error->code == EACCES)
		return error;
	if (obstacle_seccomp(CALL_BPF | CALL_PERF, &obstacle))
		return add_cause(error, &obstacle);
	return error_hint(error, "`dowse doctor` says what this machine allows");
}

struct error *privilege_explain_perf(struct error *error, bool whole_system)
{
	struct obstacle obstacle;
	if (is_denial(error) && (obstacle_seccomp(CALL_PERF, &obstacle) || obstacle_paranoid(whole_system, &obstacle) ||
				 obstacle_lockdown(&obstacle)))
		return add_cause(error, &obstacle);
	return error;
}

struct error *privilege_explain_ptrace(struct error *error)
{
	struct obstacle obstacle;
	if (!is_denial(error))
		return error;
	if (obstacle_seccomp(CALL_PTRACE, &obstacle) || obstacle_yama(false, &obstacle))
		return add_cause(error, &obstacle);
	return error_hint(error, "it belongs to another user, or has more privileges than dowse: run dowse with sudo");
}
