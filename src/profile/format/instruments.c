/*
 * The text that Instruments' Edit, Deep Copy makes of a call tree: columns between tabs, one of them an indented name.
 *
 *	Weight            Self Weight   Symbol Name
 *	4.93 s  100.0%    0 s            start
 *	2.45 s   49.7%    846.00 ms       main
 *
 * The headings change with the version and the instrument, and the unit with the row. Totals are rounded to three
 * figures and percentages can be wrong, so self weights are used where there are any.
 */
#include <math.h>
#include <strings.h>

#include "profile/format/indented.h"

enum { MOST_COLUMNS = 32, NO_COLUMN = MOST_COLUMNS };

static const struct amount_unit {
	const char *word;
	enum weight_unit unit;
	double scale;
} amount_units[] = {
	{ "ns", UNIT_NANOSECONDS, 1 },	    { "\u00b5s", UNIT_NANOSECONDS, 1e3 }, { "\u03bcs", UNIT_NANOSECONDS, 1e3 },
	{ "\xb5s", UNIT_NANOSECONDS, 1e3 }, { "us", UNIT_NANOSECONDS, 1e3 },	  { "ms", UNIT_NANOSECONDS, 1e6 },
	{ "s", UNIT_NANOSECONDS, 1e9 },	    { "min", UNIT_NANOSECONDS, 60e9 },	  { "h", UNIT_NANOSECONDS, 3600e9 },
	{ "cycle", UNIT_CYCLES, 1 },	    { "cycles", UNIT_CYCLES, 1 },	  { "Kc", UNIT_CYCLES, 1e3 },
	{ "Mc", UNIT_CYCLES, 1e6 },	    { "Gc", UNIT_CYCLES, 1e9 },		  { "Tc", UNIT_CYCLES, 1e12 },
	{ "Byte", UNIT_BYTES, 1 },	    { "Bytes", UNIT_BYTES, 1 },		  { "KB", UNIT_BYTES, 0x1p10 },
	{ "KiB", UNIT_BYTES, 0x1p10 },	    { "MB", UNIT_BYTES, 0x1p20 },	  { "MiB", UNIT_BYTES, 0x1p20 },
	{ "GB", UNIT_BYTES, 0x1p30 },	    { "GiB", UNIT_BYTES, 0x1p30 },	  { "TB", UNIT_BYTES, 0x1p40 },
	{ "TiB", UNIT_BYTES, 0x1p40 },
};

static const struct amount_unit bare_count = { "", UNIT_SAMPLES, 1 };

/* The unit whose word starts `text`, or NULL. */
static const struct amount_unit *find_unit(const char *text)
{
	size_t length = strcspn(text, " )0123456789");
	for (size_t i = 0; i < ARRAY_LEN(amount_units); i++) {
		if (strlen(amount_units[i].word) == length && strncasecmp(amount_units[i].word, text, length) == 0)
			return &amount_units[i];
	}
	return NULL;
}

static bool is_heading(const char *line)
{
	return strcasestr(line, "Symbol Name") && !is_digit(*skip_blanks(line)) &&
	       (strchr(line, '\t') || strcasestr(line, "Self") || strcasestr(line, "Count"));
}

static bool detect(const char *head, size_t size)
{
	LINE_SCANNER(scanner, head, size);
	for (char *line; (line = line_scanner_next(&scanner));) {
		if (is_heading(line))
			return true;
	}
	return false;
}

struct instruments_reader {
	struct indented_tree tree;
	enum comma_meaning comma;
	bool has_unit;

	size_t column_count; /* 0 until the heading. */
	size_t symbol_column;
	size_t total_column;
	size_t self_column; /* These two may be NO_COLUMN. */
	size_t events_column;
	const struct amount_unit *heading_unit;
};

static void reader_deinit(struct instruments_reader *reader)
{
	indented_tree_deinit(&reader->tree);
}

