/* The table that `dowse flame` ends with, which is the head of `--format top`. Portable. */
#include <stdio.h>

#include "command/cli/flame_steps.h"

enum { TOP_FUNCTIONS = 8 };

void flame_show_top(const struct output *output, const struct profile *profile)
{
	VEC_FOR (file, &output->files) {
		if (file->format->for_terminal)
			return;
	}
	const struct output_options *options = output->options;
	struct transforms transforms = options->transforms;
	transforms.reverse = false;
	transforms.no_order = true;
	AUTO_PROFILE struct profile shown = { 0 };
	AUTO_BUF struct buf listing = { 0 };
	struct error *error =
		profile_transform(profile, &transforms, options->lines ? IDENTITY_LINE : IDENTITY_FUNCTION, &shown);
	if (!error && shown.nodes.count > 1)
		error = render_top(&shown, &(struct render_options){ .limit = TOP_FUNCTIONS, .is_brief = true },
				   &listing);
	notice_error(output->notices, error);
	fputs(buf_text(&listing), stderr);
}
