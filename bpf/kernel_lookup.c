/* The kernel's own name for an address. */
#include "abi/kernel_lookup.h"
#include "runtime.h"

/* dowse runs this with the address as its argument. */
u64 kernel_lookup(const struct bpf_raw_tracepoint_args *context)
{
	__u64 address = context->args[0];
	long size = bpf_snprintf(MAP_VALUE(char, kernel_lookup_text), KERNEL_LOOKUP_SIZE,
				 MAP_VALUE(char, kernel_lookup_format), &address, sizeof(address));
	return size > 0 && size <= KERNEL_LOOKUP_SIZE;
}
