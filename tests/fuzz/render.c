/* Each line is a stack of names. Whatever their bytes, the SVG must be well-formed and the HTML must have no more tags.
 */
#include <expat.h>

#include "base/text.h"
#include "profile/profile.h"
#include "profile/render/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_stacks(struct profile *profile, char *text)
{
	for (uint64_t count = 1; text; count++) {
		uint32_t node = PROFILE_ROOT;
		for (char *line = strsep(&text, "\n"); line;) {
			const char *name = strsep(&line, ";");
			struct frame frame = { .name = name, .file = name, .kind = strlen(name) % (FRAME_THREAD + 1) };
			node = profile_child(profile, node, profile_frame(profile, &frame));
		}
		profile_add(profile, node, &(struct profile_sample){ (double)count, 1, count });
	}
}

static bool is_well_formed(const struct buf *document)
{
	XML_Parser parser = XML_ParserCreate(NULL);
	bool parsed = XML_Parse(parser, document->data, (int)document->size, true) == XML_STATUS_OK;
	XML_ParserFree(parser);
	return parsed;
}

static bool data_ends_at_first_tag(const struct buf *page)
{
	return text_starts_with(strchr(strstr(page->data, "id=\"profile\">"), '<'), "</script>\n<script>\n");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO_PROFILE struct profile profile;
	profile_init(&profile, KEEP_STRIP | KEEP_ORDER);
	add_stacks(&profile, text);

	AUTO_BUF struct buf svg = { 0 };
	AUTO_BUF struct buf page = { 0 };
	AUTO_BUF struct buf listings = { 0 };
	struct render_options options = { .flamechart = size % 2, .width = 100 + size % 500 };
	if (render_svg(&profile, &options, &svg) || !is_well_formed(&svg) || render_html(&profile, &options, &page) ||
	    !data_ends_at_first_tag(&page) || render_top(&profile, &options, &listings) ||
	    render_tree(&profile, &options, &listings) || strchr(listings.data, '\x1b'))
		abort();
	return 0;
}
