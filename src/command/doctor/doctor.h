/* The doctor's examinations. Each adds one section to a report whose `host` is set. */
#pragma once

#include "command/doctor/report.h"

void doctor_examine_machine(struct doctor_report *report);
void doctor_examine_program(struct doctor_report *report, const char *name);
void doctor_examine_process(struct doctor_report *report, pid_t pid);
/* Each word is a program, or "arch -x86_64" or "arch -arm64" for the next one. The error is a usage error. */
MUST_USE struct error *doctor_examine_chain(struct doctor_report *report, const struct string_list *words);
void doctor_examine_ancestors(struct doctor_report *report);
/* `message` is what another tool printed. */
void doctor_explain(struct doctor_report *report, struct reader message);

/* Adds the finding for a file that could not be read, and frees the error. */
void report_unreadable(struct doctor_report *report, struct error *error);
