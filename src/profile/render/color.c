/*
 * The palettes have the names and meanings of flamegraph.pl's and inferno's. Each is made of shades: ranges of hue and
 * lightness that are all light enough for dark text. A function's place in its range comes from its name, so that it
 * looks the same in every picture.
 */
#include "profile/render/color.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/render/name_file.h"

struct shade {
	double hue[2]; /* In degrees. */
	double saturation;
	double lightness[2];
};

static const struct shade hot = { { 8, 46 }, 0.94, { 0.62, 0.70 } };
static const struct shade red = { { -4, 8 }, 0.85, { 0.66, 0.76 } };
static const struct shade orange = { { 24, 36 }, 0.92, { 0.56, 0.68 } };
static const struct shade yellow = { { 46, 56 }, 0.80, { 0.54, 0.68 } };
static const struct shade green = { { 100, 135 }, 0.55, { 0.56, 0.72 } };
static const struct shade mem = { { 105, 175 }, 0.58, { 0.52, 0.68 } };
static const struct shade aqua = { { 172, 190 }, 0.58, { 0.54, 0.70 } };
static const struct shade blue = { { 205, 228 }, 0.82, { 0.68, 0.78 } };
static const struct shade io = { { 210, 250 }, 0.72, { 0.70, 0.80 } };
static const struct shade purple = { { 270, 300 }, 0.62, { 0.70, 0.80 } };

enum { COLOR_NOT_CODE = 0xd8d4cf, COLOR_UNCHANGED = 0xe6e3df, COLOR_GREW = 0xf4604f, COLOR_SHRANK = 0x5596f0 };

static const uint32_t state_colors[STATES] = {
	[STATE_NONE] = COLOR_NOT_CODE, [STATE_QUEUED] = 0xc9a2f2,   [STATE_RUNNING] = 0xf4765a,
	[STATE_BLOCKED] = 0xa3adc2,    [STATE_RUNNABLE] = 0xf58fc6, [STATE_IN_PROBES] = COLOR_NOT_CODE,
};

static bool has_any(const char *name, const char *const *parts)
{
	for (; *parts; parts++) {
		if (strstr(name, *parts))
			return true;
	}
	return false;
}

#define HAS_ANY(name, ...) has_any(name, (const char *[]){ __VA_ARGS__, NULL })

static const struct shade *choose_hot(const struct frame *frame)
{
	if (frame->kind == FRAME_WAKER || frame->kind == FRAME_FUTURE)
		return &aqua;
	return frame->kind == FRAME_KERNEL ? &blue : &hot;
}

static const struct shade *choose_chain(const struct frame *frame)
{
	return frame->kind == FRAME_WAKER ? &aqua : &blue;
}

/* What a language's runtime stands on: the kernel, C++ and C. */
static const struct shade *choose_native(const struct frame *frame)
{
	return frame->kind == FRAME_KERNEL ? &orange : strstr(frame->name, "::") ? &yellow : &red;
}

static const struct shade *choose_java(const struct frame *frame)
{
	if (frame->kind == FRAME_INLINED)
		return &aqua;
	return frame->kind == FRAME_JIT || HAS_ANY(frame->name, "/", ":::", "java.") ? &green : choose_native(frame);
}

static const struct shade *choose_js(const struct frame *frame)
{
	if (HAS_ANY(frame->name, ".js", ".mjs", ".cjs", ".ts"))
		return &green;
	bool is_builtin = frame->kind == FRAME_JIT || (strchr(frame->name, ':') && !strstr(frame->name, "::"));
	return is_builtin ? &aqua : choose_native(frame);
}

static const struct shade *choose_perl(const struct frame *frame)
{
	return HAS_ANY(frame->name, "Perl", ".pl") ? &green : choose_native(frame);
}

static const struct shade *choose_python(const struct frame *frame)
{
	if (HAS_ANY(frame->name, "site-packages", "dist-packages"))
		return &aqua;
	if (HAS_ANY(frame->name, "lib/python", "<built-in", "<method", "<frozen"))
		return &yellow;
	return frame->kind == FRAME_KERNEL ? &orange : &red;
}

