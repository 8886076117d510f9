#include "d/option/options.h"

#include <ctype.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

struct d_option;

struct setting {
	struct d_options *options;
	const struct d_option *option;
	const char *value; /* NULL if none was given. */
	void *field;
};

struct d_option {
	const char *name;
	struct error *(*set)(const struct setting *setting);
	size_t offset;
	bool is_dynamic;    /* May change while tracing. */
	uint32_t low, high; /* The range of a number. */
	const char *text;   /* For a choice, the words in the order of their values; for a list, each item's prefix. */
};

static struct error *invalid(const char *expected)
{
	return error_new("Invalid value for specified option (expected %s)", expected);
}

/* The position of `word` among words with a bar between them, or -1. */
static int word_index(const char *words, const char *word)
{
	size_t length = strlen(word);
	for (int index = 0; *words; index++) {
		size_t size = strcspn(words, "|");
		if (size == length && strncasecmp(words, word, length) == 0)
			return index;
		words += size + (words[size] == '|');
	}
	return -1;
}

static struct error *set_flag(const struct setting *setting)
{
	bool *flag = setting->field;
	const char *value = setting->value;
	uint64_t number;
	if (!value || word_index("yes|enable|enabled|true|on|set", value) >= 0)
		*flag = true;
	else if (!*value || word_index("no|disable|disabled|false|off|unset", value) >= 0)
		*flag = false;
	else if (parse_size(value, &number))
		*flag = number != 0;
	else
		return invalid("yes or no");
	return NULL;
}

/* The probes that a script names may be in a program that only a child will run. */
static struct error *follow_children(const struct setting *setting)
{
	TRY(set_flag(setting));
	setting->options->lang.zdefs |= setting->options->followchildren;
	return NULL;
}

static struct error *set_number(const struct setting *setting)
{
	const struct d_option *option = setting->option;
	uint64_t number;
	if (!setting->value || !parse_size(setting->value, &number) || number < option->low || number > option->high) {
		AUTO_FREE char *range = xasprintf("a number from %u to %u", option->low, option->high);
		return invalid(range);
	}
	if (setting->field)
		*(uint32_t *)setting->field = number;
	return NULL;
}

static struct error *set_size(const struct setting *setting)
{
	uint64_t bytes;
	if (!setting->value || !parse_size(setting->value, &bytes))
		return invalid("a size such as 512k or 16m");
	*(struct quantity *)setting->field = (struct quantity){ bytes, true };
	return NULL;
}

static struct error *set_rate(const struct setting *setting)
{
	uint64_t period;
	if (!setting->value || !parse_rate(setting->value, &period))
		return invalid("a rate such as 10hz or 100ms");
	if (setting->field)
		*(struct quantity *)setting->field = (struct quantity){ period, true };
	return NULL;
}

static struct error *set_choice(const struct setting *setting)
{
	int index = setting->value ? word_index(setting->option->text, setting->value) : -1;
	if (index < 0)
		return invalid(setting->option->text);
	if (setting->field)
		*(unsigned *)setting->field = index;
	return NULL;
}

static struct error *set_text(const struct setting *setting)
{
	if (!setting->value || !*setting->value)
		return invalid("a name");
	*(const char **)setting->field = arena_strdup(&setting->options->arena, setting->value);
	return NULL;
}

static struct error *add_to_list(const struct setting *setting)
{
	if (!setting->value || !*setting->value)
		return invalid("a name");
	struct arena *arena = &setting->options->arena;
	struct string_list *list = setting->field;
	ARENA_PUSH(arena, list, arena_printf(arena, "%s%s", setting->option->text, setting->value));
	return NULL;
}

static struct error *list_headers(const struct setting *setting)
{
	ARENA_PUSH(&setting->options->arena, &setting->options->lang.cpp_arguments, "-H");
	return NULL;
}

static struct error *change_environment(const struct setting *setting)
{
	if (setting->options->has_launched)
		return error_new("Option cannot be used from within a D program (give it with -x)");
	return add_to_list(setting);
}

static struct error *set_variable(const struct setting *setting)
{
	const char *equals = setting->value ? strchr(setting->value, '=') : NULL;
	return equals && equals != setting->value ? change_environment(setting) : invalid("NAME=VALUE");
}

static struct error *unset_variable(const struct setting *setting)
{
	return setting->value && strchr(setting->value, '=') ? invalid("a name") : change_environment(setting);
}

