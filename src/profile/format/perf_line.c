#include "profile/format/perf_line.h"

#include "base/clock.h"
#include "profile/format/scan.h"

/* The end of the time field, such as "12.345678:", that starts at `at`; or NULL. */
static char *scan_time(char *at, uint64_t *time_ns)
{
	uint64_t seconds;
	char *mark = scan_unsigned(at, &seconds);
	if (!mark || (*mark != '.' && *mark != ','))
		return NULL;
	uint64_t fraction = 0;
	char *end = scan_unsigned(mark + 1, &fraction);
	if (!end || *end != ':' || (end[1] && !is_blank(end[1])))
		return NULL;
	for (ptrdiff_t digits = end - mark - 1; digits < 9; digits++)
		fraction *= 10;
	*time_ns = seconds * NS_PER_SECOND + fraction;
	return end + 1;
}

static char *last_word(char *text, char *end)
{
	while (end > text && !is_blank(end[-1]))
		end--;
	return end;
}

static bool is_cpu(const char *word)
{
	return word[0] == '[' && is_digit(word[1]) && text_equal(skip_digits(word + 1), "]");
}

static bool is_ids(const char *word)
{
	for (int part = 0; part < 2; part++) {
		word += *word == '-';
		if (!is_digit(*word))
			return false;
		word = skip_digits(word);
		if (*word != '/')
			break;
		word++;
	}
	return !*word;
}

/* The fields before `end`, taken from the right because a thread's name may hold anything. */
static void parse_thread(char *text, char *end, struct perf_header *out)
{
	end = cut_text(text, end);
	if (is_cpu(last_word(text, end)))
		end = cut_text(text, last_word(text, end));
	char *ids = last_word(text, end);
	bool has_ids = is_ids(ids);
	if (has_ids && ids > text)
		cut_text(text, ids - 1);
	out->ids = has_ids ? ids : "";
	out->comm = has_ids && ids == text ? "" : text;
}

static const char *plain_event(char *event)
{
	char *slash = strchr(event, '/');
	char *last_slash = strrchr(event, '/');
	if (slash != last_slash) {
		*last_slash = '\0';
		char *first_term = slash + 1;
		size_t length = strcspn(first_term, ",=");
		/* The terms may name the event, as in cpu/cycles,period=9/, or only set it up, as in cycles/period=9/.
		 */
		if (first_term[length] == '=' || !length) {
			*slash = '\0';
		} else {
			first_term[length] = '\0';
			event = first_term;
		}
	}
	char *colon = strrchr(event, ':');
	if (colon && !colon[1 + strspn(colon + 1, "ukhpPGHSDIWebR")])
		*colon = '\0';
	return event;
}

static void parse_event(char *text, struct perf_header *out)
{
	char *end = skip_word(text);
	out->event = "";
	out->rest = text;
	if (end > text && end[-1] == ':') {
		end[-1] = '\0';
		out->event = plain_event(text);
		out->rest = skip_blanks(end);
	}
}

bool perf_parse_timed_header(char *line, struct perf_header *out)
{
	char *text = skip_blanks(line);
	char *time = text;
	char *at;
	while (!(at = scan_time(time, &out->time_ns))) {
		time = skip_blanks(skip_word(time));
		if (!*time)
			return false;
	}
	at = skip_blanks(at);
	char *end = scan_unsigned(at, &out->period);
	/* With neither period nor event, a sample's address comes here, and may have no letter in it. */
	char *next = end ? skip_blanks(end) : NULL;
	out->has_period = end && (!*end || (is_blank(*end) && (skip_word(next)[-1] == ':' || perf_is_frame(next))));
	parse_event(out->has_period ? next : at, out);
	parse_thread(text, time, out);
	return true;
}

void perf_parse_bare_header(char *line, struct perf_header *out)
{
	*out = (struct perf_header){ 0 };
	char *event = line;
	while (*event && (event == line || skip_word(event)[-1] != ':'))
		event = skip_blanks(skip_word(event));
	parse_event(event, out);

	/* One number is a thread's id. Of two before an event, the second is the period. */
	char *end = *out->event ? cut_text(line, event - 1) : event;
	char *period = last_word(line, end);
	if (*out->event && period > line && scan_unsigned(period, &out->period) == end) {
		char *before = period;
		while (before > line && is_blank(before[-1]))
			before--;
		char saved = *before;
		*before = '\0';
		out->has_period = is_ids(last_word(line, before)) || is_cpu(last_word(line, before));
		*before = saved;
		end = out->has_period ? before : end;
	}
	parse_thread(line, end, out);
}

bool perf_is_frame(const char *line)
{
	const char *address = skip_blanks(line);
	const char *end = skip_hex_digits(address);
	return end > address && end - address <= PERF_ADDRESS_DIGITS && (!*end || is_blank(*end));
}

static enum frame_kind kind_of(const char *address, const char *module)
{
	bool is_high = perf_is_kernel_address(address, skip_hex_digits(address));
	const char *file = path_basename(module);
	if (text_equal(module, "inlined"))
		return FRAME_INLINED;
	if (is_high || text_starts_with(module, "[kernel") || text_starts_with(file, "vmlinux"))
		return FRAME_KERNEL;
	if ((text_starts_with(file, "perf-") && text_ends_with(file, ".map")) || text_starts_with(file, "jitted-") ||
	    text_starts_with(module, "[JIT]"))
		return FRAME_JIT;
	return FRAME_USER;
}

struct frame perf_parse_frame(char *line)
{
	char *address = skip_blanks(line);
	char *symbol = skip_blanks(skip_hex_digits(address));
	const char *module = cut_module(symbol);
	struct frame frame = { .name = symbol, .kind = kind_of(address, module ? module : "") };
	if (module && frame.kind != FRAME_INLINED && !text_equal(module, "[unknown]"))
		frame.module = module;
	cut_offset(symbol);
	char *version = strstr(symbol, "@@");
	if (version)
		*version = '\0';
	if (text_equal(symbol, "[unknown]"))
		frame.name = NULL;
	return frame;
}

bool perf_parse_source(char *line, struct frame *frame)
{
	char *place = skip_blanks(line);
	char *end = place + strlen(place);
	bool is_inlined = text_ends_with(place, " (inlined)");
	if (is_inlined)
		end -= strlen(" (inlined)");
	char *digits = end;
	while (digits > place && is_digit(digits[-1]))
		digits--;
	bool has_line = digits < end && digits > place && digits[-1] == ':';
	if (place == line || end == place || !(has_line || end[-1] == ']'))
		return false;
	*end = '\0';
	frame->line = cut_line_number(place);
	frame->file = frame->line ? place : NULL;
	if (is_inlined)
		frame->kind = FRAME_INLINED;
	return true;
}
