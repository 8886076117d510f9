/* The argument text of a USDT note, for both machines. */
#include "binary/object/usdt.h"

static bool find_symbol(UNUSED struct usdt_place *place, const char *name, uint64_t *address)
{
	*address = strlen(name);
	return name[0] != 'x';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	struct usdt_argument arguments[FIRING_ARGS];
	usdt_parse_arguments(&(struct usdt_place){ EM_X86_64, 0x1000, find_symbol }, text, &arena, arguments);
	usdt_parse_arguments(&(struct usdt_place){ EM_AARCH64, 0x1000, find_symbol }, text, &arena, arguments);
	return 0;
}
