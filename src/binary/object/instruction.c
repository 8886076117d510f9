#include "binary/object/instruction.h"

#include <elf.h>

bool decode_next(struct decoder *decoder, struct instruction *out)
{
	*out = (struct instruction){ .address = decoder->address };
	bool is_decoded = decoder->machine == EM_AARCH64 ? decode_arm64(decoder, out) : decode_x86(decoder, out);
	if (!is_decoded || !reader_skip(&decoder->code, out->size))
		return false;
	decoder->address += out->size;
	return true;
}

bool instruction_follows_call(uint16_t machine, struct reader code)
{
	size_t shortest = machine == EM_AARCH64 ? 4 : 2, longest = machine == EM_AARCH64 ? 4 : 7;
	for (size_t size = shortest; size <= MIN(longest, reader_offset(&code)); size++) {
		struct decoder decoder = { .machine = machine, .code = reader_of(code.at - size, size) };
		struct instruction instruction;
		if (decode_next(&decoder, &instruction) && instruction.is_call && instruction.size == size)
			return true;
	}
	return false;
}
