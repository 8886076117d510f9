/* How traced data looks. The printer works out what happened, and a layout writes it to the stream. */
#pragma once

#include "trace/output/printf.h"
#include "trace/output/stream.h"
#include "trace/session/session.h"

/* What a record means for flow indentation. */
enum flow { FLOW_NONE, FLOW_ENTRY, FLOW_RETURN };

struct record_heading {
	const struct clause_record *record;
	enum flow flow;
	unsigned depth;
};

struct page {
	struct stream stream;
	const struct d_options *options;
	struct names *names;
	bool hides_empty_records; /* A listener takes the values of most, and may be sent millions. */
	void *state;		  /* The layout's `state_size` zeroed bytes. */
};

struct layout {
	size_t state_size;
	bool is_structured; /* Nothing else may write to its stream, or redirect it. */

	void (*begin_record)(struct page *page, const struct record_heading *heading);
	void (*trace)(struct page *page, const struct value *value);
	void (*tracemem)(struct page *page, const char *bytes, size_t size);
	void (*print)(struct page *page, const struct value *value);
	void (*printf)(struct page *page, const struct print_format *format, const struct value_list *values);
	/* `format` may be NULL. */
	void (*printa)(struct page *page, const struct print_format *format, const struct report *report);
	/* Only if it is structured: adds a JSON value that a tool has made. */
	void (*embed)(struct page *page, const char *json);
	void (*end_record)(struct page *page);

	/* Optional. Events were lost. */
	void (*dropped)(struct page *page, const char *tag, uint64_t count, uint64_t total, const char *message);
	/* The results that follow may be wrong, because of `losses`. */
	void (*incomplete)(struct page *page, const char *losses);

	/* Tracing is over. Each aggregation that was never printed comes between the first and the last. */
	void (*begin_summary)(struct page *page);
	void (*summarize)(struct page *page, const struct report *report);
	void (*end_summary)(struct page *page); /* Optional. */
};

extern const struct layout layout_text;
extern const struct layout layout_json;

static inline struct pen page_pen(struct page *page)
{
	return (struct pen){ &page->stream.text, page->options, page->names, page->stream.is_terminal };
}
