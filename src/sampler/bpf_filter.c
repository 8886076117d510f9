#include "sampler/bpf_filter.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "abi/sample.h"
#include "base/text.h"
#include "system/kernel/tracepoint.h"

static struct error *resolve(struct link_resolver *resolver, const char *name, struct link_value *out)
{
	const struct process_filter *filter = CONTAINER_OF(resolver, struct process_filter, resolver);
	if (text_equal(name, "sampler_filters"))
		*out = link_constant(process_filter_is_on(filter));
	else if (text_equal(name, "sampler_targets"))
		*out = link_map_value(filter->targets_map, 0);
	return NULL;
}

void process_filter_init(struct process_filter *filter)
{
	*filter = (struct process_filter){ .resolver.resolve = resolve, .targets_map = -1, .fork_link = -1 };
}

void process_filter_deinit(struct process_filter *filter)
{
	close_at_scope_end(&filter->fork_link);
	close_at_scope_end(&filter->targets_map);
}

struct error *process_filter_start(struct process_filter *filter, const struct pid_list *pids,
				   const struct bpf_runtime *runtime, struct link_resolver *const *resolvers)
{
	AUTO_FREE struct pid_set *targets = NEW(struct pid_set);
	VEC_FOR (pid, pids)
		targets->words[*pid % PID_LIMIT / 64] |= 1ULL << *pid % 64;
	filter->targets_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "sampler_targets", 4, sizeof(*targets), 1, NULL);
	if (filter->targets_map < 0 || bpf_map_update_elem(filter->targets_map, &(uint32_t){ 0 }, targets, BPF_ANY))
		return error_errno(errno, "cannot create the BPF map sampler_targets");

	const struct program_spec spec = { .entry = "sample_forking",
					   .type = BPF_PROG_TYPE_RAW_TRACEPOINT,
					   .resolvers = resolvers };
	AUTO_CLOSE int program = -1;
	TRY(program_load(runtime, &spec, &program));
	return tracepoint_attach("sched_process_fork", program, &filter->fork_link);
}
