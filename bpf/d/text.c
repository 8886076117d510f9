/* D's subroutines that search and cut strings. One that finds nothing gives "", which is what NULL is as a string. */
#include "d/d.h"

NOINLINE u64 d_strjoin(u64 to, u64 first, u64 second)
{
	u64 length = string_copy(to, first);
	return string_copy_part(to + length, second, STRSIZE - 1 - length);
}

INLINE u64 copy_from_index(u64 to, u64 string, s64 index)
{
	return string_copy(to, index < 0 ? 0 : string + index);
}

NOINLINE u64 d_strchr(u64 to, u64 string, u64 character)
{
	return copy_from_index(to, string, string_scan(string, string_length(string), character, SCAN_FIRST));
}

NOINLINE u64 d_strrchr(u64 to, u64 string, u64 character)
{
	return copy_from_index(to, string, string_scan(string, string_length(string), character, SCAN_LAST));
}

struct pair {
	u64 a;
	u64 b;
	u64 result;
};

LOOP_BODY(compare_byte, u64 i, struct pair *pair)
{
	pair->result = *byte_at(pair->a + i) ^ *byte_at(pair->b + i);
	return pair->result ? LOOP_STOP : LOOP_NEXT;
}

NOINLINE u64 bytes_differ(u64 a, u64 b, u64 size)
{
	struct pair pair = { .a = a, .b = b };
	LOOP(size, compare_byte, &pair);
	return pair.result;
}

struct search {
	u64 text;
	u64 part;
	u64 part_length;
	u64 start;
	u64 step;
	u64 found;
};

LOOP_BODY(try_position, u64 i, struct search *search)
{
	u64 index = search->start + i * search->step;
	if (*byte_at(search->text + index) != *byte_at(search->part) ||
	    bytes_differ(search->text + index, search->part, search->part_length))
		return LOOP_NEXT;
	search->found = index;
	return LOOP_STOP;
}

/* Looks from `start` on, or back if `step` is -1. The empty string is found where the search starts. */
INLINE s64 find(u64 text, u64 part, s64 start, s64 step)
{
	s64 length = (s64)string_length(text);
	s64 part_length = (s64)string_length(part);
	if (!part_length)
		return start < 0 ? 0 : start < length ? start : length;

	s64 last = length - part_length;
	if (step > 0 && start < 0)
		start = 0;
	if (step < 0 && start > last)
		start = last;
	s64 count = step > 0 ? last - start + 1 : start + 1;
	struct search search = { text, part, part_length, start, step, -1 };
	if (count > 0)
		LOOP(count, try_position, &search);
	return (s64)search.found;
}

NOINLINE s64 d_index(u64 text, u64 part, s64 start)
{
	return find(text, part, start, 1);
}

NOINLINE s64 d_rindex(u64 text, u64 part, s64 start)
{
	return find(text, part, start, -1);
}

NOINLINE u64 d_strstr(u64 to, u64 text, u64 part)
{
	return copy_from_index(to, text, find(text, part, 0, 1));
}

/* A negative start counts from the end, and a negative count leaves that many off the end. */
NOINLINE u64 d_substr(u64 to, u64 string, s64 start, s64 count)
{
	s64 length = (s64)string_length(string);
	if (start < 0)
		start += length;
	if (start < 0 && start + count > 0) {
		count += start;
		start = 0;
	}
	if (start < 0 || start >= length)
		return string_copy(to, 0);
	if (count < 0)
		count += length - start;
	return string_copy_part(to, string + start, count < 0 ? 0 : count);
}

LOOP_BODY(change_case, u64 i, struct pair *pair)
{
	u8 *byte = byte_at(pair->a + i);
	if ((u8)(*byte - pair->b) < 26)
		*byte ^= 'a' ^ 'A';
	return LOOP_NEXT;
}

/* `first` is the first letter of the case that is to change. */
NOINLINE u64 d_change_case(u64 to, u64 string, u64 first)
{
	struct pair pair = { to, first };
	return LOOP(string_copy(to, string), change_case, &pair);
}

struct span {
	u64 string;
	u64 set;
	u64 set_size;
	u64 inside;
	u64 length;
};

LOOP_BODY(extend_span, u64 i, struct span *span)
{
	u8 byte = *byte_at(span->string + i);
	span->length = i;
	if (!byte || (string_scan(span->set, span->set_size, byte, SCAN_FIRST) >= 0) != !!span->inside)
		return LOOP_STOP;
	return LOOP_NEXT;
}

/* strspn() if `inside`, else strcspn(). */
INLINE u64 string_span(u64 string, u64 set, u64 inside)
{
	struct span span = { string, set, string_length(set), inside };
	LOOP(STRSIZE, extend_span, &span);
	return span.length;
}

/* A `string` of 0 goes on with the last one, of which the firing keeps a copy. */
NOINLINE u64 d_strtok(u64 firing, u64 to, u64 string, u64 separators)
{
	u64 rest = firing_at(firing)->token;
	if (string) {
		rest = firing + CONSTANT(token_offset);
		string_copy(rest, string);
	} else if (!rest) {
		return fault(firing, FAULT_BADADDR, 0);
	}
	rest += string_span(rest, separators, true);
	u64 length = string_span(rest, separators, false);
	firing_at(firing)->token = rest + length;
	return string_copy_part(to, rest, length);
}

struct escaping {
	u64 from;
	u64 to;
	u64 length;
	u64 continuations; /* That the present UTF-8 character may still have. */
};

/* Up to four characters, the first in the lowest byte. */
INLINE u32 escape_of(u8 byte, bool is_text)
{
	if (byte == '"' || byte == '\\')
		return '\\' | byte << 8;
	if (byte == '\n' || byte == '\t')
		return '\\' | (byte == '\n' ? 'n' : 't') << 8;
	if (is_text)
		return byte;
	return '\\' | ('0' + (byte >> 6)) << 8 | ('0' + (byte >> 3 & 7)) << 16 | ('0' + (byte & 7)) << 24;
}

/* U+0080 to U+009F are controls too, and so are those bytes by themselves. */
INLINE bool take_byte(struct escaping *text, u8 byte, u8 next)
{
	bool is_expected = text->continuations;
	if ((byte & 0xc0) == 0x80) {
		text->continuations -= is_expected;
		return is_expected;
	}
	bool is_lead = byte >= 0xc2 && (next & 0xc0) == 0x80 && (byte > 0xc2 || next >= 0xa0);
	text->continuations = !is_lead ? 0 : byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
	return is_lead || (byte >= ' ' && byte < 0x7f);
}

LOOP_BODY(escape_byte, u64 i, struct escaping *text)
{
	u8 byte = *byte_at(text->from + i);
	if (!byte || text->length >= STRSIZE - 1)
		return LOOP_STOP;
	bool is_text = take_byte(text, byte, *byte_at(text->from + i + 1));
	/* What goes past the end lands on temporaries that have been read. */
	u32 escape = *(u32 *)memory_at(text->to + text->length) = escape_of(byte, is_text);
	text->length += escape >> 16 ? 4 : escape >> 8 ? 2 : 1;
	return LOOP_NEXT;
}

NOINLINE u64 d_strescape(u64 to, u64 from)
{
	struct escaping text = { .from = from, .to = to };
	LOOP(STRSIZE - 1, escape_byte, &text);
	*byte_at(to + at_most(text.length, STRSIZE - 1)) = '\0';
	return 0;
}
