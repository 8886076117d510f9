/* What the files that decode arm64 share. */
#pragma once

#include "binary/object/instruction.h"

enum { FRAME_POINTER = 29, LINK_REGISTER = 30, STACK_POINTER = 31, ZERO_REGISTER = 31 };

static inline uint32_t field(uint32_t word, unsigned low, unsigned width)
{
	return word >> low & ((1U << width) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
	int64_t sign = 1 << (width - 1);
	return (field(word, low, width) ^ sign) - sign;
}
