#include "command/cli/trace_flags.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>

#include "base/text.h"
#include "system/process/launch.h"

/* The leading dash has operands returned in their place, as the flag 1, so that flags may follow them. */
#define SHORT_FLAGS "-:3:6:aAb:c:CD:ef:FGhHi:I:lL:m:n:o:Op:P:qs:SU:vVwx:X:Z"

enum { FLAG_OPERAND = 1, FLAG_HELP = UCHAR_MAX + 1, FLAG_VERSION, FLAG_ROOT, FLAG_AS_ROOT, FLAG_ENVIRONMENT };

static const struct option long_flags[] = {
	{ "help", no_argument, NULL, FLAG_HELP },
	{ "version", no_argument, NULL, FLAG_VERSION },
	{ "root", optional_argument, NULL, FLAG_ROOT },
	{ "as-root", no_argument, NULL, FLAG_AS_ROOT },
	{ "environment", required_argument, NULL, FLAG_ENVIRONMENT },
	{ 0 },
};

/* Flags that are another spelling of -x. */
static const char *const option_names[] = {
	['b'] = "bufsize", ['C'] = "cpp",	  ['D'] = "define", ['F'] = "flowindent",
	['H'] = "cpphdrs", ['I'] = "incdir",	  ['L'] = "libdir", ['q'] = "quiet",
	['U'] = "undef",   ['w'] = "destructive", ['X'] = "stdc",   ['Z'] = "zdefs",
};

static struct error *set_mode(struct trace_flags *flags, enum trace_mode mode)
{
	if (flags->mode != MODE_TRACE && flags->mode != mode)
		return error_usage("only one of -G, -h, -l and -V can be given at a time");
	flags->mode = mode;
	return NULL;
}

static struct error *add_program(struct trace_flags *flags, struct d_program program)
{
	ARENA_PUSH(&flags->arena, &flags->job.programs, program);
	return NULL;
}

static struct error *add_specifier(struct trace_flags *flags, const char *text, enum probe_field last_field)
{
	return add_program(flags, (struct d_program){ .text = text, .last_field = last_field });
}

static struct error *add_command(struct trace_flags *flags, const char *command)
{
	char **argv;
	TRY(launch_split_words(&flags->arena, command, &argv));
	ARENA_PUSH(&flags->arena, &flags->job.targets, { .argv = argv });
	return NULL;
}

static struct error *add_process(struct trace_flags *flags, const char *text)
{
	char *end;
	long pid = strtol(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || pid < 1 || pid > INT_MAX)
		return error_new("invalid pid: %s", text);
	ARENA_PUSH(&flags->arena, &flags->job.targets, { .pid = (pid_t)pid });
	return NULL;
}

static struct error *set_data_model(struct trace_flags *flags, int first_digit, const char *rest)
{
	if (!text_equal(rest, first_digit == '3' ? "2" : "4"))
		return error_usage("illegal option -- %c%s", first_digit, rest);
	flags->options.lang.ilp32 = first_digit == '3';
	return NULL;
}

static struct error *apply_flag(struct trace_flags *flags, int flag, const char *value)
{
	switch (flag) {
	case 'P':
		return add_specifier(flags, value, PROBE_PROVIDER);
	case 'm':
		return add_specifier(flags, value, PROBE_MODULE);
	case 'f':
		return add_specifier(flags, value, PROBE_FUNCTION);
	case 'n':
		return add_specifier(flags, value, PROBE_NAME);
	case 'i':
		return add_specifier(flags, value, PROBE_ID);
	case 's':
		return add_program(flags, (struct d_program){ .path = value });
	case 'c':
		return add_command(flags, value);
	case 'p':
		return add_process(flags, value);
	case 'l':
		return set_mode(flags, MODE_LIST);
	case 'h':
		return set_mode(flags, MODE_HEADER);
	case 'G':
		return set_mode(flags, MODE_OBJECT);
	case 'V':
	case FLAG_VERSION:
		return set_mode(flags, MODE_VERSION);
	case '3':
	case '6':
		return set_data_model(flags, flag, value);
	case 'x':
		return d_options_assign(&flags->options, value);
	case 'a':
	case 'A':
		return error_new("-%c is for anonymous tracing, which dowse does not have", flag);
	case 'O':
		/* FreeBSD's flag for structured output to include the aggregations at exit, as it always does here. */
		return NULL;
	case FLAG_ROOT:
		flags->root.sudo_flags = value ?: "";
		return NULL;
	case FLAG_AS_ROOT:
		flags->root.as_root = true;
		return NULL;
	case FLAG_ENVIRONMENT:
		flags->root.environment = value;
		return NULL;
	case FLAG_OPERAND:
		ARENA_PUSH(&flags->arena, &flags->job.arguments, value);
		return NULL;
	default:
		return d_options_set(&flags->options, option_names[flag], value, OPTION_BEFORE_TRACING);
	}
}

