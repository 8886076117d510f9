/* The places at which enabled probes fire, and attaching uprobes to them in each process that should have them. */
#pragma once

#include "trace/provider/user/user.h"

struct site {
	const struct probe *probe;
	uint32_t index; /* In its hook. */
	enum user_site_kind kind;
	uint64_t address;
	uint64_t semaphore;	 /* Its address, or 0. */
	const char **unreadable; /* NULL, or for each argument that cannot be read, why. */
	bool is_refused;
	bool is_moved;	/* In some process, and that has been reported. */
	bool is_silent; /* It only raises its semaphore. */
};

/* The hook of all the probes in programs that are being enabled. */
struct hook *sites_hook(struct provider_context *context, struct hook_list *hooks);
/* The result is valid until the next call. */
struct site *sites_add(struct hook *hook, const struct probe *probe, uint64_t address, const struct user_site *data);
/* The site is refused if a clause reads this argument. `reason` must last as long as the hook. */
void sites_lose_argument(struct hook *hook, struct site *site, size_t argument, const char *reason);
/* Notes that the probe, or one of its sites, will not fire. This is reported when the hook is attached. */
void sites_refuse(struct hook *hook, const struct probe *probe, const char *reason);

/* Attaches what is enabled already to processes that are new, or have new modules. */
void sites_attach_to_changed(struct provider_context *context);
/* Says which probes are lost with the code that a process has moved. */
void sites_report_move(struct provider_context *context, const struct held *move);
void sites_deinit(struct user_state *state);
