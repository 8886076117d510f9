#include "command/doctor/host.h"

#include "base/text.h"
#include "system/process/apple.h"

#if defined(__APPLE__)
#define THIS_SYSTEM SYSTEM_MACOS
#elif defined(__FreeBSD__)
#define THIS_SYSTEM SYSTEM_FREEBSD
#else
#define THIS_SYSTEM SYSTEM_LINUX
#endif

#ifdef __aarch64__
enum { BUILT_FOR_ARM = true };
#else
enum { BUILT_FOR_ARM = false };
#endif

/* Two rows for each system, in its order. */
static const struct host hosts[] = {
	{ "linux-x86_64", SYSTEM_LINUX, "x86_64" },	{ "linux-arm64", SYSTEM_LINUX, "arm64" },
	{ "macos-x86_64", SYSTEM_MACOS, "x86_64" },	{ "macos-arm64", SYSTEM_MACOS, "arm64" },
	{ "freebsd-x86_64", SYSTEM_FREEBSD, "x86_64" }, { "freebsd-arm64", SYSTEM_FREEBSD, "arm64" },
};

const struct host *host_here(void)
{
	bool is_arm = BUILT_FOR_ARM;
#ifdef __APPLE__
	is_arm = is_arm || apple_has_arm_cpu(); /* dowse itself may be running under Rosetta. */
#endif
	return &hosts[2 * THIS_SYSTEM + is_arm];
}

struct error *host_by_name(const char *name, const struct host **out)
{
	AUTO_BUF struct buf names = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
		if (text_equal(hosts[i].name, name)) {
			*out = &hosts[i];
			return NULL;
		}
		buf_printf(&names, "%s%s", i ? ", " : "", hosts[i].name);
	}
	return error_usage("there is no host called '%s'; choose from %s", name, names.data);
}

bool host_has_rosetta(const struct host *host)
{
	return host->system == SYSTEM_MACOS && text_equal(host->cpu, "arm64");
}