/* Makefiles that were written for SystemTap's dtrace give -fPIC to -G and -h, though what they write has no code. */
static bool is_compiler_flag(const char *word, char **argv)
{
	if (!text_equal(word, "-fPIC") && !text_equal(word, "-fpic"))
		return false;
	while (*argv && !text_equal(*argv, "-G") && !text_equal(*argv, "-h"))
		argv++;
	return *argv != NULL;
}

static struct error *parse_words(struct trace_flags *flags, int argc, char **argv)
{
	for (int flag; (flag = getopt_long(argc, argv, SHORT_FLAGS, long_flags, NULL)) != -1;) {
		if (flag == FLAG_HELP) {
			flags->mode = MODE_HELP;
			return NULL;
		}
		if (flag == ':' && optopt < FLAG_HELP)
			return error_usage("option requires an argument -- %c", optopt);
		if (flag == '?' && optopt && optopt < FLAG_HELP)
			return error_usage("illegal option -- %c", optopt);
		if (flag == '?' || flag == ':')
			return error_usage("illegal option %s", argv[optind - 1]);

		if (flag == 'f' && is_compiler_flag(argv[optind - 1], argv))
			continue;
		if (flag == 'o')
			ARENA_PUSH(&flags->arena, &flags->outputs, optarg);
		else if (flag == 'e')
			flags->compiles_only = true;
		else if (flag == 'S')
			flags->disassembles = true;
		else if (flag == 'v')
			flags->verbose = true;
		else
			TRY(apply_flag(flags, flag, optarg));
	}
	for (int i = optind; i < argc; i++)
		TRY(apply_flag(flags, FLAG_OPERAND, argv[i]));
	return NULL;
}

/* Linux passes all that follows the interpreter on a #! line as one word, such as "-q -s". */
static bool is_interpreter_line(const char *word)
{
	const char *last = word + strlen(word);
	while (last > word && !isblank((unsigned char)last[-1]))
		last--;
	return word[0] == '-' && last[0] == '-' && (text_ends_with(last, "s") || text_ends_with(last, "s\r")) &&
	       (last > word || strchr(word, '\r'));
}

struct error *trace_flags_parse(struct trace_flags *flags, int argc, char **argv)
{
	*flags = (struct trace_flags){
		.job = { .options = &flags->options, .ends_at_first_signal = true, .prints_as_dtrace = true }
	};
	d_options_init(&flags->options);
	ARENA_PUSH(&flags->arena, &flags->job.arguments, argv[0]);

	VEC(char *) words = { 0 };
	for (int i = 0; i < argc; i++) {
		if (i != 1 || argc < 3 || !is_interpreter_line(argv[i])) {
			ARENA_PUSH(&flags->arena, &words, argv[i]);
			continue;
		}
		char **parts;
		TRY(launch_split_words(&flags->arena, arena_strndup(&flags->arena, argv[i], strcspn(argv[i], "\r")),
				       &parts));
		for (; *parts; parts++)
			ARENA_PUSH(&flags->arena, &words, *parts);
	}
	ARENA_PUSH(&flags->arena, &words, NULL);
	flags->words = words.items + 1;
	TRY(parse_words(flags, (int)words.count - 1, words.items));
	/* Under a plain sudo, -c runs its command as root, as in DTrace. */
	flags->job.as_sudo_user = flags->root.sudo_flags && !flags->root.as_root;
	return NULL;
}

void trace_flags_deinit(struct trace_flags *flags)
{
	d_options_deinit(&flags->options);
	arena_deinit(&flags->arena);
}
