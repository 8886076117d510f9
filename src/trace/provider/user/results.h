/* The sites of the probes that fire when a function is left: `return`, `result` and `unseen`. */
#pragma once

#include "trace/provider/user/body.h"
#include "trace/provider/user/sites.h"

void results_add_returns(struct hook *hook, const struct probe *probe, const struct body *body);
void results_add(struct hook *hook, const struct probe *probe, const struct body *body);
void results_add_unseen(struct hook *hook, const struct probe *probe, const struct body *body);