/* A script may ask for any version of D up to ours; it sees the whole language either way. */
static struct error *check_version(const struct setting *setting)
{
	unsigned long parts[3] = { 0 };
	size_t count = 0;
	const char *at = setting->value ? setting->value : "";
	while (count < ARRAY_LEN(parts) && isdigit((unsigned char)*at)) {
		char *end;
		parts[count++] = strtoul(at, &end, 10);
		at = end + (*end == '.' && isdigit((unsigned char)end[1]));
	}
	if (count == 0 || *at)
		return error_new("Improperly formatted version string");
	if (parts[0] != D_VERSION_MAJOR || parts[1] > D_VERSION_MINOR)
		return error_new("Requested version is not supported by compiler");
	return NULL;
}

static struct error *ignore(UNUSED const struct setting *setting)
{
	return NULL;
}

#define FIELD(name) offsetof(struct d_options, name)
#define NO_FIELD SIZE_MAX
#define DYNAMIC .is_dynamic = true
#define RANGE(from, to) .low = (from), .high = (to)

static const struct d_option all_options[] = {
	{ "agghist", set_flag, FIELD(agghist), DYNAMIC },
	{ "aggpack", set_flag, FIELD(aggpack), DYNAMIC },
	{ "aggrate", set_rate, FIELD(aggrate), DYNAMIC },
	{ "aggsize", set_size, FIELD(aggsize) },
	{ "aggskipzero", set_flag, FIELD(aggskipzero), DYNAMIC },
	{ "aggsortkey", set_flag, FIELD(aggsortkey), DYNAMIC },
	{ "aggsortkeypos", set_number, FIELD(aggsortkeypos), DYNAMIC, RANGE(0, INT32_MAX) },
	{ "aggsortpos", set_number, FIELD(aggsortpos), DYNAMIC, RANGE(0, INT32_MAX) },
	{ "aggsortrev", set_flag, FIELD(aggsortrev), DYNAMIC },
	{ "aggzoom", set_flag, FIELD(aggzoom), DYNAMIC },
	{ "argref", set_flag, FIELD(lang.argref) },
	{ "bufpolicy", set_choice, FIELD(bufpolicy), .text = "switch|fill|ring" },
	{ "bufsize", set_size, FIELD(bufsize) },
	{ "cpp", set_flag, FIELD(lang.cpp) },
	{ "cpphdrs", list_headers, NO_FIELD },
	{ "cpppath", set_text, FIELD(lang.cpp_path) },
	{ "cpu", set_number, FIELD(cpu), RANGE(0, UINT16_MAX) },
	{ "defaultargs", set_flag, FIELD(lang.defaultargs) },
	{ "define", add_to_list, FIELD(lang.cpp_arguments), .text = "-D" },
	{ "destructive", set_flag, FIELD(lang.destructive) },
	{ "droptags", set_flag, FIELD(droptags) },
	{ "dynvarsize", set_size, FIELD(dynvarsize) },
	{ "empty", set_flag, FIELD(lang.empty) },
	{ "encoding", set_choice, FIELD(encoding), .text = "default|ascii|utf8" },
	{ "errtags", set_flag, FIELD(lang.errtags) },
	{ "flowindent", set_flag, FIELD(flowindent), DYNAMIC },
	{ "followchildren", follow_children, FIELD(followchildren) },
	{ "incdir", add_to_list, FIELD(lang.cpp_arguments), .text = "-I" },
	{ "libdir", add_to_list, FIELD(lang.library_folders), .text = "" },
	{ "mangled", set_flag, FIELD(mangled) },
	{ "noblankline", set_flag, FIELD(noblankline) },
	{ "noerror", set_flag, FIELD(noerror) },
	{ "nolibs", set_flag, FIELD(lang.nolibs) },
	{ "nspec", set_number, FIELD(nspec), RANGE(0, UINT16_MAX) },
	{ "oformat", set_text, FIELD(oformat) },
	{ "probeshift", set_choice, FIELD(probeshift), .text = "safe|none|far" },
	{ "quiet", set_flag, FIELD(quiet), DYNAMIC },
	{ "rawbytes", set_flag, FIELD(rawbytes), DYNAMIC },
	{ "asyncbodies", set_choice, FIELD(asyncbodies), .text = "probe|skip|step" },
	{ "resultonce", set_flag, FIELD(resultonce) },
	{ "scratchsize", set_size, FIELD(scratchsize) },
	{ "setenv", set_variable, FIELD(environment), .text = "" },
	{ "specsize", set_size, FIELD(specsize) },
	{ "stackframes", set_number, FIELD(stackframes), RANGE(1, UINT16_MAX) },
	{ "stackindent", set_number, FIELD(stackindent), DYNAMIC, RANGE(0, 1000) },
	{ "statusrate", set_rate, FIELD(statusrate) },
	{ "strsize", set_number, FIELD(lang.strsize), RANGE(1, INT32_MAX) },
	{ "switchrate", set_rate, FIELD(switchrate), DYNAMIC },
	{ "undef", add_to_list, FIELD(lang.cpp_arguments), .text = "-U" },
	{ "unsetenv", unset_variable, FIELD(environment), .text = "" },
	{ "ustackframes", set_number, FIELD(ustackframes), RANGE(1, UINT16_MAX) },
	{ "version", check_version, NO_FIELD },
	{ "zdefs", set_flag, FIELD(lang.zdefs) },

	/* These tune parts of DTrace that dowse does not have. They are accepted so that scripts run unchanged. */
	{ "amin", ignore, NO_FIELD },
	{ "buflimit", set_number, NO_FIELD, RANGE(1, 99) },
	{ "bufresize", set_choice, NO_FIELD, .text = "auto|manual" },
	{ "cleanrate", set_rate, NO_FIELD },
	{ "disallow_dsym", ignore, NO_FIELD },
	{ "evaltime", set_choice, FIELD(evaltime), .text = "exec|preinit|postinit|main|preexec" },
	{ "iregs", set_number, NO_FIELD, RANGE(1, INT32_MAX) },
	{ "jstackframes", set_number, NO_FIELD, RANGE(0, INT32_MAX) },
	{ "jstackstrsize", set_number, NO_FIELD, RANGE(0, INT32_MAX) },
	{ "kdefs", ignore, NO_FIELD },
	{ "knodefs", ignore, NO_FIELD },
	{ "late", set_choice, NO_FIELD, .text = "dynamic|static" },
	{ "lazyload", ignore, NO_FIELD },
	{ "linkmode", set_choice, NO_FIELD, .text = "kernel|primary|dynamic|static" },
	{ "nojtanalysis", ignore, NO_FIELD },
	{ "pgmax", set_number, NO_FIELD, RANGE(0, INT32_MAX) },
	{ "preallocate", ignore, NO_FIELD },
	{ "stacksymbols", ignore, NO_FIELD, DYNAMIC },
	{ "stdc", set_choice, NO_FIELD, .text = "a|c|s|t" },
	{ "strip", ignore, NO_FIELD },
	{ "temporal", ignore, NO_FIELD },
	{ "tregs", set_number, NO_FIELD, RANGE(1, INT32_MAX) },
	{ "udefs", ignore, NO_FIELD },
	{ "unodefs", ignore, NO_FIELD },
};

