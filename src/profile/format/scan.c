#include "profile/format/scan.h"

#include <math.h>

#define DOS_END_OF_FILE "\x1a"

char *cut_text(char *text, char *end)
{
	while (end > text && is_blank(end[-1]))
		end--;
	*end = '\0';
	return end;
}

size_t count_newlines(const char *text, size_t size)
{
	size_t count = 0;
	for (size_t i = 0; i < size; i++)
		count += text[i] == '\n';
	return count;
}

char *find_last(const char *text, const char *part)
{
	const char *last = NULL;
	for (const char *at = strstr(text, part); at; at = strstr(at + 1, part))
		last = at;
	return (char *)last;
}

void add_words(struct buf *out, const char *text)
{
	for (text = skip_blanks(text); *text; text = skip_blanks(skip_word(text))) {
		if (out->size)
			buf_putc(out, ' ');
		buf_add(out, text, skip_word(text) - text);
	}
}

size_t indent_width(const char *line)
{
	size_t width = 0;
	for (; is_blank(*line); line++)
		width = *line == '\t' ? align_up(width + 1, 8) : width + 1;
	return width;
}

char *cut_module(char *text)
{
	char *end = text + strlen(text);
	if (end == text || end[-1] != ')')
		return NULL;
	char *open = strstr(text, " (/");
	if (open) {
		open++;
	} else {
		int depth = 0;
		for (open = end - 1; open > text && (depth += (*open == ')') - (*open == '(')); open--)
			;
	}
	if (*open != '(' || (open > text && !is_blank(open[-1])))
		return NULL;
	end[-1] = '\0';
	cut_text(text, open);
	return open + 1;
}

uint32_t cut_line_number(char *place)
{
	char *colon = strrchr(place, ':');
	uint64_t line = 0;
	const char *end = colon ? scan_unsigned(colon + 1, &line) : NULL;
	if (!end || *end || line > UINT32_MAX)
		return 0;
	*colon = '\0';
	return line;
}

bool cut_offset(char *symbol)
{
	char *plus = strrchr(symbol, '+');
	if (!plus || plus == symbol || !is_digit(plus[1]))
		return false;
	if (*(text_starts_with(plus, "+0x") ? skip_hex_digits(plus + 3) : skip_digits(plus + 1)))
		return false;
	*plus = '\0';
	return true;
}

/* The length of the no-break, figure or thin space at `at`, or 0. */
static size_t odd_space_length(const char *at)
{
	static const char *const spaces[] = { "\u00a0", "\u2007", "\u2009", "\u202f" };
	for (size_t i = 0; i < ARRAY_LEN(spaces); i++) {
		if (text_starts_with(at, spaces[i]))
			return strlen(spaces[i]);
	}
	return *at == '\xa0'; /* Latin-1 */
}

static bool is_three_digits(const char *text)
{
	return is_digit(text[0]) && is_digit(text[1]) && is_digit(text[2]) && !is_digit(text[3]);
}

static size_t replace_odd_spaces(char *line, size_t size)
{
	/* If an editor has made every space a no-break one, then none of them is there to group digits. */
	bool may_group = strchr(line, ' ');
	size_t kept = 0;
	for (size_t at = text_starts_with(line, "\ufeff") ? 3 : 0; at < size;) {
		size_t length = line[at] & 0x80 ? odd_space_length(line + at) : 0;
		if (!length) {
			uint32_t character;
			length = utf8_decode(line + at, size - at, &character);
			length = MAX(length, 1);
			memmove(line + kept, line + at, length);
			kept += length;
		} else if (!may_group || !kept || !is_digit(line[kept - 1]) || !is_three_digits(line + at + length)) {
			line[kept++] = ' ';
		}
		at += length;
	}
	return kept;
}

static bool is_ascii(const char *text, size_t size)
{
	uint64_t bits = 0;
	size_t at = 0;
	for (uint64_t word; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		bits |= word;
	}
	for (; at < size; at++)
		bits |= (uint8_t)text[at];
	return !(bits & 0x8080808080808080);
}

size_t tidy_line(char *line, size_t size)
{
	line[size] = '\0';
	if (!is_ascii(line, size))
		size = replace_odd_spaces(line, size);
	while (size && strchr(" \t\r" DOS_END_OF_FILE, line[size - 1])) /* It finds zero bytes too. */
		size--;
	line[size] = '\0';
	return size;
}

void line_scanner_deinit(struct line_scanner *scanner)
{
	buf_deinit(&scanner->line);
}

