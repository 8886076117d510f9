/* The checks. Each is one file with one function, and one row of a table in doctor.c. */
#pragma once

#include "command/doctor/program.h"
#include "command/doctor/report.h"

typedef void machine_check(struct doctor_report *report);
typedef void program_check(struct doctor_report *report, const struct program *program);

/* linux/ */
machine_check check_capabilities, check_container, check_seccomp, check_lockdown, check_paranoid, check_ptrace,
	check_btf, check_features, check_providers, check_linux_samplers;
/* macos/ and freebsd/ */
machine_check check_sip, check_rosetta, check_xcode, check_dtrace;
/* program/ */
program_check check_architecture, check_libraries, check_unwind_data, check_frame_pointers, check_symbols,
	check_debug_info, check_probes, check_setuid, check_process;

/* Says what is wrong with a library, as in "3%"; or returns NULL if nothing is. */
typedef const char *library_judge(struct arena *arena, const struct binary *library);

/* The libraries that `judge` finds fault with, as in "libc.so.6 (3%), libm.so.6 (0%)"; or NULL. */
const char *faulty_libraries(struct doctor_report *report, const struct program *program, library_judge *judge);
/* "a, b, c, d, e and 7 more" */
const char *short_list(struct doctor_report *report, const struct string_list *items);
/* How to get a program for the host's own CPU. */
const char *rebuild_advice(struct doctor_report *report);
