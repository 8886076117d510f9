/*
 * The three ways to probe a kernel function.
 *
 * fentry is the cheapest at each call and misses no return, but it needs a program for each function, and takes only
 * simple signatures. A batch (kprobe_multi) attaches any number of functions at once, on a kernel with CONFIG_FPROBE.
 * Single kprobes work almost everywhere, and each takes grace periods to remove. Each probe gets the first that suits.
 */
#include <errno.h>

#include "abi/fbt.h"
#include "binary/symbol/kallsyms.h"
#include "system/kernel/kprobe.h"
#include "trace/provider/fbt.h"

enum { FEW_PROBES = 32, FENTRY_MAX_ARGUMENTS = 6, REFUSALS_NAMED = 5 };

const struct error *fbt_fentry_refusal(struct provider_context *context)
{
	struct fbt *fbt = context->state;
	const struct btf *btf = NULL;

	if (!fbt->fentry_tried) {
		fbt->fentry_tried = true;
		fbt->fentry_refusal = kernel_btf_get(context->host->btf, &btf);
		if (btf)
			fbt->fentry_refusal = fentry_check(btf);
	}
	return fbt->fentry_refusal;
}

static struct error *refused(const struct probe *probe, struct error *error)
{
	return error_wrap(error, "cannot enable fbt:%s:%s:%s", probe->module, probe->function, probe->name);
}

/* Fails if the user asked for the function by name, and otherwise only warns. */
static struct error *give_up(struct provider_context *context, const struct probe *probe, struct error *error)
{
	const struct fbt_function *function = probe->data;

	if (function->by_name)
		return refused(probe, error);
	notice_error(context->host->notices, refused(probe, error));
	return NULL;
}

static struct error *attach_fentry(struct provider_context *context, struct hook *hook, int program_fd)
{
	int link;
	struct error *error = fentry_attach(program_fd, &link);

	if (!error)
		hook_keep(hook, link);
	return give_up(context, hook->sites.items[0].probe, error);
}

struct attacher {
	struct provider_context *context;
	struct hook *hook;
	int program_fd;
	/* Attaches some of the hook's sites, all or none. */
	struct error *(*attach)(const struct attacher *attacher, const struct hook_site *sites, size_t count,
				int *link);
	size_t refusals;
	struct buf names;
};

/* 0 if no stack will need it, or the kernel hides it. */
static uint64_t function_address(struct provider_context *context, const struct probe *probe)
{
	const struct fbt *fbt = context->state;
	if (!fbt_is_return(probe) || !fbt->takes_return_stacks)
		return 0;
	size_t count;
	const struct kernel_symbol *symbols = kallsyms_all(context->host->kallsyms, &count);
	for (size_t i = 0; i < count; i++)
		if (text_equal(symbols[i].name, probe->function) && text_equal(symbols[i].module, probe->module))
			return symbols[i].address;
	return 0;
}

static struct error *attach_single(const struct attacher *attacher, const struct hook_site *site, UNUSED size_t count,
				   int *link)
{
	const struct probe *probe = site->probe;
	const struct fbt_function *function = probe->data;
	AUTO_FREE char *symbol = kernel_module_is_core(function->module)
					 ? xstrdup(probe->function)
					 : xasprintf("%s:%s", probe->module, probe->function);
	AUTO_CLOSE int event = -1;

	TRY(kprobe_open(symbol, fbt_is_return(probe), &event));
	uint64_t cookie = function_address(attacher->context, probe) << FBT_COOKIE_ADDRESS_SHIFT | site->index;
	return kprobe_attach(event, attacher->program_fd, cookie, link);
}

static struct error *attach_batch(const struct attacher *attacher, const struct hook_site *sites, size_t count,
				  int *link)
{
	AUTO_FREE const char **functions = xcalloc(count, sizeof(*functions));
	AUTO_FREE uint64_t *cookies = xcalloc(count, sizeof(*cookies));

	for (size_t i = 0; i < count; i++) {
		functions[i] = sites[i].probe->function;
		cookies[i] = sites[i].index;
	}
	return kprobe_attach_batch(functions, cookies, count, fbt_is_return(sites->probe), attacher->program_fd, link);
}

/* Whether the refusal is about some function, so that the others may fare better. */
static bool is_particular(const struct error *error)
{
	return error->code == ENOENT || error->code == ESRCH || error->code == EINVAL || error->code == EADDRNOTAVAIL ||
	       error->code == EILSEQ || error->code == EBUSY;
}

/* One function that the kernel refuses fails its whole batch, so a batch that fails is halved. */
static struct error *attach_sites(struct attacher *attacher, const struct hook_site *sites, size_t count)
{
	const struct fbt_function *function = sites->probe->data;
	int link;
	struct error *error = attacher->attach(attacher, sites, count, &link);

	if (!error) {
		hook_keep(attacher->hook, link);
		return NULL;
	}
	if (!is_particular(error) || (count == 1 && function->by_name))
		return refused(sites->probe, error);
	error_free(error);
	if (count > 1) {
		TRY(attach_sites(attacher, sites, count / 2));
		return attach_sites(attacher, sites + count / 2, count - count / 2);
	}
	if (attacher->refusals++ < REFUSALS_NAMED)
		buf_printf(&attacher->names, "%s%s", attacher->names.size ? ", " : "", sites->probe->function);
	return NULL;
}

