/* `dowse latency`. */
#include "command/tool/arguments.h"

struct latency_flags {
	struct tool_flags common;
	const char *key;
};

#define FIELD(name) offsetof(struct latency_flags, name)

static const struct option_spec specs[] = {
	{ "key", 'k', option_text, FIELD(key), "EXPRESSION",
	  "Pair two probes by this D expression, such as arg0, rather than by thread" },
	ZDEFS_SPEC,
	CHILDREN_SPEC,
	{ 0 },
};

static struct error *choose(const struct tool_flags *flags, struct arena *arena, struct tool_script *out)
{
	const struct latency_flags *own = (const struct latency_flags *)flags;
	const struct string_list *operands = &flags->operands;
	if (operands->count == 0 || operands->count > 2)
		return error_usage("latency takes a function, or two probes");
	if (operands->count == 1 && own->key)
		return error_usage("--key is for the time between two probes");
	if (operands->count == 1) {
		out->name = "latency.d";
		tool_split_function(arena, operands->items[0], out);
		return NULL;
	}
	VEC_FOR (probe, operands) {
		if (!**probe || strpbrk(*probe, " \t\n{};\""))
			return error_usage("'%s' is not a probe description", *probe);
	}
	*out = (struct tool_script){ "latency-between.d",
				     { operands->items[0], operands->items[1], own->key ? own->key : "tid" } };
	return NULL;
}

const struct tool tool_latency = {
	.name = "latency",
	.operands = "[MODULE:]FUNCTION\nSTART-PROBE END-PROBE",
	.summary = "Show a histogram of how long a function takes, or of the time between two probes.",
	.flags_size = sizeof(struct latency_flags),
	.specs = specs,
	.choose = choose,
};
