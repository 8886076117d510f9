/* What a Mac says about itself. Its own tools are asked, so on another system the answers are simply no. Portable. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* True under Rosetta too, where uname(3) says x86_64. */
bool apple_has_arm_cpu(void);
bool apple_is_translating_us(void);
/* The path in XCTRACE, or else that of the selected Xcode. */
MUST_USE struct error *apple_find_xctrace(struct buf *out);