static struct error *attach_kprobes(struct provider_context *context, struct hook *hook, int program_fd)
{
	struct notices *notices = context->host->notices;
	bool is_batch = hook->type->attach_type == BPF_TRACE_KPROBE_MULTI;
	struct attacher attacher = { context, hook, program_fd, is_batch ? attach_batch : attach_single };
	size_t step = is_batch ? hook->sites.count : 1;
	struct error *error = NULL;

	for (size_t done = 0; done < hook->sites.count && !error; done += step) {
		if (done >= FEW_PROBES)
			notice(notices, NOTICE_PROGRESS, "attaching kprobe %zu of %zu", done + 1, hook->sites.count);
		error = attach_sites(&attacher, &hook->sites.items[done], step);
	}
	notice(notices, NOTICE_PROGRESS, "%s", "");
	if (attacher.refusals)
		notice(notices, NOTICE_WARNING, "the kernel refused %zu fbt %s probe%s: %s%s", attacher.refusals,
		       hook->key, plural(attacher.refusals), buf_text(&attacher.names),
		       attacher.refusals > REFUSALS_NAMED ? ", ..." : "");
	buf_deinit(&attacher.names);
	return error;
}

static struct error *resolve(struct provider_context *context, struct hook *hook, const char *name,
			     struct link_value *out)
{
	struct fbt *fbt = context->state;
	bool is_return = fbt_is_return(hook->sites.items[0].probe);

	if (text_equal(name, "fbt_mechanism")) {
		*out = link_constant(is_return ? FBT_KRETPROBE : FBT_KPROBE);
		fbt->takes_return_stacks |= is_return;
	}
	return NULL;
}

/* Each pair is for entry, then return. */
static const struct hook_type fentry_hooks[] = {
	{ "fbt_fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, .attach = attach_fentry },
	{ "fbt_fexit", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, .attach = attach_fentry },
};

/*
 * The kernel runs a function's newest kprobe first. Entry probes are attached last, as timers are, so that they see the
 * return address before a return probe replaces it.
 */
#define KPROBE .program_type = BPF_PROG_TYPE_KPROBE, .attach = attach_kprobes, .resolve = resolve

static const struct hook_type batch_hooks[] = {
	{ "fbt_kprobe", KPROBE, .attach_type = BPF_TRACE_KPROBE_MULTI, .is_timer = true },
	{ "fbt_kretprobe", KPROBE, .attach_type = BPF_TRACE_KPROBE_MULTI },
};

static const struct hook_type single_hooks[] = {
	{ "fbt_kprobe", KPROBE, .is_timer = true },
	{ "fbt_kretprobe", KPROBE },
};

/* Why fentry cannot serve this probe, or NULL. */
static struct error *check_fentry(struct provider_context *context, const struct probe *probe)
{
	const struct fbt_function *function = probe->data;
	size_t count = btf_vlen(function->prototype);

	if (!kernel_module_is_core(function->module))
		return error_new("a module's functions need kprobes, which this kernel lacks");
	if (count > FENTRY_MAX_ARGUMENTS || function->simple_parameters < count)
		return error_new("a function with such arguments needs kprobes, which this kernel lacks");
	if (fbt_fentry_refusal(context))
		return error_new("%s", fbt_fentry_refusal(context)->message);
	return fentry_check_function(function->id, fbt_is_return(probe));
}

/* A batch names functions without their modules, so it takes only a name that means one function. */
static bool suits_batch(struct fbt *fbt, const struct probe *probe)
{
	const struct table_entry *known = table_find(&fbt->traceable, probe->function, strlen(probe->function));

	if (!known || known->number != 1)
		return false;
	if (!fbt->batches_tried) {
		fbt->batches_tried = true;
		fbt->has_batches = kprobe_batches_work();
	}
	return fbt->has_batches;
}

struct error *fbt_enable(struct provider_context *context, const struct probe *probe, struct hook_list *hooks)
{
	struct fbt *fbt = context->state;
	const struct fbt_function *function = probe->data;
	bool is_return = fbt_is_return(probe);

	if (fbt->offered <= FEW_PROBES || !kprobes_exist()) {
		struct error *error = check_fentry(context, probe);
		if (!error) {
			struct hook *hook = hook_get(context, hooks, &fentry_hooks[is_return], probe->function);
			hook->attach_btf_id = function->id;
			hook_add_site(hook, 0, probe, NULL);
			return NULL;
		}
		/* Without privilege fentry is always refused, and the lack is reported when programs are loaded. */
		if (!kprobes_exist() && !fbt->fentry_refusal)
			return give_up(context, probe, error);
		error_free(error);
	}
	const struct hook_type *types = suits_batch(fbt, probe) ? batch_hooks : single_hooks;
	struct hook *hook = hook_get(context, hooks, &types[is_return], probe->name);
	hook_add_site(hook, hook->sites.count, probe, NULL);
	return NULL;
}