/* Undoes the quoting that a spreadsheet adds. */
static char *unquote(char *cell)
{
	size_t length = strlen(cell);
	if (length < 2 || cell[0] != '"' || cell[length - 1] != '"')
		return cell;
	size_t kept = 0;
	for (size_t i = 1; i + 1 < length; i += 1 + (cell[i] == '"'))
		cell[kept++] = cell[i];
	cell[kept] = '\0';
	return cell;
}

/* The last cell takes what is left. */
static size_t split_cells(char *line, char **cells, size_t most)
{
	size_t count = 0;
	while (line && count + 1 < most)
		cells[count++] = unquote(strsep(&line, "\t"));
	if (line)
		cells[count++] = unquote(line);
	return count;
}

/* The first column whose title starts with one of the words, which have spaces between them; or NO_COLUMN. */
static size_t find_column(char **titles, size_t count, const char *words)
{
	for (size_t i = 0; i < count; i++) {
		for (const char *word = words; *word && !strpbrk(titles[i], "%#");
		     word = skip_blanks(skip_word(word))) {
			if (strncasecmp(skip_blanks(titles[i]), word, skip_word(word) - word) == 0)
				return i;
		}
	}
	return NO_COLUMN;
}

static struct error *read_heading(struct instruments_reader *reader, char *line)
{
	char *titles[MOST_COLUMNS];
	size_t count = reader->column_count = split_cells(line, titles, MOST_COLUMNS);
	indented_tree_close(&reader->tree, 0);
	reader->symbol_column = find_column(titles, count, "Symbol");
	reader->self_column = find_column(titles, count, "Self");
	reader->events_column = find_column(titles, count, "Count");
	reader->total_column = find_column(titles, count, "Weight Running Bytes Cycles Total");
	if (count < 2 || reader->symbol_column == NO_COLUMN)
		return import_error(reader->tree.import,
				    "the columns are not separated by tabs, as Instruments copies them\n"
				    "Paste the copy into a plain text editor, or use pbpaste.");
	if (reader->total_column == NO_COLUMN)
		reader->total_column = reader->symbol_column == 0;
	const char *bracket = reader->self_column == NO_COLUMN ? NULL : strchr(titles[reader->self_column], '(');
	reader->heading_unit = bracket ? find_unit(bracket + 1) : NULL;
	return NULL;
}

/* A percentage always has one decimal, so it shows which mark the writer's locale uses. */
static void learn_decimal_mark(struct instruments_reader *reader, const char *cell)
{
	const char *percent = strchr(cell, '%');
	while (percent && percent > cell && (is_digit(percent[-1]) || is_blank(percent[-1])))
		percent--;
	if (reader->comma == COMMA_UNKNOWN && percent && percent > cell && strchr(".,", percent[-1]))
		reader->comma = percent[-1] == ',' ? COMMA_DECIMAL : COMMA_GROUPS;
}

/* The unit of a number that has none beside it: the heading's, or else that of the row's total. */
static const struct amount_unit *implied_unit(const struct instruments_reader *reader, const char *total)
{
	const struct amount_unit *unit = find_unit(total + strspn(total, " .,0123456789"));
	return reader->heading_unit ? reader->heading_unit : unit ? unit : &bare_count;
}

/* Sets `weight` below 0 if the cell holds no amount. */
static struct error *parse_amount(struct instruments_reader *reader, const char *cell, const char *total,
				  double *weight)
{
	struct import *import = reader->tree.import;
	cell = skip_blanks(cell);
	char *end;
	double number;
	enum number_kind kind = scan_number(cell, reader->comma, &end, &number);
	if (kind == NUMBER_AMBIGUOUS)
		return import_ambiguous_number(import, cell);
	*weight = kind == NUMBER_OK || (cell[0] == '-' && !is_digit(cell[1])) ? 0 : -1;
	if (kind == NUMBER_NONE || number == 0)
		return NULL;

	const char *word = skip_blanks(end);
	const struct amount_unit *unit = *word && !is_digit(*word) ? find_unit(word) : implied_unit(reader, total);
	if (!unit || (reader->has_unit && unit->unit != import->profile->unit)) {
		*weight = -1;
		return NULL;
	}
	profile_set_unit(import->profile, unit->unit, NULL);
	reader->has_unit = true;
	*weight = round(number * unit->scale);
	return NULL;
}

