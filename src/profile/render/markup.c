#include "profile/render/markup.h"

#include "base/embedded.h"
#include "base/table.h"
#include "base/text.h"
#include "profile/render/label.h"

/* The last two are U+FFFE and U+FFFF: valid UTF-8, which XML has no way to spell. */
static const struct escape {
	const char *plain;
	const char *escaped;
} escapes[] = {
	{ "&", "&amp;" },
	{ "<", "&lt;" },
	{ ">", "&gt;" },
	{ "\"", "&quot;" },
	{ "\xef\xbf\xbe", "\ufffd" },
	{ "\xef\xbf\xbf", "\ufffd" },
};

static const struct escape *find_escape(const char *text)
{
	for (size_t i = 0; i < ARRAY_LEN(escapes); i++) {
		if (*text == *escapes[i].plain && text_starts_with(text, escapes[i].plain))
			return &escapes[i];
	}
	return NULL;
}

void markup_add_text(struct buf *out, const char *text)
{
	AUTO_BUF struct buf printable = { 0 };
	text_add_printable(&printable, text, strlen(text));
	for (const char *at = buf_text(&printable); *at;) {
		const struct escape *escape = find_escape(at);
		if (escape) {
			buf_puts(out, escape->escaped);
			at += strlen(escape->plain);
		} else {
			size_t length = 1 + strcspn(at + 1, "&<>\"\xef");
			buf_add(out, at, length);
			at += length;
		}
	}
}

void markup_add_json(struct buf *out, const char *text)
{
	AUTO_BUF struct buf printable = { 0 };
	if (text)
		text_add_printable(&printable, text, strlen(text));
	text_add_json(out, buf_text(&printable), printable.size);
}

void markup_add_names(struct buf *out, const struct frame *frame)
{
	AUTO_BUF struct buf brief = { 0 };
	label_add_short(&brief, frame);
	markup_add_json(out, frame->name);
	buf_putc(out, ',');
	markup_add_json(out, brief.data);
}

void markup_add_file(struct buf *out, const char *name)
{
	buf_puts(out, embedded_find(embedded_viewer, name)->data);
}

static void add_module(struct buf *out, const char *name, struct table *seen)
{
	if (table_insert(seen, name, strlen(name), NULL)->number++)
		return;
	AUTO_BUF struct buf body = { 0 };
	AUTO_FREE char *source = xstrdup(embedded_find(embedded_viewer, name)->data);
	for (char *rest = source; rest;) {
		char *line = strsep(&rest, "\n");
		if (text_starts_with(line, "import ")) {
			char *imported = strrchr(line, '/') + 1;
			add_module(out, strsep(&imported, "\""), seen);
		} else {
			buf_printf(&body, "%s\n", line + (text_starts_with(line, "export ") ? strlen("export ") : 0));
		}
	}
	buf_add(out, body.data, body.size);
}

void markup_add_script(struct buf *out, const char *name)
{
	AUTO(table_deinit) struct table seen = { 0 };
	buf_puts(out, "\"use strict\";\n{\n");
	add_module(out, name, &seen);
	buf_puts(out, "}\n");
}
