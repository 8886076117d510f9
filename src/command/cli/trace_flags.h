/* The command line of dtrace(1). */
#pragma once

#include "command/cli/root.h"
#include "command/cli/trace.h"

enum trace_mode { MODE_TRACE, MODE_LIST, MODE_HEADER, MODE_OBJECT, MODE_VERSION, MODE_HELP };

struct trace_flags {
	enum trace_mode mode;
	struct d_options options;
	struct trace_job job;	    /* Its arguments after $0 are the operands. */
	struct string_list outputs; /* -o */
	bool compiles_only;	    /* -e */
	bool disassembles;	    /* -S */
	bool verbose;		    /* -v */
	struct root_options root;
	char **words; /* After the first, with those of a #! line apart. */
	struct arena arena;
};

/* The flags must be deinitialized even after an error. */
MUST_USE struct error *trace_flags_parse(struct trace_flags *flags, int argc, char **argv);
void trace_flags_deinit(struct trace_flags *flags);

void trace_add_usage(struct buf *out, const char *name);
/* The subcommand that `word` is or was probably meant to be, or NULL. */
const char *trace_suggest_subcommand(const char *word);