static const struct shade *choose_rust(const struct frame *frame)
{
	const char *path = frame->name + strspn(frame->name, "<&");
	if (text_starts_with(path, "core::") || text_starts_with(path, "std::") || text_starts_with(path, "alloc::"))
		return &orange;
	return strstr(path, "::") ? &aqua : &yellow;
}

static const struct background {
	const char *name;
	uint32_t top, bottom;
} backgrounds[] = {
	{ "yellow", 0xfffefb, 0xfdf5dc },
	{ "blue", 0xfdfdff, 0xe9edfc },
	{ "green", 0xfcfefc, 0xe6f6e6 },
	{ "grey", 0xfcfcfc, 0xececec },
};

/* The first is the default. Each has one shade, or a function that chooses. */
static const struct palette {
	const char *name;
	const char *background;
	const struct shade *shade;
	const struct shade *(*choose)(const struct frame *frame);
} palettes[] = {
	{ "hot", "yellow", .choose = choose_hot },
	{ "mem", "green", &mem },
	{ "io", "blue", &io },
	{ "wakeup", "blue", &aqua },
	{ "chain", "blue", .choose = choose_chain },
	{ "java", "yellow", .choose = choose_java },
	{ "js", "yellow", .choose = choose_js },
	{ "perl", "yellow", .choose = choose_perl },
	{ "python", "yellow", .choose = choose_python },
	{ "rust", "yellow", .choose = choose_rust },
	{ "red", "grey", &red },
	{ "green", "grey", &green },
	{ "blue", "grey", &blue },
	{ "aqua", "grey", &aqua },
	{ "yellow", "grey", &yellow },
	{ "purple", "grey", &purple },
	{ "orange", "grey", &orange },
};

static struct error *find_palette(const char *name, const struct palette **out)
{
	AUTO_BUF struct buf names = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(palettes); i++) {
		*out = &palettes[i];
		if (!name || text_equal(name, palettes[i].name))
			return NULL;
		buf_printf(&names, "%s%s", i ? ", " : "", palettes[i].name);
	}
	return error_hint(error_usage("unknown palette '%s'", name), "the palettes are %s", buf_text(&names));
}

/* Reads "#rrggbb" or "rgb(R,G,B)". */
static bool parse_color(const char *text, uint32_t *out)
{
	unsigned r = 0;
	unsigned g = 0;
	unsigned b = 0;
	int length = 0;
	if (text[0] == '#' && strspn(text + 1, "0123456789abcdefABCDEF") == 6)
		sscanf(text, "#%2x%2x%2x%n", &r, &g, &b, &length);
	else
		sscanf(text, "rgb(%3u ,%3u ,%3u )%n", &r, &g, &b, &length);
	*out = r << 16 | g << 8 | b;
	return length && !text[length] && (r | g | b) <= 0xff;
}

static struct error *find_background(const char *name, uint32_t out[2])
{
	for (size_t i = 0; i < ARRAY_LEN(backgrounds); i++) {
		if (text_equal(text_equal(name, "gray") ? "grey" : name, backgrounds[i].name)) {
			out[0] = backgrounds[i].top;
			out[1] = backgrounds[i].bottom;
			return NULL;
		}
	}
	if (!parse_color(name, &out[0]))
		return error_usage("the background '%s' is not yellow, blue, green, grey or #rrggbb", name);
	out[1] = out[0];
	return NULL;
}

static struct error *read_fixed_color(void *fixed, char *line)
{
	/* The last arrow: a name may hold one too. */
	char *arrow = strrchr(line, '>');
	uint32_t color = 0;
	if (!arrow || arrow == line || arrow[-1] != '-' || !parse_color(arrow + 1, &color))
		return error_new("expected NAME->rgb(R,G,B)");
	table_insert(fixed, line, arrow - 1 - line, NULL)->number = color;
	return NULL;
}

