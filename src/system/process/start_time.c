#include "system/process/start_time.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum { START_TIME_FIELD = 22, STAT_SIZE_MAX = 1 << 16 };

uint64_t process_start_ns(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
	AUTO_BUF struct buf stat = { 0 };
	error_free(file_read_all(path, STAT_SIZE_MAX, &stat));
	const char *at = strrchr(buf_text(&stat), ')');
	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;
	uint64_t boot = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
	return boot + strtoull(at, NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}
