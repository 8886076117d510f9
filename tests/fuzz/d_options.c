/* Each line is the text of one -x. setopt() can be given strings from a traced process. */
#include "base/text.h"
#include "d/option/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO(d_options_deinit) struct d_options options;
	d_options_init(&options);
	for (char *rest = text; rest;)
		error_free(d_options_assign(&options, strsep(&rest, "\n")));
	return 0;
}
