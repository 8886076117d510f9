#include "binary/symbol/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf plain = { 0 };
	demangle_or_copy(&plain, (const char *)data, size);
	return 0;
}
