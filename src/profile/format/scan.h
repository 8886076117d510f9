/* Reading words and numbers in lines of text, as people save and type them. */
#pragma once

#include "base/text.h"

static inline bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

static inline bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static inline bool is_hex_digit(char byte)
{
	return is_digit(byte) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'f');
}

/* Like strchr(), these keep whatever right the caller had to change the text. */
static inline char *skip_blanks(const char *text)
{
	while (is_blank(*text))
		text++;
	return (char *)text;
}

static inline char *skip_digits(const char *text)
{
	while (is_digit(*text))
		text++;
	return (char *)text;
}

static inline char *skip_hex_digits(const char *text)
{
	while (is_hex_digit(*text))
		text++;
	return (char *)text;
}

static inline char *skip_word(const char *text)
{
	while (*text && !is_blank(*text))
		text++;
	return (char *)text;
}

/* Ends the text at `end`, less any blanks before it, and returns the new end. */
char *cut_text(char *text, char *end);
size_t count_newlines(const char *text, size_t size);
/* The last place where `part` starts, or NULL. */
char *find_last(const char *text, const char *part);
/* Adds the words of `text`, with one space before each unless `out` is empty. */
void add_words(struct buf *out, const char *text);
/* The width of the blanks that start a line, with tab stops every eight columns. */
size_t indent_width(const char *line);
/* Removes a final "+0x1f" or "+31" from a symbol. Returns whether there was one. */
bool cut_offset(char *symbol);
/* Removes a final " (MODULE)", which may have brackets of its own, and returns the module; or NULL. */
char *cut_module(char *text);
/* Removes a final ":LINE" from a file's name. Returns the line, or 0. */
uint32_t cut_line_number(char *place);

/*
 * Cleans a line in place, ends it with a NUL and returns its new size: blanks and carriage returns at its end and a
 * byte order mark at its start go, and no-break spaces become spaces, or go if they group digits.
 */
size_t tidy_line(char *line, size_t size);

/* Steps through the tidied lines of a text, such as the head of an input. */
struct line_scanner {
	const char *at;
	const char *end;
	struct buf line;
};

void line_scanner_deinit(struct line_scanner *scanner);
#define LINE_SCANNER(name, text, size) AUTO(line_scanner_deinit) struct line_scanner name = { (text), (text) + (size) }
/* A copy that lasts until the next call, or NULL at the end. */
char *line_scanner_next(struct line_scanner *scanner);

/* A shell prompt and its command, copied along with the output. */
bool is_shell_prompt(const char *line);

/* Sums of such numbers are still finite, and each fits in 64 bits. */
#define LARGEST_NUMBER 1e19

enum number_kind {
	NUMBER_NONE,
	NUMBER_OK,
	NUMBER_AMBIGUOUS, /* As in 1,234, whose comma may mark thousands or decimals. */
};

/* What a lone comma before three digits means. */
enum comma_meaning { COMMA_UNKNOWN, COMMA_GROUPS, COMMA_DECIMAL };

/*
 * Reads a number that is not negative from the start of `text`: 1234.5, 1234,5, 1,234.5, 1.234,5, 1'234 or 1.2e3. With
 * COMMA_DECIMAL a lone point before three digits groups them; otherwise it is a decimal point.
 */
enum number_kind scan_number(const char *text, enum comma_meaning comma, char **end, double *value);
/* Reads decimal digits. Returns their end, or NULL if there are none or too many. */
char *scan_unsigned(const char *text, uint64_t *value);

/* Adds a weight in decimal, without an exponent: a whole one exactly, and another to six places. */
void add_weight(struct buf *out, double weight);
