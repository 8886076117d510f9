/*
 * The option parser of the subcommands. A table describes each option once, for parsing and for --help.
 *
 *	static const struct option_spec specs[] = {
 *		{ "freq", 'F', option_unsigned, offsetof(struct flame, hz), "HZ", "Samples a second [997]" },
 *		{ "root", 0, option_flag, offsetof(struct flame, root), NULL, "Run the program as root" },
 *		{ 0 },
 *	};
 *	struct option_group groups[] = { { "Recording", specs, &flame }, OUTPUT_OPTION_GROUPS(&flame.output), { 0 } };
 *	struct command_line line = { .name = "flame", .usage = "[OPTIONS] -- COMMAND...", .groups = groups };
 *	TRY(options_parse(&line, &arena, argc, argv));
 *	if (line.showed_help)
 *		return NULL;
 *
 * It takes --name VALUE, --name=VALUE, -n VALUE, -nVALUE and bundles such as -vq. -h and --help are built in.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct option_value {
	const char *text;    /* NULL for an option that takes none. Lives as long as argv. */
	void *field;	     /* The group's target plus the option's offset. */
	struct arena *arena; /* For lists. */
};

/* An error need not name the option: the parser adds that. */
typedef struct error *option_setter(const struct option_value *value);

option_setter option_flag;     /* bool: sets it */
option_setter option_clear;    /* bool: clears it */
option_setter option_text;     /* const char * */
option_setter option_list;     /* struct string_list: one more item for each use */
option_setter option_unsigned; /* unsigned, above 0 */
option_setter option_number;   /* double, 0 or more */
option_setter option_duration; /* uint64_t nanoseconds, above 0: "10" (seconds), "1.5s", "200ms", "2m", "1h" */
option_setter option_ignored;  /* Accepted for the sake of another tool's users. */
/* const char *: "" if the option is given with no value */
option_setter option_optional_text;

struct option_spec {
	const char *name; /* Without dashes. Aliases follow after bars: "image-width|width". NULL ends a table. */
	char letter;	  /* Or 0. */
	option_setter *set;
	size_t offset;
	const char *value; /* Its name in the help; NULL if there is none; "[NAME]" if it may be left out. */
	const char *help;  /* Wrapped when shown. NULL hides the option. */
};

/* Where two groups have one name or letter, the earlier wins. */
struct option_group {
	const char *title;
	const struct option_spec *specs; /* NULL ends a list of groups. */
	void *target;
};

struct option_match {
	const struct option_spec *spec; /* NULL if there is none. */
	void *target;
};

struct command_line {
	const char *name;    /* "flame", shown as "dowse flame". One that has a space is shown as it is. */
	const char *usage;   /* What follows the name; one line for each form. */
	const char *summary; /* Shown before the options. May be NULL. */
	const char *footer;  /* Shown after them, as it is. May be NULL. */
	const struct option_group *groups;
	bool operand_ends_options; /* For a command to run, whose own options must be left alone. */

	/* Results. */
	struct string_list operands;	/* In the arena, followed by a NULL, so that a tail of it can go to exec. */
	VEC(struct option_match) given; /* In the arena. */
	size_t before_dashes;		/* How many operands came before "--": all of them if there was none. */
	bool showed_help;		/* The help went to stdout, and the command has nothing more to do. */
};

/* argv[0] is skipped. Errors are usage errors. */
MUST_USE struct error *options_parse(struct command_line *line, struct arena *arena, int argc, char **argv);
/* Whether `word`, such as "-F" or "--title", is an option whose value is the word after it. */
bool options_take_next_word(const struct option_group *groups, const char *word);
