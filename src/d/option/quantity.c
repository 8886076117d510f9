/* Sizes and rates, as DTrace spells them. */
#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/clock.h"
#include "d/option/options.h"

struct unit {
	const char *suffix;
	const char *long_suffix;
	uint64_t scale;
};

static const struct unit size_units[] = {
	{ "", "", 1 },
	{ "k", "kb", 1ULL << 10 },
	{ "m", "mb", 1ULL << 20 },
	{ "g", "gb", 1ULL << 30 },
	{ "t", "tb", 1ULL << 40 },
	{ 0 },
};

static const struct unit time_units[] = {
	{ "ns", "nsec", 1 },
	{ "us", "usec", NS_PER_US },
	{ "ms", "msec", NS_PER_MS },
	{ "s", "sec", NS_PER_SECOND },
	{ "m", "min", NS_PER_SECOND * 60 },
	{ "h", "hour", NS_PER_SECOND * 60 * 60 },
	{ "d", "day", NS_PER_SECOND * 60 * 60 * 24 },
	{ 0 },
};

/* Returns what follows the number, or NULL if there is no number. */
static const char *split_number(const char *text, int base, uint64_t *number)
{
	if (!isdigit((unsigned char)*text))
		return NULL;
	char *suffix;
	errno = 0;
	*number = strtoull(text, &suffix, base);
	return errno ? NULL : suffix;
}

static bool apply_unit(uint64_t number, const char *suffix, const struct unit *units, uint64_t *out)
{
	for (const struct unit *unit = units; unit->suffix; unit++) {
		if (strcasecmp(suffix, unit->suffix) != 0 && strcasecmp(suffix, unit->long_suffix) != 0)
			continue;
		if (number > INT64_MAX / unit->scale)
			return false;
		*out = number * unit->scale;
		return true;
	}
	return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	uint64_t number;
	const char *suffix = split_number(text, 0, &number);
	return suffix && apply_unit(number, suffix, size_units, bytes);
}

bool parse_rate(const char *text, uint64_t *period_ns)
{
	uint64_t number;
	const char *suffix = split_number(text, 10, &number);
	if (!suffix)
		return false;
	if (*suffix && strcasecmp(suffix, "hz") != 0)
		return apply_unit(number, suffix, time_units, period_ns);
	*period_ns = number ? NS_PER_SECOND / number : 0;
	return true;
}
