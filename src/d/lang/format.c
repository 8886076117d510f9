#include "d/lang/format.h"

#include <ctype.h>

#include "base/text.h"

/* Past this, one record could make the consumer print without end. */
#define FIELD_WIDTH_MAX (1 << 20)

static const char *read_flags(const char *at, struct format_item *item)
{
	static const char letters[] = "#0-+' @"; /* In the order of enum format_flag. */
	for (const char *letter; *at && (letter = strchr(letters, *at)); at++)
		item->flags |= 1U << (letter - letters);
	if (item->flags & FORMAT_LEFT)
		item->flags &= ~FORMAT_ZERO_PAD;
	return at;
}

/* `%@` is a flag, but it is written anywhere: %@10d, %10@d, %10.2@d. */
static const char *skip_aggregation_mark(const char *at, struct format_item *item)
{
	if (*at != '@')
		return at;
	item->flags |= FORMAT_AGGREGATION;
	return at + 1;
}

static const char *read_number(const char *at, unsigned dynamic_flag, struct format_item *item, int *number)
{
	if (*at == '*') {
		item->flags |= dynamic_flag;
		return at + 1;
	}
	for (*number = 0; isdigit((unsigned char)*at); at++)
		*number = MIN(*number * 10 + (*at - '0'), FIELD_WIDTH_MAX + 1);
	return at;
}

static bool takes_length(char conversion, const char *length)
{
	static const char *const integer_lengths[] = { "h", "hh", "l", "ll", "j", "z", "t" };
	for (size_t i = 0; i < ARRAY_LEN(integer_lengths); i++) {
		if (strchr("diouxX", conversion) && text_equal(length, integer_lengths[i]))
			return true;
	}
	if (strchr("eEfgG", conversion) && (text_equal(length, "L") || text_equal(length, "l")))
		return true;
	return !*length || (conversion == 'c' && (text_equal(length, "l") || text_equal(length, "w")));
}

/* Reads what follows a percent sign. */
static struct error *read_conversion(const char **cursor, unsigned pointer_size, struct format_item *item)
{
	const char *start = *cursor, *at = read_flags(start, item);
	if (*at == '?') {
		item->width = 2 * pointer_size;
		at++;
	} else {
		at = read_number(at, FORMAT_DYNAMIC_WIDTH, item, &item->width);
	}
	at = read_flags(at, item);
	if (*at == '.')
		at = read_number(at + 1, FORMAT_DYNAMIC_PRECISION, item, &item->precision);
	at = skip_aggregation_mark(at, item);
	size_t length = MIN(strspn(at, "hlLjztw"), sizeof(item->length) - 1);
	memcpy(item->length, at, length);
	at = skip_aggregation_mark(at + length, item);
	item->conversion = *at;

	if (!*at)
		return error_new("is cut short by the end of the format");
	if (*at == '$')
		return error_new("is positional (%%n$), which D does not allow");
	if (!strchr("aAcCdeEfgGikopsSTuxXY", *at) || !takes_length(*at, item->length))
		return error_new("is undefined: %%%.*s", (int)(at + 1 - start), start);
	if (item->width > FIELD_WIDTH_MAX || item->precision > FIELD_WIDTH_MAX)
		return error_new("is wider than %d characters", FIELD_WIDTH_MAX);
	*cursor = at + 1;
	return NULL;
}

struct error *format_parse(struct arena *arena, const char *text, unsigned pointer_size,
			   const struct print_format **out)
{
	struct print_format *format = ARENA_NEW(arena, struct print_format);
	format->text = text;
	while (*text) {
		AUTO_BUF struct buf literal = { 0 };
		for (; *text && (text[0] != '%' || text[1] == '%'); text += 1 + (*text == '%'))
			buf_putc(&literal, *text);
		struct format_item item = { .text = arena_strdup(arena, buf_text(&literal)), .precision = -1 };
		if (*text == '%') {
			text++;
			struct error *fault = read_conversion(&text, pointer_size, &item);
			if (fault) {
				struct error *error =
					error_new("format conversion #%zu %s", format->items.count + 1, fault->message);
				error_free(fault);
				return error;
			}
		}
		ARENA_PUSH(arena, &format->items, item);
	}
	*out = format;
	return NULL;
}