/* "server (4041)" and "Main Thread  0x1a2b", if they have only each other above them. */
static bool is_thread_row(const struct instruments_reader *reader, const char *name)
{
	const struct indented_tree *tree = &reader->tree;
	if (tree->open.count && tree->import->profile->frames.items[VEC_LAST(&tree->open)->frame].kind != FRAME_THREAD)
		return false;
	const char *last = strrchr(name, ' ');
	if (!last)
		return false;
	last++;
	return (last[0] == '(' && is_digit(last[1]) && text_equal(skip_digits(last + 1), ")")) ||
	       (text_starts_with(last, "0x") && !*skip_hex_digits(last + 2));
}

static struct error *read_row(struct instruments_reader *reader, char **cells)
{
	struct import *import = reader->tree.import;
	char *symbol = cells[reader->symbol_column];
	struct indented_row row = { .indent = indent_width(symbol),
				    .includes_callees = reader->self_column == NO_COLUMN };
	const char *total = cells[reader->total_column];
	const char *amount = row.includes_callees ? total : cells[reader->self_column];
	symbol = skip_blanks(symbol);
	learn_decimal_mark(reader, total);
	TRY(parse_amount(reader, amount, total, &row.weight));
	if (row.weight < 0) {
		/* The row stays, so that those under it keep their callers. */
		import_complain(import, "a weight that cannot be read", amount);
		row.weight = 0;
	}
	char *end;
	if (reader->events_column == NO_COLUMN ||
	    !scan_number(skip_blanks(cells[reader->events_column]), reader->comma, &end, &row.events))
		row.events = 0;

	indented_tree_close(&reader->tree, row.indent);
	struct frame frame = { .name = symbol, .kind = is_thread_row(reader, symbol) ? FRAME_THREAD : FRAME_USER };
	if (text_ends_with(symbol, " [inlined]")) {
		cut_text(symbol, strrchr(symbol, ' '));
		frame.kind = FRAME_INLINED;
	}
	row.frame = frame.kind == FRAME_THREAD ? profile_thread(import->profile, symbol) : import_frame(import, frame);
	return indented_tree_add(&reader->tree, row);
}

static struct error *read_line(void *state, char *line)
{
	struct instruments_reader *reader = state;
	if (is_heading(line))
		return read_heading(reader, line);
	if (!reader->column_count || !*line || is_shell_prompt(line))
		return NULL;
	char *cells[MOST_COLUMNS];
	size_t count = split_cells(line, cells, reader->column_count);
	/* Empty cells at the end went with the line's trailing blanks. */
	for (size_t i = count; i < reader->column_count; i++)
		cells[i] = cells[count - 1] + strlen(cells[count - 1]);
	if (*skip_blanks(cells[reader->symbol_column]))
		return read_row(reader, cells);
	import_complain(reader->tree.import, "a row with no symbol", line);
	return NULL;
}

static struct error *read_instruments(struct import *import)
{
	AUTO(reader_deinit)
	struct instruments_reader reader = { .tree.import = import, .comma = import->options->comma };
	TRY(import_each_line(import, read_line, &reader));
	if (!reader.column_count)
		return error_new("the line of column headings, with Symbol Name in it, is missing");
	indented_tree_close(&reader.tree, 0);
	return NULL;
}

const struct format format_instruments = {
	.name = "instruments",
	.title = "an Instruments Deep Copy",
	.detect = detect,
	.read = read_instruments,
};
