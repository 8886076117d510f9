#include "d/d.h"

u64 firing_timestamp(u64 offset);

/* A firing is a pause too, so within one the clock runs with `timestamp`, and the firing holds their difference. */
NOINLINE u64 firing_pause_time(u64 offset)
{
	const u64 difference = firing_at(offset)->pause_time;
	return difference ? firing_timestamp(offset) + difference : 0;
}
