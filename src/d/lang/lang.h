/*
 * The D front end: from text to a checked program. It needs no privileges, and learns about probes, options and the
 * kernel only through its host.
 *
 *	struct lang *lang = lang_new(&host);
 *	TRY(lang_add_script(lang, "a.d"));		Any number of these. Declarations and pragmas take effect here.
 *	TRY(lang_add_specifier(lang, text, PROBE_NAME));
 *	TRY(lang_check(lang, &program));		Matches probes, and checks the clauses.
 *
 * An error's first line is DTrace's ("failed to compile script a.d: line 3: ..."); the place, the source line and a
 * caret follow. After an error, only lang_free() may be called.
 */
#pragma once

#include "base/embedded.h"
#include "d/lang/builtin.h"

struct btf;

/* Read when needed, so the host keeps them current as pragmas set options. Zero is the default of each. */
struct lang_options {
	uint32_t strsize; /* 0 means 256. */
	bool ilp32;	  /* -32: long and pointers in D's own types take 4 bytes. Read once, by lang_new(). */
	bool destructive;
	bool defaultargs;
	bool argref;
	bool zdefs;
	bool empty;
	bool errtags;
	bool nolibs;
	bool cpp;
	const char *cpp_path;		  /* NULL means "cpp". */
	struct string_list cpp_arguments; /* Whole words, in order: "-DX=1", "-UX", "-Idir", "-H". */
	struct string_list library_folders;
};

/* One element of args[]. */
struct probe_argument {
	uint32_t index;		/* Of the raw argument that it comes from. */
	const char *native;	/* The raw argument's type in D, such as "struct task_struct *". */
	uint32_t native_btf_id; /* Or, with a NULL `native`, its id in the kernel's BTF. */
	const char *translated; /* The type that D sees through a translator, or NULL for the native one. */
};

/* Every callback may be NULL: options are then ignored, every description matches, and there is no kernel. */
struct lang_host {
	struct lang_options options;
	struct builtin_list builtins;
	const struct embedded_file *library; /* May be NULL. */
	struct string_list arguments;	     /* $0, $1... */
	int target;			     /* $target, or 0 if there is none. */
	bool definitions_only; /* For -h and -G: a probe's argument may have a type that is not declared. */

	/* `#pragma D option name=value`. `value` is NULL if there is no `=`. The message should name the option. */
	struct error *(*set_option)(struct lang_host *host, const char *name, const char *value);

	/*
	 * Called once for each description, in order, before its clause is checked. When nothing matches, set *count to
	 * 0 and perhaps *hint (to be freed; a whole line, such as "did you mean ...?"): the front end reports it,
	 * unless `zdefs` is set. An error is reported as an invalid description.
	 */
	struct error *(*match)(struct lang_host *host, const struct clause *clause,
			       const struct probe_description *description, size_t *count, char **hint);

	/*
	 * args[n] for the probes that the clause matched. The error says why there is none: its code is ERANGE if `n`
	 * is too large, and anything else if the probes disagree or have no types. The strings are copied at once.
	 */
	struct error *(*probe_argument)(struct lang_host *host, const struct clause *clause, uint32_t n,
					struct probe_argument *out);

	/* These two are called only if a program needs a kernel type or symbol. The BTF must outlive the front end. */
	struct error *(*kernel_btf)(struct lang_host *host, const struct btf **out);
	/* `module` is "" if the program gave none. */
	struct error *(*kernel_symbol)(struct lang_host *host, const char *module, const char *name, uint64_t *address);
};

/* The host must outlive the front end, and the front end every program, type and span that it made. */
NEVER_NULL struct lang *lang_new(struct lang_host *host);
void lang_free(struct lang *lang);

MUST_USE struct error *lang_add_script(struct lang *lang, const char *path);
/* A script that is already in memory. */
MUST_USE struct error *lang_add_script_text(struct lang *lang, const char *name, const char *text, size_t size);
MUST_USE struct error *lang_add_specifier(struct lang *lang, const char *text, enum probe_field last_field);

/* Reads the probe descriptions that `text` starts with, and gives what follows them. It adds nothing to the program. */
MUST_USE struct error *lang_read_descriptions(struct lang *lang, const char *text, struct probe_description_list *out,
					      const char **rest);

MUST_USE struct error *lang_check(struct lang *lang, const struct program **out);

/* An error about a place in the program, in the front end's form: for the back end's limits. */
NEW_ERROR lang_error(const struct lang *lang, struct span span, const char *tag, const char *format, ...)
	PRINTF_LIKE(4, 5);
