#include "trace/provider/syscall_kinds.h"

#include "base/text.h"

enum { RESULT_BYTE = 7 };

/* Where the types mislead: a `char *` that is no string to be read, and numbers that are flags, sizes or addresses. */
static const struct exception {
	const char *name;
	const char *arguments;
	bool returns_address;
} exceptions[] = {
	{ "accept4", "dxxh" },
	{ "bind", "dad" },
	{ "brk", "x", .returns_address = true },
	{ "connect", "dad" },
	{ "execveat", "fsxxh" },
	{ "flistxattr", "dxl" },
	{ "getcwd", "xl" },
	{ "getrandom", "xlh" },
	{ "getsockopt", "dddxx" },
	{ "ioctl", "dhx" },
	{ "listxattr", "sxl" },
	{ "listxattrat", "fshxl" },
	{ "llistxattr", "sxl" },
	{ "lookup_dcookie", "xxl" },
	{ "map_shadow_stack", "xlh", .returns_address = true },
	{ "mmap", "xlhhdx", .returns_address = true },
	{ "mq_timedreceive", "dxlxx" },
	{ "mq_timedsend", "dxlux" },
	{ "mremap", "xllhx", .returns_address = true },
	{ "newfstatat", "fsxh" },
	{ "open", "sho" },
	{ "openat", "fsho" },
	{ "pipe2", "xh" },
	{ "pread64", "dxll" },
	{ "pwrite64", "dxll" },
	{ "read", "dxl" },
	{ "readlink", "sxd" },
	{ "readlinkat", "fsxd" },
	{ "recvfrom", "dxlhxx" },
	{ "sendto", "dxlhad" },
	{ "setdomainname", "xd" },
	{ "sethostname", "xd" },
	{ "setsockopt", "dddxd" },
	{ "shmat", "dxh", .returns_address = true },
	{ "shmdt", "x" },
	{ "socket", "dhd" },
	{ "statx", "fshhx" },
	{ "syslog", "dxd" },
	{ "umask", "o" },
	{ "unlinkat", "fsh" },
	{ "write", "dxl" },
};

static bool is_among(const char *type, size_t length, const char *types)
{
	AUTO_FREE char *word = xasprintf(",%.*s,", (int)length, type);
	return strstr(types, word);
}

static char kind_of(const char *type, size_t length)
{
	static const struct {
		char kind;
		const char *types;
	} kinds[] = {
		{ 's', ",char *," },
		{ 'd', ",int,int32_t,pid_t,uid_t,gid_t,clockid_t,key_t,timer_t," },
		{ 'u', ",unsigned int,uint32_t," },
		{ 'l', ",long,size_t,off_t," },
		{ 'o', ",mode_t," },
	};
	if (text_starts_with(type, "int, char *"))
		return 'f';
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		if (is_among(type, length, kinds[i].types))
			return kinds[i].kind;
	}
	return 'x';
}

uint64_t syscall_kinds(const struct system_call *call)
{
	char kinds[sizeof(uint64_t)] = { [RESULT_BYTE] = 'l' };
	size_t count = 0;
	for (const char *type = call->arguments; *type; count++) {
		size_t length = strcspn(type, ",");
		kinds[count] = kind_of(type, length);
		type += length + strspn(type + length, ", ");
	}
	for (const struct exception *exception = exceptions; exception < exceptions + ARRAY_LEN(exceptions);
	     exception++) {
		if (!text_equal(exception->name, call->name))
			continue;
		memcpy(kinds, exception->arguments, count);
		kinds[RESULT_BYTE] = exception->returns_address ? 'x' : 'l';
	}
	uint64_t word;
	memcpy(&word, kinds, sizeof(word));
	return word;
}
