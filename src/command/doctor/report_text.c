/* The report, for a person. */
#include <inttypes.h>

#include "base/text.h"
#include "command/doctor/report.h"

enum { SEVERITY_WIDTH = 9, LABEL_WIDTH = 5 };

static void add_name(struct buf *out, const char *name)
{
	text_add_printable(out, name, strlen(name));
}

/* Lines after the first stay under it. */
static void add_lines(struct buf *out, const char *text, int indent)
{
	for (size_t length;; text += length + 1) {
		length = strcspn(text, "\n");
		text_add_printable(out, text, length);
		buf_putc(out, '\n');
		if (!text[length])
			return;
		buf_repeat(out, ' ', indent);
	}
}

static void add_advice(struct buf *out, const char *label, const char *text)
{
	if (!text)
		return;
	buf_printf(out, "  %*s%-*s", SEVERITY_WIDTH, "", LABEL_WIDTH, label);
	add_lines(out, text, 2 + SEVERITY_WIDTH + LABEL_WIDTH);
}

static void add_finding(struct buf *out, const struct finding *finding, bool in_color)
{
	static const char *const colors[] = { "\033[32m", "\033[36m", "\033[1;33m", "\033[1;31m" };
	buf_printf(out, "  %s%-*s%s%s: ", in_color ? colors[finding->severity] : "", SEVERITY_WIDTH,
		   severity_name(finding->severity), in_color ? "\033[m" : "", finding->check);
	add_lines(out, finding->seen, 2 + SEVERITY_WIDTH);
	add_advice(out, "why:", finding->why);
	add_advice(out, "fix:", finding->fix);
}

static void add_share(struct buf *out, struct share share, int width)
{
	if (share.whole)
		buf_printf(out, "%*u%%", width - 1, share_percent(share));
	else
		buf_printf(out, "%*s", width, "-");
}

static void add_files(struct buf *out, const struct section *section)
{
	buf_puts(out, "  unwind data  frame pointers  symbols  debug info  probes  file\n");
	VEC_FOR (item, &section->files) {
		const struct binary *file = *item;
		add_share(out, file->unwind_data, 13);
		add_share(out, file->frame_pointers, 16);
		buf_printf(out, "%9" PRIu64 "%12s%8" PRIu64 "  ", file->symbol_count, file->debug_info ? "yes" : "no",
			   file->probe_count);
		add_name(out, file->path);
		buf_putc(out, '\n');
	}
	buf_putc(out, '\n');
}

static void add_chain(struct buf *out, const struct section *section)
{
	VEC_FOR (link, &section->chain) {
		size_t depth = link - section->chain.items;
		buf_repeat(out, ' ', depth ? 3 * depth - 1 : 2);
		buf_puts(out, depth ? "└─ " : "");
		if (link->forced)
			buf_printf(out, "arch -%s ", link->forced);
		add_name(out, link->name);
		buf_printf(out, " (%s)", link->built_for);
		if (link->runs_as)
			buf_printf(out, " runs as %s", link->runs_as);
		if (link->remark) {
			buf_puts(out, ": ");
			add_name(out, link->remark);
		}
		buf_puts(out, link->is_to_blame ? "  <- to blame\n" : "\n");
	}
	buf_putc(out, '\n');
}

static void add_summary(struct buf *out, const struct doctor_report *report)
{
	size_t problems = report_count(report, SEVERITY_PROBLEM);
	size_t warnings = report_count(report, SEVERITY_WARNING);
	if (problems)
		buf_printf(out, "%zu problem%s", problems, plural(problems));
	else
		buf_puts(out, "No problem found");
	if (warnings)
		buf_printf(out, ", %zu warning%s", warnings, plural(warnings));
	buf_puts(out, ".\n");
}

void report_write_text(const struct doctor_report *report, bool in_color, struct buf *out)
{
	VEC_FOR (section, &report->sections) {
		add_name(out, section->subject);
		buf_putc(out, '\n');
		if (section->files.count)
			add_files(out, section);
		if (section->chain.count)
			add_chain(out, section);
		VEC_FOR (finding, &section->findings)
			add_finding(out, finding, in_color);
		buf_putc(out, '\n');
	}
	add_summary(out, report);
}
