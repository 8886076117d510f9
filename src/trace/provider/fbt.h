/* What the two halves of the fbt provider share: fbt.c finds the functions, and fbt_hooks.c makes them fire. */
#pragma once

#include "base/text.h"
#include "system/kernel/modules.h"
#include "trace/provider/provider.h"

/* A probe's data. */
struct fbt_function {
	const struct kernel_module *module;
	uint32_t id;
	const struct btf_type *prototype;
	/* The leading parameters that take one register each. After a larger one, or `...`, positions do not match. */
	size_t simple_parameters;
	bool by_name; /* If a glob found it, a refusal is only a warning. */
};

struct fbt {
	struct kernel_modules modules;
	size_t offered;

	bool fentry_tried;
	struct error *fentry_refusal;
	bool batches_tried;
	bool has_batches;
	bool takes_return_stacks;

	bool traceable_read;
	struct table traceable; /* How many functions ftrace knows by each name. Empty if the kernel does not say. */
};

static inline bool fbt_is_return(const struct probe *probe)
{
	return text_equal(probe->name, "return");
}

/* Why this kernel allows no fentry, or NULL. */
const struct error *fbt_fentry_refusal(struct provider_context *context);
struct error *fbt_enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks);
