#include "system/kernel/tracepoint.h"

#include <bpf/bpf.h>
#include <errno.h>

struct error *tracepoint_attach(const char *name, int program_fd, int *link)
{
	*link = bpf_raw_tracepoint_open(name, program_fd);
	if (*link >= 0)
		return NULL;
	if (errno != ENOENT)
		return error_errno(errno, "cannot attach to the tracepoint %s", name);

	struct error *error = error_new("this kernel has no tracepoint %s", name);
	error->code = ENOENT;
	return error;
}
