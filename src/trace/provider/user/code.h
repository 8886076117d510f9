/* Decoding a stretch of a module's code. */
#pragma once

#include "binary/object/instruction.h"
#include "trace/provider/user/frames.h"

struct instructions VEC_OF(struct instruction);

/* Adds the instructions of `range`, which is shortened if the code reads its end as data. */
MUST_USE bool code_decode(struct module *module, struct code_range *range, struct instructions *out);
/* The same, into an empty `out`. It also fails unless every jump within the range lands on an instruction. */
MUST_USE bool code_decode_whole(struct module *module, struct code_range *range, struct instructions *out);
/* Of instructions in order, the one that a jump to `address` lands on, or NULL. */
const struct instruction *code_find(const struct instruction *instructions, size_t count, uint64_t address);
