/*
 * The BPF sampler's side in the kernel: the memory that its programs share, the set of processes that they keep to, and
 * the CPU time that the kernel charges to those.
 */
#pragma once

#include "base/buf.h"
#include "bpfgen/link.h"
#include "sampler/live.h"
#include "stack/stacks.h"
#include "system/process/background.h"

/* In the order of loading, and then of attaching. */
enum sampler_program {
	PROGRAM_RUNNING,
	PROGRAM_LEAVING,
	PROGRAM_WAKING,
	PROGRAM_WOKEN,
	PROGRAM_SWITCHING,
	PROGRAM_CREATING,
	PROGRAM_EXECUTING,
	PROGRAM_CHARGING,
	PROGRAM_COUNT,
};

struct program_loading {
	struct background background;
	struct program_spec spec;
	struct linked_program image;
	struct error *error;
	int fd;
};

struct sampler_programs {
	const struct sampler_options *options;
	struct link_resolver resolver;
	struct link_resolver *resolvers[4];
	struct bpf_runtime *runtime;
	struct kernel_btf btf;

	struct program_loading loadings[PROGRAM_COUNT];

	int shared_fd;
	struct sampler_shared *shared;
	size_t cpu_count;
	VEC(int) links;
	int charging;
};

void programs_init(struct sampler_programs *programs, const struct sampler_options *options);
void programs_deinit(struct sampler_programs *programs);

MUST_USE struct error *programs_open(struct sampler_programs *programs);
/* Before any program is loaded. */
void programs_use_stacks(struct sampler_programs *programs, struct stacks *stacks);
/* Loads the programs that the options need. Those that walk stacks are still with the verifier when it returns. */
MUST_USE struct error *programs_start_loading(struct sampler_programs *programs);
/* Waits for one of them, and hands it over. */
MUST_USE struct error *programs_take(struct sampler_programs *programs, enum sampler_program which, int *out);
MUST_USE struct error *programs_load_iterator(struct sampler_programs *programs, const char *entry, int *out);
/* Runs an iterator on the threads of `pid`, or for 0 on all, and adds what it writes. */
MUST_USE struct error *programs_iterate(int program, pid_t pid, struct buf *out);

/*
 * Attaches to the scheduler, and makes targets of the run's processes: of a command from its exec on, and of others at
 * once. Those others are added to `adopted`, with the descendants that they turn out to have.
 */
MUST_USE struct error *programs_attach(struct sampler_programs *programs, const struct live_run *run,
				       struct pid_list *adopted);
/* No program can be loaded after this. */
void programs_end_loading(struct sampler_programs *programs);
void programs_detach(struct sampler_programs *programs);

/* The CPU time that the kernel has charged to the targets, and the samples that were taken in it. */
struct charge {
	uint64_t ns;
	uint64_t samples;
	size_t cpu_count; /* Of those that the targets have used. */
};

/* Interrupts each CPU, so that the charge includes the threads that are running now. */
void programs_update_charge(const struct sampler_programs *programs);
struct charge programs_charge(const struct sampler_programs *programs);
