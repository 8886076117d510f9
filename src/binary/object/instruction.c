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
