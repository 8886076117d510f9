#include "sampler/sampler.h"

#include "base/text.h"

/* Best first. Those that drive a tool can be asked for by name anywhere, but are chosen only where it belongs. */
static const struct {
	const struct sampler *sampler;
	bool only_by_name;
} samplers[] = {
#if defined(__linux__)
	{ &sampler_bpf }, { &sampler_perf }, { &sampler_ptrace }, { &sampler_xctrace, true }, { &sampler_dtrace, true },
#elif defined(__APPLE__)
	{ &sampler_xctrace },
	{ &sampler_dtrace },
#else
	{ &sampler_dtrace },
#endif
};

struct refusal {
	const struct sampler *sampler;
	struct error *error;
	bool is_foreseen; /* By check(), as a lack of privilege is. */
};

struct handover {
	const struct sampler *sampler; /* The one being tried. */
	bool has_refused;
	VEC(struct refusal) refusals;
};

static void handover_deinit(struct handover *handover)
{
	VEC_FOR (refusal, &handover->refusals)
		error_free(refusal->error);
	vec_deinit(&handover->refusals);
}

struct error *sampler_find(const char *name, const struct sampler **out)
{
	AUTO_BUF struct buf names = { 0 };
	for (size_t i = 0; i < ARRAY_LEN(samplers); i++) {
		*out = samplers[i].sampler;
		if (text_equal((*out)->name, name))
			return NULL;
		buf_printf(&names, "%s%s", names.size ? ", " : "", (*out)->name);
	}
	return error_usage("there is no sampler called '%s'; choose from %s", name, buf_text(&names));
}

bool sampler_is_another_tool(const char *name)
{
	name = name ? name : samplers[0].sampler->name;
	return text_equal(name, sampler_xctrace.name) || text_equal(name, sampler_dtrace.name);
}

struct error *sampling_refuse(struct sampling_result *result, struct error *error)
{
	result->handover->has_refused = error;
	return error;
}

/* An ordinary user is refused BPF at every run, and needs no more than a line about it. */
static void show_refusal(const struct refusal *refusal, struct notices *notices)
{
	const char *message = refusal->error->message;
	int length = refusal->is_foreseen ? strcspn(message, "\n") : strlen(message);
	notice(notices, refusal->is_foreseen ? NOTICE_INFO : NOTICE_WARNING, "cannot sample with %s: %.*s",
	       refusal->sampler->name, length, message);
	if (message[length])
		notice(notices, NOTICE_DETAIL, "%s", message + length + 1);
}

void sampling_announce(const struct sampling_result *result, const struct sampler_options *options)
{
	const struct handover *handover = result->handover;
	VEC_FOR (refusal, &handover->refusals)
		show_refusal(refusal, options->notices);
	if (options->mode == SAMPLE_OFF_CPU)
		notice(options->notices, NOTICE_INFO, "timing waits with %s", handover->sampler->description);
	else
		notice(options->notices, NOTICE_INFO, "sampling with %s at %u Hz", handover->sampler->description,
		       options->frequency);
}

/* False if the sampler did not start. Otherwise `out` is how its recording ended. */
static bool try_sampler(const struct sampler *sampler, const struct sampler_options *options,
			struct sampling_result *result, struct handover *handover, struct error **out)
{
	*result = (struct sampling_result){ .sinks = result->sinks, .profile = result->profile, .handover = handover };
	handover->sampler = sampler;
	struct error *error = sampling_refuse(result, sampler->check(options));
	bool is_foreseen = error;
	if (!error)
		error = sampler->record(options, result);
	result->handover = NULL;
	if (handover->has_refused)
		VEC_PUSH(&handover->refusals, { .sampler = sampler, .error = error, .is_foreseen = is_foreseen });
	else
		*out = error;
	return !handover->has_refused;
}

struct error *sampler_record(const char *name, const struct sampler_options *options, struct sampling_result *result)
{
#ifdef __APPLE__
	const char *dtrace = getenv("DTRACE");
	name = !name && dtrace && *dtrace ? sampler_dtrace.name : name;
#endif
	AUTO(handover_deinit) struct handover handover = { 0 };
	const struct sampler *named = NULL;
	if (name)
		TRY(sampler_find(name, &named));
	struct error *error = NULL;
	for (size_t i = 0; i < ARRAY_LEN(samplers); i++) {
		bool is_wanted = named ? samplers[i].sampler == named : !samplers[i].only_by_name;
		if (is_wanted && try_sampler(samplers[i].sampler, options, result, &handover, &error))
			return error;
	}
	error = named ? NULL : error_new("no sampler can do that here");
	VEC_FOR (refusal, &handover.refusals) {
		error = named ? error_wrap(TAKE(refusal->error), "cannot sample with %s", name)
			      : error_hint(error, "%s: %s", refusal->sampler->name, refusal->error->message);
	}
	return error;
}
