/* The parts of `dowse flame`, for its own files and for `dowse offcpu`. */
#pragma once

#include "command/cli/console.h"
#include "command/cli/output.h"
#include "command/cli/root.h"
#include "sampler/sampler.h"

#define FLAME_DEFAULT_PATH "flamegraph.svg"

struct trace_job;

struct flame_options {
	struct sampler_options sampling;
	struct output_options output;
	const char *sampler;
	const char *perf_data;
	const char *event; /* Of those in `perf_data`. */
	const char *directory;
	struct root_options root;
	bool off_cpu;
	bool wall;
	bool async;
	bool ignore_status;
	bool showed_help;
};

/* Lists and the command are allocated in `arena`. */
MUST_USE struct error *flame_parse(struct console *console, struct arena *arena, int argc, char **argv,
				   struct flame_options *out);

/* Records to the result's sinks. Both set `status` if the command has ended. */
MUST_USE struct error *flame_record(struct console *console, const struct flame_options *options,
				    struct sampling_result *result, int *status);
MUST_USE struct error *flame_record_and_draw(struct console *console, const struct flame_options *options,
					     const char *default_path, int *status);

/* Passes notices on to the console, except for progress, which it draws out of a command's way. */
struct margin_progress {
	struct notices notices;
	struct notices *console;
	uint64_t next_draw_ns;
	bool is_showing;
};

void margin_progress_init(struct margin_progress *progress, struct notices *console);

MUST_USE struct error *flame_read_perf_data(const struct flame_options *options, struct sampling_result *result);
/* For the two that follow, which run D. */
MUST_USE struct error *flame_run_job(struct console *console, const struct trace_job *job,
				     struct sampling_result *result);
MUST_USE struct error *flame_record_probe(struct console *console, const struct sampler_options *options,
					  struct sampling_result *result);
MUST_USE struct error *flame_record_async(struct console *console, const struct sampler_options *options,
					  struct sampling_result *result);

/* The closing table, unless an output is a listing already. */
void flame_show_top(const struct output *output, const struct profile *profile);
/* The closing line. */
void flame_summarize(const struct flame_options *options, const struct sampling_result *result);
MUST_USE struct error *flame_explain_no_samples(const struct sampler_options *options,
						const struct sampling_result *result);
