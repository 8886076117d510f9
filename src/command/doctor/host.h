/* The machine that files are judged for: this one, or the one that --host names. */
#pragma once

#include "base/error.h"

enum system { SYSTEM_LINUX, SYSTEM_MACOS, SYSTEM_FREEBSD };

struct host {
	const char *name; /* "macos-arm64" */
	enum system system;
	const char *cpu; /* "x86_64" or "arm64" */
};

const struct host *host_here(void);
MUST_USE struct error *host_by_name(const char *name, const struct host **out);
/* Whether it runs x86_64 programs by translating them. */
bool host_has_rosetta(const struct host *host);
