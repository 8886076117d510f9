#include "profile/render/label.h"

#include <ctype.h>

#include "base/text.h"

const char *label_kind(enum frame_kind kind)
{
	static const char *const words[] = {
		[FRAME_USER] = "",	   [FRAME_INLINED] = "inlined", [FRAME_KERNEL] = "kernel",
		[FRAME_JIT] = "JIT",	   [FRAME_WAKER] = "waker",	[FRAME_STATE] = "state",
		[FRAME_FUTURE] = "future", [FRAME_THREAD] = "thread",
	};
	return words[kind];
}

void label_add_name(struct buf *out, const struct frame *frame)
{
	text_add_printable(out, frame->name, strlen(frame->name));
}

void label_add_marked(struct buf *out, const struct frame *frame)
{
	label_add_name(out, frame);
	if (*frame_suffix(frame->kind))
		buf_printf(out, " [%s]", label_kind(frame->kind));
}

/* What follows the bracket that closes the one at `text`, or NULL if none does. */
static const char *skip_brackets(const char *text)
{
	size_t depth = 0;
	for (; *text; text++) {
		if (*text == '<' || *text == '(')
			depth++;
		else if ((*text == ')' || (*text == '>' && text[-1] != '-')) && --depth == 0)
			return text + 1;
	}
	return NULL;
}

/* Rust's "<a::Type<T> as b::Trait>::method" is known by its type. Returns what follows the brackets. */
static const char *add_implementing_type(struct buf *out, const char *name)
{
	const char *rest = *name == '<' ? skip_brackets(name) : NULL;
	if (!rest || !text_starts_with(rest, "::"))
		return name;
	size_t length = strcspn(name + 1, "<>( ");
	if (!length || strchr("&[*", name[1]))
		return rest + strlen("::");
	buf_add(out, name + 1, length);
	return rest;
}

/* Fails for a name whose brackets do not pair up, such as "operator<". */
static bool add_without_arguments(struct buf *out, const char *name)
{
	for (const char *at = add_implementing_type(out, name); *at;) {
		bool is_turbofish = text_starts_with(at, "::<");
		bool follows_word = at > name && (isalnum((unsigned char)at[-1]) || strchr("_>", at[-1]));
		if (is_turbofish || (follows_word && (*at == '<' || *at == '(')))
			at = skip_brackets(is_turbofish ? at + strlen("::") : at);
		else
			buf_putc(out, *at++);
		if (!at)
			return false;
	}
	return true;
}

/* The last `count` parts of a path such as a::b::c, java/util/Map.get or libc`read. */
static const char *last_parts(const char *name, unsigned count)
{
	for (const char *at = name + strlen(name); at > name + 1; at--) {
		if (!*at)
			continue;
		if (at[-1] == '`' || (at[-1] == '/' && !strchr(name, ' ')))
			return at;
		/* A closure means nothing without the function around it. */
		if (at[-1] == ':' && at[-2] == ':' && *at != '{' && --count == 0)
			return at;
	}
	return name;
}

void label_add_short(struct buf *out, const struct frame *frame)
{
	AUTO_BUF struct buf plain = { 0 };
	const char *name = frame->name;
	if (frame->kind != FRAME_THREAD && !strstr(name, "operator") && add_without_arguments(&plain, name))
		name = last_parts(buf_text(&plain), 2);
	text_add_printable(out, name, strlen(name));
}

/* The bytes that the first `count` characters take. */
static size_t prefix_size(const char *text, size_t count)
{
	size_t size = 0;
	for (; text[size]; size++) {
		bool starts_character = (text[size] & 0xc0) != 0x80;
		if (starts_character && count-- == 0)
			break;
	}
	return size;
}

enum { LEAST_KEPT = 3, ELLIPSIS_ROOM = 2 };

static bool add_whole(struct buf *out, const char *text, size_t room)
{
	bool fits = !text[prefix_size(text, room)];
	if (fits)
		buf_puts(out, text);
	return fits;
}

/* Adds the start of `text`, an ellipsis and `ending`, if that leaves enough of the start to be of use. */
static bool add_cut(struct buf *out, const char *text, const char *ending, size_t room)
{
	size_t taken = ELLIPSIS_ROOM + strlen(ending);
	bool fits = room >= taken + LEAST_KEPT;
	if (fits)
		buf_printf(out, "%.*s…%s", (int)prefix_size(text, room - taken), text, ending);
	return fits;
}

void label_add_fitted(struct buf *out, const struct frame *frame, size_t room)
{
	if (room < LEAST_KEPT)
		return;
	AUTO_BUF struct buf whole = { 0 };
	AUTO_BUF struct buf brief = { 0 };
	label_add_name(&whole, frame);
	label_add_short(&brief, frame);
	if (add_whole(out, buf_text(&whole), room) || add_whole(out, buf_text(&brief), room))
		return;
	/* Half the functions of a program may be called "run", so the type keeps what room there is. */
	const char *last = last_parts(brief.data, 1);
	if (last > brief.data && last[-1] == ':' && add_cut(out, brief.data, last - strlen("::"), room))
		return;
	if (!add_whole(out, last, room))
		add_cut(out, last, "", room);
}
