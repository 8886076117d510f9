/* A profile of time on the CPU: the clocks' samples, held to what the kernel has charged. */
#pragma once

#include "sampler/bpf_programs.h"

struct sample_headers VEC_OF(struct sample_header);

struct cpu_samples {
	struct live_run *run;
	uint64_t start; /* Samples outside these are left out. */
	uint64_t end;	/* UINT64_MAX until the last batch. */
	uint64_t dropped;
	uint64_t lost;
	uint64_t unsampled;	       /* In periods. */
	int64_t settled;	       /* The periods that were due when unsampled time was last added. */
	struct sample_headers hidden;  /* The records of THREAD_HIDDEN since then. */
	struct sample_headers sampled; /* Those of the samples since then, and the last one before. */
};

void cpu_samples_deinit(struct cpu_samples *cpu);

/* `charge` is all since the start. */
void cpu_samples_add(struct cpu_samples *cpu, const struct sample_batch *batch, struct charge charge);