char *line_scanner_next(struct line_scanner *scanner)
{
	if (scanner->at == scanner->end)
		return NULL;
	const char *newline = memchr(scanner->at, '\n', scanner->end - scanner->at);
	size_t size = (newline ? newline : scanner->end) - scanner->at;
	char *line = memcpy(buf_reserve(&scanner->line, size), scanner->at, size);
	scanner->at = newline ? newline + 1 : scanner->end;
	tidy_line(line, size);
	return line;
}

bool is_shell_prompt(const char *line)
{
	static const char *const starts[] = { "$ ", "% ", "# ", "> ", "PS C:", "PS /", "\u276f ", "\u279c " };
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		if (text_starts_with(line, starts[i]))
			return true;
	}
	if (line[0] && text_starts_with(line + 1, ":\\") && line[strcspn(line, ">;")] == '>')
		return true;
	/* As in "(venv) ann@box:~/src$ perf script", "ann@mac src % sample", "mac:src ann$ cat" and "bash-5.2# cat". */
	size_t word = strcspn(line, " ;");
	if (line[0] == '(' && line[word] == ' ' && line[word - 1] == ')') {
		line += word + 1;
		word = strcspn(line, " ;");
	}
	const char *sign = line + strcspn(line, "$%#;");
	if (!*sign || *sign == ';' || sign[1] != ' ')
		return false;
	if (memchr(line, '@', word))
		return true;
	/* Without a user's name it is less sure: "scala:App$ 12" is a folded stack. */
	bool has_place = memchr(line, ':', word) || line[0] == '~' || memmem(line, word, "sh-", strlen("sh-"));
	return has_place && *sign != '%' && !is_digit(sign[2]) && !strchr(sign, ';');
}

static bool is_separator(const char *at)
{
	return (*at == '.' || *at == ',' || *at == '\'') && is_digit(at[1]);
}

/* The separator that marks decimals among those before `end`; NULL if they all group digits. */
static const char *find_decimal_mark(const char *text, const char *end, enum comma_meaning comma, bool *ambiguous)
{
	const char *first = skip_digits(text);
	if (first == end)
		return NULL;
	const char *last = end - 1;
	while (is_digit(*last))
		last--;
	if (*last == '\'')
		return NULL;
	if (first != last)
		return *first == *last ? NULL : last;
	if (end - last != 4 || first - text > 3 || *text == '0')
		return last;
	*ambiguous = *last == ',' && comma == COMMA_UNKNOWN;
	return (*last == ',') == (comma == COMMA_DECIMAL) ? last : NULL;
}

enum number_kind scan_number(const char *text, enum comma_meaning comma, char **end, double *value)
{
	text += *text == '+';
	char *at = skip_digits(text);
	while (is_separator(at))
		at = skip_digits(at + 1);
	if (at == text)
		return NUMBER_NONE;

	bool ambiguous = false;
	const char *mark = find_decimal_mark(text, at, comma, &ambiguous);
	double digits = 0;
	for (const char *digit = text; digit < at; digit++) {
		if (is_digit(*digit))
			digits = 10 * digits + (*digit - '0');
		else if (digit != mark && !is_three_digits(digit + 1))
			return NUMBER_NONE;
	}
	double exponent = mark ? -(double)(at - mark - 1) : 0;
	if ((*at | 0x20) == 'e' && is_digit(at[1 + (at[1] == '+' || at[1] == '-')]))
		exponent += (double)strtol(at + 1, &at, 10);
	*value = exponent == 0 ? digits : exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent);
	*end = at;
	if (!(*value <= LARGEST_NUMBER))
		return NUMBER_NONE;
	return ambiguous ? NUMBER_AMBIGUOUS : NUMBER_OK;
}

char *scan_unsigned(const char *text, uint64_t *value)
{
	enum { MOST_DIGITS = 19 };
	const char *at = text;
	uint64_t sum = 0;
	for (; is_digit(*at); at++)
		sum = 10 * sum + (*at - '0');
	*value = sum;
	return at == text || at - text > MOST_DIGITS ? NULL : (char *)at;
}

void add_weight(struct buf *out, double weight)
{
	if (weight >= 0 && weight < LARGEST_NUMBER && weight == (double)(uint64_t)weight) {
		buf_add_decimal(out, (uint64_t)weight);
		return;
	}
	buf_printf(out, "%.6f", weight);
	size_t size = out->size;
	while (out->data[size - 1] == '0')
		size--;
	buf_resize(out, size - (out->data[size - 1] == '.'));
}
