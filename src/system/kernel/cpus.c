#include "system/kernel/cpus.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"

enum { KERNEL_UEVENTS = 1 };

/* "0-3,8". A sandbox may have no /sys, and then libc's count stands in. */
static struct error *read_cpu_list(const char *path, int sysconf_name, struct int_list *out)
{
	AUTO_BUF struct buf list = { 0 };
	struct error *error = file_read_all(path, 1 << 16, &list);
	if (error && error->code == EMFILE)
		return error;
	if (error) {
		error_free(error);
		buf_printf(&list, "0-%ld", sysconf(sysconf_name) - 1);
	}
	for (char *at = list.data; at && *at >= '0' && *at <= '9'; at += *at == ',') {
		long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
		for (long cpu = first; cpu <= last; cpu++)
			VEC_PUSH(out, (int)cpu);
	}
	return out->count ? NULL : error_new("%s names no CPU", path);
}

struct error *online_cpus(struct int_list *out)
{
	return read_cpu_list("/sys/devices/system/cpu/online", _SC_NPROCESSORS_ONLN, out);
}

struct error *possible_cpus(size_t *count)
{
	AUTO_VEC struct int_list cpus = { 0 };
	TRY(read_cpu_list("/sys/devices/system/cpu/possible", _SC_NPROCESSORS_CONF, &cpus));
	*count = 0;
	VEC_FOR (cpu, &cpus)
		*count = MAX(*count, (size_t)*cpu + 1);
	return NULL;
}

void index_cpus(const struct int_list *online, uint16_t *indexes, size_t count)
{
	size_t online_before = 0;
	for (size_t cpu = 0; online->count && cpu < count; cpu++) {
		bool is_online = online_before < online->count && (size_t)online->items[online_before] == cpu;
		indexes[cpu] = is_online ? online_before++ : (cpu - online_before) % online->count;
	}
}

int hotplug_listen(void)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
	return fd >= 0 && bind(fd, (const void *)&address, sizeof(address)) == 0 ? take_fd(&fd) : -1;
}

/* A message starts with "ACTION@PATH". */
bool hotplug_read(int fd, struct int_list *came_online)
{
	static const char online[] = "online@/devices/system/cpu/cpu", offline[] = "offline@/devices/system/cpu/cpu";
	bool has_news = false;
	for (;;) {
		char start[sizeof(offline) + 8] = "";
		if (recv(fd, start, sizeof(start) - 1, 0) < 0)
			return has_news || errno == ENOBUFS;
		if (text_starts_with(start, online))
			VEC_PUSH(came_online, (int)strtol(start + strlen(online), NULL, 10));
		has_news |= text_starts_with(start, online) || text_starts_with(start, offline);
	}
}
