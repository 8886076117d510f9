#include "trace/output/argv.h"

#include <ctype.h>

#include "abi/record.h"
#include "base/text.h"
#include "trace/output/value.h"

static bool needs_quotes(const char *word)
{
	for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
		if (*at < 0x80 && !isalnum(*at) && !strchr("%+,-./:=@_", *at))
			return true;
	}
	return !*word;
}

/* Only the form $'...' has a way to spell a control byte. */
static void add_word(struct buf *out, const char *word)
{
	AUTO_BUF struct buf printable = { 0 };
	text_add_printable(&printable, word, strlen(word));
	if (printable.size == strlen(word) && !strchr(word, '\'')) {
		buf_printf(out, needs_quotes(word) ? "'%s'" : "%s", word);
		return;
	}
	buf_puts(out, "$'");
	text_add_escaped(out, word, strlen(word), "'\\");
	buf_putc(out, '\'');
}

bool argv_add_command_line(struct buf *out, struct reader *data)
{
	struct argument_list list;
	const char *bytes;
	if (!read_u32(data, &list.size) || !read_u32(data, &list.omitted) || !value_read_bytes(data, list.size, &bytes))
		return false;
	struct reader words = reader_of(bytes, list.size);
	for (const char *word; read_string(&words, &word) && *word;) {
		buf_puts(out, word == bytes ? "" : " ");
		if (*word == ARGUMENT_UNREADABLE)
			buf_puts(out, "<unreadable>");
		else
			add_word(out, word + 1);
		buf_puts(out, *word == ARGUMENT_CUT ? "<cut>" : "");
	}
	if (list.omitted)
		buf_printf(out, " <%u more>", list.omitted);
	return true;
}
