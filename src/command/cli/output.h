/*
 * The options that say where a profile goes and how it looks, shared by every command that makes one, and the steps
 * that act on them:
 *
 *	struct output_options options;
 *	output_options_init(&options);
 *	... options_parse() with OUTPUT_OPTION_GROUPS(&options) among the groups ...
 *	AUTO(output_deinit) struct output output = { 0 };
 *	TRY(output_open(&output, &options, "flamegraph.svg", &console->notices));
 *	profile_init(&profile, output_keep(&output));
 *	... read a profile, or record to output_sinks(&output, &profile) ...
 *	TRY(output_write(&output, &profile));
 */
#pragma once

#include "base/notice.h"
#include "command/cli/options.h"
#include "command/cli/saver.h"
#include "profile/format/format.h"
#include "profile/render/render.h"
#include "profile/transform.h"

struct output_options {
	struct string_list paths; /* -o; "-" is stdout. */
	const char *format;	  /* --format */
	const char *post_process; /* A command that filters the folded stacks. */
	bool open;
	bool thread_ids; /* --tid */
	bool lines;	 /* --lines. Like transforms.no_inline, a sampler reads it to learn what to look up. */
	struct transforms transforms;
	struct render_options render; /* A command may set a default title before parsing. */
};

void output_options_init(struct output_options *options);

extern const struct option_spec output_file_specs[];
extern const struct option_spec output_stack_specs[];
extern const struct option_spec output_picture_specs[];

/* clang-format off */
#define OUTPUT_OPTION_GROUPS(options)                  \
	{ "Output", output_file_specs, (options) },    \
	{ "Stacks", output_stack_specs, (options) },   \
	{ "Pictures", output_picture_specs, (options) }
/* clang-format on */

struct output_file {
	const struct format *format;
	char *path; /* As shown to the user; "-" is stdout. */
	struct destination *destination;
	struct saver *saver; /* For a recording. */
};

struct output {
	const struct output_options *options;
	struct notices *notices;
	VEC(struct output_file) files; /* At least one. */
	struct recording_sink *fold;
	struct render_options render;
	bool is_recording; /* Set by the caller: the profile is in no file, so a filter that fails must not cost it. */
};

/*
 * Chooses the formats and checks the options, and that the files can be written, without touching them. With no -o the
 * file is `default_path`, its ending changed to suit --format; top and tree go to stdout. A `default_path` of "-"
 * means folded text on stdout. With several files, --format is for those whose names do not tell.
 */
MUST_USE struct error *output_open(struct output *output, const struct output_options *options,
				   const char *default_path, struct notices *notices);
void output_deinit(struct output *output);

/* What profile_init() must keep for all the files. */
unsigned output_keep(const struct output *output);
bool output_uses_stdout(const struct output *output);
/* Where a recording must go: into `profile`, and to the .dowse files. They last until output_deinit(). */
struct recording_sink *output_sinks(struct output *output, struct profile *profile);
/* For a profile that comes with its names, from `source`: fails if a .dowse file is wanted. */
MUST_USE struct error *output_refuse_recording(const struct output *output, const char *source);
/*
 * Transforms and post-processes. Then writes each file atomically and says "wrote FILE", even if another has failed,
 * and opens one if asked.
 */
MUST_USE struct error *output_write(struct output *output, const struct profile *profile);
