#include "trace/session/leases.h"

#include "base/clock.h"

/* A firing takes microseconds, unless it was preempted: perhaps by this very thread. */
enum { SPINS = 2000 };
#define PAUSE_NS (50 * NS_PER_US)

static uint64_t lease_of(const struct maps *maps, size_t frame)
{
	const struct layout *layout = &maps->layout;
	const struct firing *firing =
		(const void *)(maps->memory.data + layout->frames_offset + frame * layout->frame_size);
	return __atomic_load_n(&firing->lease, __ATOMIC_ACQUIRE);
}

bool leases_wait(const struct maps *maps, uint64_t timeout_ns)
{
	uint64_t start = monotonic_ns();
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (size_t frame = 0; frame < maps->layout.online_count * FRAMES_PER_CPU + maps->layout.pool_size; frame++) {
		uint64_t lease = lease_of(maps, frame);
		for (unsigned turn = 0; (lease & LEASE_FLAGS) == LEASE_HELD && lease_of(maps, frame) == lease; turn++) {
			if (turn < SPINS)
				continue;
			if (monotonic_ns() - start > timeout_ns)
				return false;
			nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
		}
	}
	return true;
}
