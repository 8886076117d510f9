/* The report, for a program: one object, with a line for each finding, file and link. docs/doctor.md has the keys. */
#include <inttypes.h>

#include "base/text.h"
#include "command/doctor/report.h"

static void add_key(struct buf *out, const char *key)
{
	buf_printf(out, "%s\"%s\": ", out->data[out->size - 1] == '{' ? "" : ", ", key);
}

static void add_text(struct buf *out, const char *key, const char *text)
{
	add_key(out, key);
	if (text)
		text_add_json(out, text, strlen(text));
	else
		buf_puts(out, "null");
}

static void add_number(struct buf *out, const char *key, uint64_t number)
{
	add_key(out, key);
	buf_printf(out, "%" PRIu64, number);
}

static void add_flag(struct buf *out, const char *key, bool flag)
{
	add_key(out, key);
	buf_puts(out, flag ? "true" : "false");
}

static void open_list(struct buf *out, const char *key)
{
	add_key(out, key);
	buf_putc(out, '[');
}

static void open_item(struct buf *out, const struct section *section)
{
	buf_puts(out, out->data[out->size - 1] == '[' ? "\n  {" : ",\n  {");
	add_text(out, "subject", section->subject);
}

static void add_findings(struct buf *out, const struct section *section)
{
	VEC_FOR (finding, &section->findings) {
		open_item(out, section);
		add_text(out, "check", finding->check);
		add_text(out, "status", severity_name(finding->severity));
		add_text(out, "seen", finding->seen);
		add_text(out, "why", finding->why);
		add_text(out, "fix", finding->fix);
		buf_putc(out, '}');
	}
}

static void add_files(struct buf *out, const struct section *section)
{
	VEC_FOR (item, &section->files) {
		const struct binary *file = *item;
		open_item(out, section);
		add_text(out, "path", file->path);
		add_number(out, "code_bytes", file->unwind_data.whole);
		add_number(out, "code_bytes_with_unwind_data", file->unwind_data.part);
		add_number(out, "functions_with_frame", file->frame_pointers.whole);
		add_number(out, "functions_with_frame_pointer", file->frame_pointers.part);
		add_number(out, "symbols", file->symbol_count);
		add_flag(out, "stripped", file->is_stripped);
		add_text(out, "debug_info", file->debug_info);
		add_number(out, "probes", file->probe_count);
		buf_putc(out, '}');
	}
}

static void add_chain(struct buf *out, const struct section *section)
{
	VEC_FOR (link, &section->chain) {
		open_item(out, section);
		add_text(out, "name", link->name);
		add_text(out, "built_for", link->built_for);
		add_text(out, "forced", link->forced);
		add_text(out, "runs_as", link->runs_as);
		add_text(out, "remark", link->remark);
		add_flag(out, "to_blame", link->is_to_blame);
		buf_putc(out, '}');
	}
}

void report_write_json(const struct doctor_report *report, struct buf *out)
{
	static const struct {
		const char *key;
		void (*add)(struct buf *out, const struct section *section);
	} lists[] = { { "findings", add_findings }, { "files", add_files }, { "chain", add_chain } };

	buf_putc(out, '{');
	add_flag(out, "ok", report_count(report, SEVERITY_PROBLEM) == 0);
	add_text(out, "host", report->host->name);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		open_list(out, lists[i].key);
		VEC_FOR (section, &report->sections)
			lists[i].add(out, section);
		buf_putc(out, ']');
	}
	buf_puts(out, "}\n");
}
