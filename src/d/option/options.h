/* The options of a D session, as set by -x, `#pragma D option` and setopt(). */
#pragma once

#include "base/error.h"
#include "d/lang/lang.h"

/* The version of the D language that dowse answers to. */
#define D_VERSION_MAJOR 1
#define D_VERSION_MINOR 19

/* A size in bytes, or a period in nanoseconds. */
struct quantity {
	uint64_t value;
	bool is_set; /* By the user. Otherwise `value` is the default. */
};

enum buffer_policy { BUFFER_SWITCH, BUFFER_FILL, BUFFER_RING };
enum evaluation_time { EVAL_EXEC, EVAL_PREINIT, EVAL_POSTINIT, EVAL_MAIN, EVAL_PREEXEC };
enum probe_shift { SHIFT_SAFE, SHIFT_NONE, SHIFT_FAR };
enum async_bodies { BODIES_PROBE, BODIES_SKIP, BODIES_STEP };
enum output_encoding { ENCODING_DEFAULT, ENCODING_ASCII, ENCODING_UTF8 };

enum { ALL_CPUS = -1, DEFAULT_SWITCHRATE_NS = 100 * 1000 * 1000 };

/* Each field has the name of its option. */
struct d_options {
	/* strsize, destructive, zdefs, the data model, the preprocessor... Copy it to the host after each change. */
	struct lang_options lang;

	struct quantity aggsize;
	struct quantity bufsize;
	struct quantity dynvarsize;
	struct quantity scratchsize;
	struct quantity specsize;
	enum buffer_policy bufpolicy;
	uint32_t nspec;
	uint32_t stackframes;
	uint32_t ustackframes;
	int32_t cpu;

	struct quantity aggrate;
	struct quantity statusrate;
	struct quantity switchrate;

	enum evaluation_time evaltime; /* All but the last mean the same. */
	enum probe_shift probeshift;
	enum async_bodies asyncbodies;
	bool resultonce;
	bool followchildren;
	bool droptags;
	bool mangled;
	bool noerror; /* Faults fire ERROR, but print no message. */
	/* Of setenv and unsetenv, in order, for launched programs: "NAME=VALUE" sets, and "NAME" removes. */
	struct string_list environment;
	bool has_launched; /* So it is too late to change the environment. */

	bool agghist;
	bool aggpack;
	bool aggskipzero;
	bool aggsortkey;
	bool aggsortrev;
	bool aggzoom;
	bool flowindent;
	bool noblankline;
	bool quiet;
	bool rawbytes;
	uint32_t aggsortkeypos;
	uint32_t aggsortpos;
	uint32_t stackindent;
	enum output_encoding encoding;
	const char *oformat; /* "text", "json", or the name of a profile format. */

	struct arena arena;
};

void d_options_init(struct d_options *options);
void d_options_deinit(struct d_options *options);

enum option_time { OPTION_BEFORE_TRACING, OPTION_WHILE_TRACING };

/*
 * `value` is NULL if none was given. The message is "failed to set option 'NAME' to 'VALUE': REASON". An error leaves
 * the option as it was.
 */
MUST_USE struct error *d_options_set(struct d_options *options, const char *name, const char *value,
				     enum option_time time);
/* The same for "NAME" or "NAME=VALUE", before tracing. */
MUST_USE struct error *d_options_assign(struct d_options *options, const char *assignment);

/* "4096", "64k", "4m", "1g", "1t" */
MUST_USE bool parse_size(const char *text, uint64_t *bytes);
/*
 * "10ms", "1sec", "997hz" and so on. A bare number is a frequency, as in `profile-997`. "0" gives a period of 0, and so
 * does a frequency above 1 GHz.
 */
MUST_USE bool parse_rate(const char *text, uint64_t *period_ns);