void d_options_init(struct d_options *options)
{
	*options = (struct d_options){
		.lang.strsize = 256,
		.aggsize.value = 512 << 20,
		.bufsize.value = 4 << 20,
		.scratchsize.value = 64 << 10,
		.specsize.value = 32 << 10,
		.nspec = 1,
		.stackframes = 127,
		.ustackframes = 1024,
		.cpu = ALL_CPUS,
		.aggrate.value = NS_PER_SECOND,
		.statusrate.value = NS_PER_SECOND,
		.switchrate.value = DEFAULT_SWITCHRATE_NS,
		.stackindent = 14,
		.oformat = "text",
	};
}

void d_options_deinit(struct d_options *options)
{
	arena_deinit(&options->arena);
}

static struct error *set_by_name(struct d_options *options, const char *name, const char *value, enum option_time time)
{
	struct suggestion suggestion = { .name = name };
	for (const struct d_option *option = all_options; option < all_options + ARRAY_LEN(all_options); option++) {
		if (!text_equal(option->name, name)) {
			suggestion_offer(&suggestion, option->name);
			continue;
		}
		if (time == OPTION_WHILE_TRACING && !option->is_dynamic)
			return error_new("Operation illegal when tracing is active");
		void *field = option->offset == NO_FIELD ? NULL : (char *)options + option->offset;
		return option->set(&(struct setting){ options, option, value, field });
	}
	if (suggestion.best)
		return error_new("Invalid option name (did you mean '%s'?)", suggestion.best);
	return error_new("Invalid option name");
}

struct error *d_options_set(struct d_options *options, const char *name, const char *value, enum option_time time)
{
	struct error *error = set_by_name(options, name, value, time);
	if (value)
		return error_wrap(error, "failed to set option '%s' to '%s'", name, value);
	return error_wrap(error, "failed to set option '%s'", name);
}

struct error *d_options_assign(struct d_options *options, const char *assignment)
{
	size_t length = strcspn(assignment, "=");
	AUTO_FREE char *name = xstrndup(assignment, length);
	return d_options_set(options, name, assignment[length] ? assignment + length + 1 : NULL, OPTION_BEFORE_TRACING);
}
