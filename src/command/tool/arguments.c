#include "command/tool/arguments.h"

#include "base/text.h"
#include "command/cli/trace.h"

/* What would end a field of a probe description, or start a macro or an escape. */
#define NOT_IN_MODULE " \t\n:,;{}\"'#$\\"
#define NOT_IN_FUNCTION NOT_IN_MODULE "/"

static const char *to_glob(struct arena *arena, const char *name, size_t length, const char *barred)
{
	char *glob = arena_alloc(arena, length + 1);
	char *end = glob;
	for (size_t i = 0; i < length; i++) {
		if (name[i] == ':' && name[i + 1] == ':') {
			*end++ = '.';
			i++;
		} else {
			*end++ = strchr(barred, name[i]) ? '?' : name[i];
		}
	}
	return glob;
}

const char *tool_module_glob(struct arena *arena, const char *name)
{
	return to_glob(arena, name, strlen(name), NOT_IN_MODULE "*[");
}

void tool_split_function(struct arena *arena, const char *pattern, struct tool_script *out)
{
	const char *separator = strpbrk(pattern, ":`");
	bool has_module = separator && !text_starts_with(separator, "::");
	const char *function = has_module ? separator + 1 : pattern;
	out->arguments[0] = to_glob(arena, pattern, has_module ? separator - pattern : 0, NOT_IN_MODULE);
	out->arguments[1] = to_glob(arena, function, strlen(function), NOT_IN_FUNCTION);
}

const char *tool_stack_count(const struct tool_flags *flags, struct arena *arena)
{
	return flags->has_profile ? ALL_STACKS : arena_printf(arena, "%u", flags->top ? flags->top : 10);
}

const char *tool_thread_key(const struct tool_flags *flags)
{
	return flags->thread_ids && !flags->no_threads ? ", " D_THREAD_WITH_IDS : "";
}
