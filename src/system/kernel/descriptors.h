/* Living within the limit on open files. */
#pragma once

#include "base/error.h"

/* Raises the soft limit to the hard one. False if that changes nothing. */
bool raise_descriptor_limit(void);
/* The hard limit. */
uint64_t descriptor_limit(void);
/* Fails with EMFILE unless enough are left to open the programs, libraries and debug files that stacks lead to. */
MUST_USE struct error *require_spare_descriptors(void);
/* Whether a descriptor that was just opened is so near the limit that it should not be kept for long. */
bool descriptor_is_scarce(int fd);
