/*
 * Which CPUs there are. A virtual machine may allow for hundreds that it does not have, so memory is sized by those
 * that are online, and more can come at any time.
 */
#pragma once

#include "system/kernel/perf_event.h"

/* In ascending order. */
MUST_USE struct error *online_cpus(struct int_list *out);
/* One more than the highest number that a CPU can ever have. */
MUST_USE struct error *possible_cpus(size_t *count);
/*
 * Numbers the online CPUs from 0 without gaps, as indexes into memory of which each has a part. The other CPUs below
 * `count` are spread over the same indexes, so a part must be claimed before it is used.
 */
void index_cpus(const struct int_list *online, uint16_t *indexes, size_t count);

/* A descriptor that is readable when the kernel has announced a device, such as a CPU. -1 where it cannot be heard. */
int hotplug_listen(void);
/* Adds the CPUs that have come online since the last call. Returns whether any may have come or gone. */
bool hotplug_read(int fd, struct int_list *came_online);
