/* Threads getting, losing and waiting for a CPU. */
#include "trace/provider/stable.h"

static const struct stable_source switching = STABLE_SOURCE("sched_switching", "sched_switch");
/* Not sched_wakeup, which may run on the woken thread's CPU, far from the stack that woke it. */
static const struct stable_source waking = STABLE_SOURCE("sched_waking", "sched_waking");

static const struct stable_probe probes[] = {
	{ "off-cpu", SITE_OFF_CPU, &switching, thread_arguments },
	{ "on-cpu", SITE_ON_CPU },
	{ "preempt", SITE_PREEMPT, &switching },
	{ "sleep", SITE_SLEEP, &switching },
	{ "wakeup", SITE_WAKEUP, &waking, thread_arguments },
	{ 0 },
};

const struct stable_provider provider_sched = {
	.provider = STABLE_PROVIDER("sched"),
	.first_id = PROBE_IDS_STABLE + 50,
	.probes = probes,
};
