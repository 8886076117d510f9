/* What the doctor has found. Checks add to a report, and it is written as text or as JSON. */
#pragma once

#include "base/buf.h"
#include "command/doctor/binary.h"

enum severity {
	SEVERITY_OK,
	SEVERITY_NOTE,	  /* Worth knowing. */
	SEVERITY_WARNING, /* Something is limited, or fails in other tools. */
	SEVERITY_PROBLEM, /* Tracing or profiling fails. */
};

struct finding {
	const char *check; /* Stable: "capabilities", "provider.fbt". */
	enum severity severity;
	const char *seen;
	const char *why; /* These two are NULL where there is nothing to fix. */
	const char *fix;
};

/* One program of a launch chain. */
struct link {
	const char *name;
	const char *built_for; /* "universal", "x86_64 only"... */
	const char *forced;    /* By `arch`, or NULL. */
	const char *runs_as;   /* NULL if it cannot start, or if there is no telling. */
	const char *remark;    /* Or NULL. */
	bool is_to_blame;
};

/* The findings about one subject: the machine, a program, a chain or a message. */
struct section {
	const char *subject;
	VEC(const struct binary *) files;
	VEC(struct link) chain;
	VEC(struct finding) findings;
};

/* Strings are in `arena`, or static. They may hold any bytes. */
struct doctor_report {
	struct arena arena;
	const struct host *host;
	VEC(struct section) sections;
	const char *check; /* The name that new findings get. */
};

void doctor_report_deinit(struct doctor_report *report);
void report_begin(struct doctor_report *report, const char *subject);
/* The section that was begun last. */
struct section *report_section(const struct doctor_report *report);
/* Adds what was seen. The result is valid until the next finding is added. */
struct finding *report_add(struct doctor_report *report, enum severity severity, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Adds and frees an error. Its first line is what was seen; the others, if there are any, replace `fix`. */
struct finding *report_add_error(struct doctor_report *report, enum severity severity, struct error *error,
				 const char *why, const char *fix);
void finding_advise(struct finding *finding, const char *why, const char *fix);
size_t report_count(const struct doctor_report *report, enum severity severity);
const char *severity_name(enum severity severity);

#define REPORT_TEXT(report, ...) arena_printf(&(report)->arena, __VA_ARGS__)

void report_write_text(const struct doctor_report *report, bool in_color, struct buf *out);
void report_write_json(const struct doctor_report *report, struct buf *out);
