/* Which of the bytes that a function's size takes in are really its instructions. */
#pragma once

#include "trace/provider/user/body.h"

/* Removes from the body those that nothing shows to be. Returns why the rest cannot be trusted either, or NULL. */
const char *reach_sift(struct body *body);
