#include "system/kernel/descriptors.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* Opening a file safely takes three for a moment, and two threads do it. */
enum { SPARE_DESCRIPTORS = 6 };
/* What a trace or a sampler may yet need, after it has opened its target's files. */
enum { RESERVED_DESCRIPTORS = 64 };

static struct rlimit current_limit(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	return limit;
}

bool raise_descriptor_limit(void)
{
	struct rlimit limit = current_limit();
	return limit.rlim_cur != limit.rlim_max &&
	       setrlimit(RLIMIT_NOFILE, &(struct rlimit){ .rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max }) ==
		       0;
}

uint64_t descriptor_limit(void)
{
	return current_limit().rlim_max;
}

struct error *require_spare_descriptors(void)
{
	int fds[SPARE_DESCRIPTORS];
	size_t count = 0;
	while (count < SPARE_DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	bool has_run_out = count < SPARE_DESCRIPTORS && errno == EMFILE;
	while (count)
		close(fds[--count]);
	return has_run_out ? error_errno(EMFILE, "no descriptors are left for reading programs") : NULL;
}

/* The kernel gives out the lowest free number. */
bool descriptor_is_scarce(int fd)
{
	return (uint64_t)fd + RESERVED_DESCRIPTORS >= current_limit().rlim_cur;
}
