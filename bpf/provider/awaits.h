/* Chains of awaits: see src/trace/provider/async/chains.h. */
#pragma once

#include "runtime.h"

u64 awaits_walk(u64 row, u64 future, u64 bias);
