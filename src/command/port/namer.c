/* Without elfutils, a recording is named by the symbols that it holds. */
#ifndef __linux__

#include "record/namer.h"

struct namer *namer_for_saved_files(UNUSED const struct namer_options *options)
{
	return NULL;
}

#endif
