#include "trace/provider/stable.h"

extern const struct provider provider_dtrace;
extern const struct provider provider_profile;
extern const struct stable_provider provider_proc;
extern const struct stable_provider provider_sched;
extern const struct stable_provider provider_io;
extern const struct stable_provider provider_tcp;
extern const struct provider provider_vminfo;
extern const struct provider provider_syscall;
extern const struct provider provider_sdt;
extern const struct provider provider_fbt;
extern const struct provider provider_cpc;
extern const struct provider provider_user;

const struct provider *const providers[] = {
	&provider_dtrace,
	&provider_profile,
	&provider_proc.provider,
	&provider_sched.provider,
	&provider_io.provider,
	&provider_tcp.provider,
	&provider_vminfo,
	&provider_syscall,
	&provider_sdt,
	&provider_fbt,
	&provider_cpc,
	&provider_user,
	NULL,
};
