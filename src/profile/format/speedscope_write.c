/* Writing speedscope's JSON: one sampled profile, in which threads are frames, so that it shows what the SVG does. */
#include "profile/format/scan.h"
#include "profile/format/sink.h"
#include "profile/format/speedscope.h"
#include "profile/render/layout.h"
#include "profile/render/render.h"

const char *speedscope_kind_name(enum frame_kind kind)
{
	static const char *const names[] = {
		[FRAME_USER] = "",	   [FRAME_INLINED] = "inlined", [FRAME_KERNEL] = "kernel",
		[FRAME_JIT] = "jit",	   [FRAME_WAKER] = "waker",	[FRAME_STATE] = "state",
		[FRAME_FUTURE] = "future", [FRAME_THREAD] = "thread",
	};
	return names[kind];
}

/* Adds `,"name":"value"`, unless the value is empty. */
static void add_member(struct buf *out, const char *name, const char *value)
{
	if (!*value)
		return;
	buf_printf(out, ",\"%s\":", name);
	text_add_json(out, value, strlen(value));
}

/* The root's frame is left out, so speedscope's indices are ours less one. */
static struct error *write_frames(const struct profile *profile, struct sink *out)
{
	for (size_t i = 1; i < profile->frames.count; i++) {
		const struct frame *frame = &profile->frames.items[i];
		buf_puts(&out->text, i == 1 ? "\n{\"name\":" : ",\n{\"name\":");
		text_add_json(&out->text, frame->name, strlen(frame->name));
		add_member(&out->text, "file", frame->file);
		add_member(&out->text, "kind", speedscope_kind_name(frame->kind));
		buf_putc(&out->text, '}');
		TRY(sink_drain(out));
	}
	return NULL;
}

/* The samples to write: in time order if that was kept, and else one for each stack. */
static void list_runs(const struct profile *profile, struct run_list *runs)
{
	AUTO_VEC struct run_list ordered = { 0 };
	layout_runs(profile, &ordered);
	VEC_FOR (run, &ordered) {
		if (runs->count && VEC_LAST(runs)->node == run->node)
			VEC_LAST(runs)->weight += run->weight;
		else
			VEC_PUSH(runs, *run);
	}
	if (runs->count)
		return;
	AUTO(profile_tour_deinit) struct profile_tour tour;
	profile_tour_init(&tour, profile);
	while (profile_tour_next(&tour)) {
		if (profile->nodes.items[tour.node].weight > 0)
			VEC_PUSH(runs, { .node = tour.node, .weight = profile->nodes.items[tour.node].weight });
	}
}

static struct error *write_samples(const struct profile *profile, struct sink *out)
{
	AUTO_VEC struct run_list runs = { 0 };
	AUTO_VEC struct index_list stack = { 0 };
	list_runs(profile, &runs);
	buf_puts(&out->text, ",\"samples\":[");
	VEC_FOR (run, &runs) {
		buf_puts(&out->text, run == runs.items ? "\n" : ",\n");
		profile_stack(profile, run->node, &stack);
		VEC_FOR (frame, &stack) {
			buf_putc(&out->text, frame == stack.items ? '[' : ',');
			add_weight(&out->text, *frame - 1);
		}
		buf_putc(&out->text, ']');
		TRY(sink_drain(out));
	}
	buf_puts(&out->text, "],\n\"weights\":[");
	VEC_FOR (run, &runs) {
		buf_puts(&out->text, run == runs.items ? "" : ",");
		add_weight(&out->text, run->weight);
		TRY(sink_drain(out));
	}
	buf_putc(&out->text, ']');
	return NULL;
}

struct error *speedscope_write(const struct profile *profile, const struct render_options *options, struct sink *out)
{
	struct buf *text = &out->text;
	const char *title = options->title && *options->title ? options->title : "Profile";
	bool has_own_unit = profile->unit == UNIT_NANOSECONDS || profile->unit == UNIT_BYTES;

	buf_puts(text, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\"");
	add_member(text, "exporter", "dowse@" DOWSE_VERSION);
	add_member(text, "name", title);
	buf_puts(text, ",\"activeProfileIndex\":0,\n\"shared\":{\"frames\":[");
	TRY(write_frames(profile, out));
	buf_puts(text, "]},\n\"profiles\":[{\"type\":\"sampled\"");
	add_member(text, "name", title);
	add_member(text, "unit", has_own_unit ? profile->unit_name : "none");
	add_member(text, "unitName", has_own_unit ? "" : profile->unit_name);
	if (profile->period_ns)
		buf_printf(text, ",\"periodNs\":%llu", (unsigned long long)profile->period_ns);
	if (profile->has_waits)
		buf_puts(text, ",\"hasWaits\":true");
	add_member(text, "losses", profile->losses ?: "");
	buf_puts(text, ",\"startValue\":0,\"endValue\":");
	add_weight(text, profile_totals(profile).weight);
	TRY(write_samples(profile, out));
	buf_puts(text, "}]}\n");
	return NULL;
}