struct error *painter_init(struct painter *painter, const struct render_options *options)
{
	*painter =
		(struct painter){ .options = options, .seed = options->random ? monotonic_ns() : 0, .match = 0xd98cff };
	TRY(find_palette(options->palette, &painter->palette));
	TRY(find_background(options->background ?: painter->palette->background, painter->background));
	if (options->search_color && !parse_color(options->search_color, &painter->match))
		return error_usage("the search colour '%s' is not #rrggbb", options->search_color);
	if (options->palette_file && access(options->palette_file, F_OK) == 0)
		return name_file_read(options->palette_file, read_fixed_color, &painter->fixed);
	return NULL;
}

void painter_deinit(struct painter *painter)
{
	table_deinit(&painter->fixed);
}

static double between(double from, double to, double share)
{
	return from + (to - from) * share;
}

static uint32_t blend(uint32_t from, uint32_t to, double share)
{
	uint32_t color = 0;
	for (int shift = 0; shift < 24; shift += 8)
		color |= (uint32_t)lround(between(from >> shift & 0xff, to >> shift & 0xff, share)) << shift;
	return color;
}

/* The conversion that CSS defines for hsl(). */
static uint32_t from_hsl(double hue, double saturation, double lightness)
{
	static const int offsets[] = { 0, 8, 4 };
	double chroma = saturation * MIN(lightness, 1 - lightness);
	uint32_t color = 0;
	for (size_t i = 0; i < ARRAY_LEN(offsets); i++) {
		double sector = fmod(offsets[i] + 12 + hue / 30, 12);
		double level = lightness - chroma * fmax(-1, fmin(fmin(sector - 3, 9 - sector), 1));
		color = color << 8 | (uint32_t)lround(level * 255);
	}
	return color;
}

/* A number from 0 to 1. FNV-1a, because the values of base/hash.h may change between releases. */
static double scatter(const char *name, size_t length, uint64_t seed)
{
	const uint64_t prime = 0x100000001b3;
	uint64_t hash = 0xcbf29ce484222325 ^ seed;
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ (unsigned char)name[i]) * prime;
	return (double)(uint16_t)((hash ^ hash >> 32) * prime >> 24) / UINT16_MAX;
}

static bool is_code(const struct frame *frame)
{
	static const char *const placeholders[] = { "-", "--", "all", "[truncated]", "[unknown]" };
	for (size_t i = 0; i < ARRAY_LEN(placeholders); i++) {
		if (text_equal(frame->name, placeholders[i]))
			return false;
	}
	return frame->kind != FRAME_THREAD;
}

uint32_t painter_color(const struct painter *painter, const struct frame *frame)
{
	enum { HASHED_PREFIX = 3 };
	size_t length = strlen(frame->name);
	const struct table_entry *fixed = table_find(&painter->fixed, frame->name, length);
	if (fixed)
		return fixed->number;
	if (frame->kind == FRAME_STATE)
		return state_colors[frame_state_of(frame->name)];
	if (!is_code(frame))
		return COLOR_NOT_CODE;

	const struct shade *shade = painter->palette->shade ?: painter->palette->choose(frame);
	double hue = scatter(frame->name, painter->options->hash ? MIN(length, HASHED_PREFIX) : length, painter->seed);
	double lightness = scatter(frame->name, length, ~painter->seed);
	uint32_t color = from_hsl(between(shade->hue[0], shade->hue[1], hue), shade->saturation,
				  between(shade->lightness[0], shade->lightness[1], lightness));
	return frame->kind == FRAME_INLINED ? blend(color, 0xffffff, 0.35) : color;
}

uint32_t painter_change_color(const struct painter *painter, double before, double after)
{
	if (before == after)
		return COLOR_UNCHANGED;
	bool is_red = (after > before) != painter->options->negate;
	return blend(COLOR_UNCHANGED, is_red ? COLOR_GREW : COLOR_SHRANK,
		     sqrt(fabs(after - before) / fmax(before, after)));
}

bool color_is_dark(uint32_t color)
{
	return 0.3 * (color >> 16) + 0.59 * (color >> 8 & 0xff) + 0.11 * (color & 0xff) < 128;
}
