/* Following a thread that maps other memory over its code, until the copy there is free of breakpoints. */
#pragma once

#include "system/process/holder_follow.h"

/* As follow_thread(). `handle` hears of each stretch of code that was replaced, and need not wait. */
void follow_move(const struct hold_request *request, held_handler *handle, void *context);
