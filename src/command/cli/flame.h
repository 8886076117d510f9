/* What other commands need to know about `dowse flame`. */
#pragma once

#include "base/error.h"

/* Whether `word`, such as "-F" or "--title", is an option of `dowse flame` that takes the next word as its value. */
bool flame_option_takes_value(const char *word);
/* Finds the mistakes in the arguments of command_flame() without acting on them. The command is to follow later. */
MUST_USE struct error *flame_check_options(int argc, char **argv);
