/* Where other code comes into the middle of a function, as glibc's mempcpy() does into memcpy(). */
#pragma once

#include "trace/provider/user/body.h"

/* Whether a symbol, or a direct jump or call from outside, leads into `window`. The first use reads all the code. */
bool entrances_has(const struct body *body, struct code_range window);
