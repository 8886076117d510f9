/* The three kinds of line in `perf script` output. Lines are tidied, and a parser that accepts one cuts it up. */
#pragma once

#include <string.h>

#include "profile/profile.h"

/* COMM [PID/]TID [[CPU]] TIME: [PERIOD] [EVENT:] [REST]. Any string may be empty. */
struct perf_header {
	const char *comm;
	const char *ids;
	uint64_t time_ns;
	bool has_period;
	uint64_t period;
	const char *event; /* Without modifiers or a PMU: "cycles" for cpu_core/cycles/uP. */
	char *rest;	   /* A tracepoint's payload, or the one frame of a sample that has no call graph. */
};

/* A header that has a time cannot be mistaken for anything else. */
MUST_USE bool perf_parse_timed_header(char *line, struct perf_header *out);
/* For output made with -F and no time field, where any line that is not indented is a header. */
void perf_parse_bare_header(char *line, struct perf_header *out);

enum { PERF_ADDRESS_DIGITS = 16 };

/* An address of all ones is not the kernel's, but where perf's unwinder gave up. */
static inline bool perf_is_kernel_address(const char *address, const char *end)
{
	return end - address == PERF_ADDRESS_DIGITS && memcmp(address, "ffff", 4) == 0 &&
	       memcmp(address, "ffffffffffffffff", PERF_ADDRESS_DIGITS) != 0;
}

/* ADDRESS [SYMBOL[+OFFSET]] [(MODULE)] */
bool perf_is_frame(const char *line);
struct frame perf_parse_frame(char *line);

/* FILE:LINE or MODULE[ADDRESS], then perhaps "(inlined)": -F +srcline puts it under a frame, which this amends. */
MUST_USE bool perf_parse_source(char *line, struct frame *frame);
