/* Removes extensions whose high bytes nothing needs. */
#pragma once

#include "bpfgen/ir.h"

/* For a finished function. */
void ir_narrow(struct ir_function *ir);
