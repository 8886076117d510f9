/*
 * Where to fire a probe about a task that has just got a CPU.
 *
 * The obvious tracepoint, sched_switch, runs too early: the outgoing task's registers, stack and address space are
 * still in place, so the incoming task's stacks and memory are out of reach. It is the last resort, with stacks marked
 * as truncated. Linux 6.15 added a tracepoint after the switch, and before that a kprobe can go there.
 */
#include "system/kernel/btf.h"
#include "system/kernel/kprobe.h"
#include "trace/provider/stable.h"

/* The first function that a task runs after a switch. gcc gives it the suffix on most builds. */
static const char *const first_functions[] = { "finish_task_switch.isra.0", "finish_task_switch" };

static struct error *open_kprobe(int *event)
{
	struct error *error = NULL;

	for (size_t i = 0; i < ARRAY_LEN(first_functions); i++) {
		error_free(error);
		error = kprobe_open(first_functions[i], false, event);
		if (!error)
			break;
	}
	return error;
}

static struct error *attach_kprobe(UNUSED struct provider_context *context, struct hook *hook, int program_fd)
{
	AUTO_CLOSE int event = -1;
	int link;

	TRY(open_kprobe(&event));
	TRY(kprobe_attach(event, program_fd, 0, &link));
	hook_keep(hook, link);
	return NULL;
}

static const struct stable_source after_switch = STABLE_SOURCE("switch_in_tracepoint", "sched_exit_tp");
static const struct stable_source before_switch = STABLE_SOURCE("switch_in_early", "sched_switch");
static const struct stable_source by_kprobe = {
	.type = { .entry = "switch_in_kprobe",
		  .program_type = BPF_PROG_TYPE_KPROBE,
		  .attach = attach_kprobe,
		  .resolve = stable_resolve },
};

const struct stable_source *switch_in_source(struct provider_host *host)
{
	const struct btf *btf = NULL;
	AUTO_CLOSE int event = -1;

	error_free(kernel_btf_get(host->btf, &btf));
	if (btf && btf__find_by_name_kind(btf, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0)
		return &after_switch;
	error_free(open_kprobe(&event));
	return event >= 0 ? &by_kprobe : &before_switch;
}
