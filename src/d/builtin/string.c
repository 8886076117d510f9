/* Subroutines on strings. */
#include "d/builtin/builtins.h"
#include "d/compile/lower.h"

const struct builtin builtin_strings[] = {
	SUBROUTINE("strlen", "size_t(string)", "string_length"),
	SUBROUTINE("strjoin", "string(string, string)", "d_strjoin"),
	SUBROUTINE("strchr", "string(string, char)", "d_strchr"),
	SUBROUTINE("strrchr", "string(string, char)", "d_strrchr"),
	SUBROUTINE("strstr", "string(string, string)", "d_strstr"),
	SUBROUTINE("strtok", "string(string, string)", "d_strtok", LOWER_FAULTS),
	SUBROUTINE("substr", "string(string, int, [int])", "d_substr", .parameter_count = 3, .fallback = INT32_MAX),
	SUBROUTINE("index", "int(string, string, [int])", "d_index", .parameter_count = 3, .fallback = 0),
	SUBROUTINE("rindex", "int(string, string, [int])", "d_rindex", .parameter_count = 3, .fallback = INT32_MAX),
	SUBROUTINE("toupper", "string(string)", "d_change_case", .parameter_count = 2, .fallback = 'a'),
	SUBROUTINE("tolower", "string(string)", "d_change_case", .parameter_count = 2, .fallback = 'A'),
	{ "strescape", BUILTIN_SUBROUTINE, "string(string)", .flags = BUILTIN_UNRESERVED,
	  .lowering = LOWERING("d_strescape") },
	SUBROUTINE("basename", "string(string)", "d_basename"),
	SUBROUTINE("dirname", "string(string)", "d_dirname"),
	SUBROUTINE("cleanpath", "string(string)", "d_cleanpath"),
	SUBROUTINE("json", "string(string, string)", "d_json"),
	SUBROUTINE("lltostr", "string(int64_t, [int])", "d_lltostr", LOWER_FAULTS, .parameter_count = 2,
		   .fallback = 10),
	SUBROUTINE("strtoll", "int64_t(string, [int])", "d_strtoll", LOWER_FAULTS, .parameter_count = 2,
		   .fallback = 10),
	SUBROUTINE("inet_ntoa", "string(void *)", "d_inet_ntoa", LOWER_FAULTS),
	SUBROUTINE("inet_ntoa6", "string(void *)", "d_inet_ntoa6", LOWER_FAULTS),
	SUBROUTINE("inet_ntop", "string(int, void *)", "d_inet_ntop", LOWER_FAULTS),
	{ 0 },
};
