#include "base/text.h"

#include <ctype.h>

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text);
	size_t suffix_length = strlen(suffix);
	return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

size_t utf8_decode(const char *text, size_t size, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	if (!size)
		return 0;
	if (bytes[0] < 0x80) {
		*character = bytes[0];
		return 1;
	}
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
		return 0;
	uint32_t value = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
}

void utf8_append(struct buf *out, uint32_t character)
{
	static const unsigned char lead[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	buf_putc(out, (char)(lead[more] | character >> (6 * more)));
	while (more--)
		buf_putc(out, (char)(0x80 | (character >> (6 * more) & 0x3f)));
}

static bool is_control(uint32_t character)
{
	return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

static void add_printable(struct buf *out, const char *text, size_t size, bool keep_lines)
{
	size_t clean_from = 0;
	for (size_t i = 0; i < size;) {
		uint32_t character = 0;
		size_t length = utf8_decode(text + i, size - i, &character);
		if (length && (!is_control(character) || (keep_lines && (character == '\n' || character == '\t')))) {
			i += length;
			continue;
		}
		buf_add(out, text + clean_from, i - clean_from);
		buf_printf(out, "\\x%02x", (unsigned char)text[i]);
		clean_from = ++i;
	}
	buf_add(out, text + clean_from, size - clean_from);
}

void text_add_printable(struct buf *out, const char *text, size_t size)
{
	add_printable(out, text, size, false);
}

void text_add_printable_lines(struct buf *out, const char *text, size_t size)
{
	add_printable(out, text, size, true);
}

void text_add_escaped(struct buf *out, const char *text, size_t size, const char *special)
{
	size_t clean_from = 0;
	for (size_t i = 0; i < size; i++) {
		if (text[i] != '\n' && text[i] != '\t' && (!text[i] || !strchr(special, text[i])))
			continue;
		text_add_printable(out, text + clean_from, i - clean_from);
		buf_printf(out, "\\%c", text[i] == '\n' ? 'n' : text[i] == '\t' ? 't' : text[i]);
		clean_from = i + 1;
	}
	text_add_printable(out, text + clean_from, size - clean_from);
}

void text_add_json(struct buf *out, const char *text, size_t size)
{
	buf_putc(out, '"');
	for (size_t i = 0; i < size;) {
		uint32_t character = 0;
		size_t length = utf8_decode(text + i, size - i, &character);
		if (!length)
			buf_printf(out, "\\\\x%02x", (unsigned char)text[i]);
		else if (character == '"' || character == '\\')
			buf_printf(out, "\\%c", text[i]);
		else if (character == '\n')
			buf_puts(out, "\\n");
		else if (is_control(character) || character == '<' || character == 0x2028 || character == 0x2029)
			buf_printf(out, "\\u%04x", character);
		else
			buf_add(out, text + i, length);
		i += MAX(length, 1);
	}
	buf_putc(out, '"');
}

enum { LONGEST_SUGGESTED = 63 };

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. Case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[LONGEST_SUGGESTED + 1][LONGEST_SUGGESTED + 1];
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t length = strlen(suggestion->name);
	size_t candidate_length = strlen(candidate);
	size_t allowed = MIN((length + 1) / 3, 3);
	if (MAX(length, candidate_length) > LONGEST_SUGGESTED || text_equal(suggestion->name, candidate) ||
	    MAX(length, candidate_length) - MIN(length, candidate_length) > allowed)
		return;
	size_t distance = edit_distance(suggestion->name, length, candidate, candidate_length);
	if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
