#include "trace/session/losses.h"

#include <inttypes.h>

#include "base/text.h"
#include "stack/stacks.h"
#include "trace/provider/dtrace.h"

/* Of a provider's report, in the summary. That must fit in the heading of a picture. */
enum { LONGEST_QUOTE = 72 };

static const struct {
	const char *tag;
	const char *noun;
	const char *detail;
	bool by_cpu;
	const char *remedy;
} drop_kinds[DROP_KINDS] = {
	[DROP_PRINCIPAL] = { "DTRACEDROP_PRINCIPAL", "drop", "", true, "raise bufsize, or record less" },
	[DROP_AGGREGATION] = { "DTRACEDROP_AGGREGATION", "aggregation drop", "", true, "raise aggsize" },
	[DROP_DYNAMIC] = { "DTRACEDROP_DYNAMIC", "dynamic variable drop", "", false,
			   "raise dynvarsize, or assign 0 to variables that are no longer needed" },
	[DROP_SPECULATIVE] = { "DTRACEDROP_SPEC", "speculative drop", "", false,
			       "raise specsize, and speculate only on an id that is open" },
	[DROP_NO_SPECULATION] = { "DTRACEDROP_SPECUNAVAIL", "failed speculation", " (no speculative buffer available)",
				  false, "raise nspec" },
	[DROP_DOUBLE_ERROR] = { "DTRACEDROP_DBLERROR", "error", " in ERROR probe enabling" },
	[DROP_SCRATCH] = { "DTRACEDROP_SCRATCH", "dropped firing", " (too many threads were inside a probe at once)",
			   false, "a lower strsize or scratchsize leaves room for more" },
	[DROP_MISSED] = { "DTRACEDROP_MISSED", "missed firing", " (the kernel could not run the probe)" },
	[DROP_TASK] = { "DTRACEDROP_TASK", "lost task event",
			" (too many tasks were alive, or polls nested too deep)" },
};

/* A script that silences its faults and has a clause for ERROR has made them its own business. */
static bool handles_faults(const struct session *session)
{
	if (!session->options->noerror)
		return false;
	VEC_FOR (enabling, &session->enablings) {
		if (enabling->probe->id == PROBE_ERROR)
			return true;
	}
	return false;
}

void losses_init(struct losses *losses, const struct session *session, struct consumer *consumer)
{
	*losses = (struct losses){ .session = session,
				   .consumer = consumer,
				   .reported = xcalloc(session->maps.layout.cpu_count, sizeof(struct drop_counts)),
				   .handles_faults = handles_faults(session) };
}

void losses_deinit(struct losses *losses)
{
	free(losses->reported);
	buf_deinit(&losses->summary);
}

static uint64_t *counter(const struct losses *losses, enum drop_kind kind, unsigned cpu)
{
	const struct maps *maps = &losses->session->maps;
	return &((struct drop_counts *)(maps->memory.data + maps->layout.drops_offset))[cpu].counts[kind];
}

void losses_add(struct losses *losses, enum drop_kind kind, unsigned cpu, uint64_t count)
{
	__atomic_fetch_add(counter(losses, kind, cpu), count, __ATOMIC_RELAXED);
}

static struct error *report(struct losses *losses, enum drop_kind kind, unsigned cpu, uint64_t count)
{
	const struct session *session = losses->session;
	struct consumer *consumer = losses->consumer;
	AUTO_BUF struct buf message = { 0 };
	if (session->options->droptags)
		buf_printf(&message, "[%s] ", drop_kinds[kind].tag);
	buf_printf(&message, "%" PRIu64 " %s%s%s", count, drop_kinds[kind].noun, plural(count),
		   drop_kinds[kind].detail);
	if (drop_kinds[kind].by_cpu)
		buf_printf(&message, " on CPU %u", cpu);

	bool is_first = !losses->totals.counts[kind];
	losses->totals.counts[kind] += count;
	losses->total += count;
	if (consumer->dropped)
		consumer->dropped(consumer, drop_kinds[kind].tag, count, losses->totals.counts[kind], message.data);
	TRY(consumer->flush(consumer));
	notice(session->notices, NOTICE_WARNING, "%s", message.data);
	if (is_first && drop_kinds[kind].remedy)
		notice(session->notices, NOTICE_WARNING, "to avoid that: %s", drop_kinds[kind].remedy);
	return NULL;
}

struct error *losses_report(struct losses *losses)
{
	unsigned cpu_count = losses->session->maps.layout.cpu_count;
	for (enum drop_kind kind = 0; kind < DROP_KINDS; kind++) {
		uint64_t fresh = 0;
		for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
			uint64_t count = __atomic_load_n(counter(losses, kind, cpu), __ATOMIC_RELAXED);
			fresh += count - losses->reported[cpu].counts[kind];
			losses->reported[cpu].counts[kind] = count;
			if (fresh && (drop_kinds[kind].by_cpu || cpu == cpu_count - 1)) {
				TRY(report(losses, kind, cpu, fresh));
				fresh = 0;
			}
		}
	}
	return NULL;
}

static uint64_t count_on_all_cpus(const struct losses *losses, enum drop_kind kind)
{
	uint64_t count = 0;
	for (unsigned cpu = 0; cpu < losses->session->maps.layout.cpu_count; cpu++)
		count += __atomic_load_n(counter(losses, kind, cpu), __ATOMIC_RELAXED);
	return count;
}

uint64_t losses_count(struct losses *losses)
{
	uint64_t count =
		losses->faults + losses->session->lost_probes.report_count + stacks_lost_count(losses->session->stacks);
	for (enum drop_kind kind = 0; kind < DROP_KINDS; kind++)
		count += count_on_all_cpus(losses, kind);
	volatile struct control *control = maps_control(&losses->session->maps);
	/* Every firing reads this cache line. */
	if (control->losses != count)
		control->losses = count;
	return count;
}

static void add_count(struct buf *summary, uint64_t count, const char *noun)
{
	if (count)
		buf_printf(summary, "%s%" PRIu64 " %s%s", summary->size ? ", " : "", count, noun, plural(count));
}

void losses_announce(struct losses *losses)
{
	uint64_t count = losses_count(losses);
	if (count == losses->announced)
		return;
	losses->announced = count;
	struct buf *summary = &losses->summary;
	buf_resize(summary, 0);
	for (enum drop_kind kind = 0; kind < DROP_KINDS; kind++)
		add_count(summary, count_on_all_cpus(losses, kind),
			  kind == DROP_PRINCIPAL ? "record drop" : drop_kinds[kind].noun);
	add_count(summary, stacks_lost_count(losses->session->stacks), "lost stack");
	add_count(summary, losses->faults, "script fault");
	const char *report = losses->session->lost_probes.first_report;
	if (report) {
		size_t length = strcspn(report, ";\n");
		if (length && report[length - 1] == ':')
			length--;
		buf_printf(summary, "%slost probes (", summary->size ? ", " : "");
		text_add_printable(summary, report, MIN(length, LONGEST_QUOTE));
		buf_puts(summary,
			 length > LONGEST_QUOTE || losses->session->lost_probes.report_count > 1 ? "...)" : ")");
	}
	if (losses->consumer->incomplete)
		losses->consumer->incomplete(losses->consumer, summary->data);
}

static void describe_fault(struct buf *out, const struct record_fault *fault)
{
	if (fault->kind == FAULT_BADADDR)
		buf_printf(out, "invalid address (0x%" PRIx64 ")", fault->value);
	else if (fault->kind == FAULT_DIVZERO)
		buf_puts(out, "divide-by-zero");
	else if (fault->kind == FAULT_NOSCRATCH)
		buf_puts(out, "out of scratch space");
	else
		buf_puts(out, "illegal operation");
	if (fault->action)
		buf_printf(out, " in action #%u", fault->action);
	else
		buf_puts(out, " in predicate");
}

/* Above what a null pointer and an offset make, and below the kernel's half. */
static bool is_at_user_address(const struct record_fault *fault)
{
	return fault->kind == FAULT_BADADDR && fault->value >= 1 << 20 && fault->value < 1ULL << 48;
}

struct error *losses_report_fault(struct losses *losses, const struct record_header *record)
{
	const struct session *session = losses->session;
	const struct probe *probe = session->enablings.items[record->epid - 1].probe;
	losses->faults += !losses->handles_faults;
	if (session->options->noerror)
		return NULL;
	AUTO_BUF struct buf fault = { 0 };
	describe_fault(&fault, (const void *)(record + 1));
	TRY(losses->consumer->flush(losses->consumer));
	notice(session->notices, NOTICE_WARNING, "error on enabled probe ID %u (ID %u: " PROBE_FORMAT "): %s",
	       record->epid, probe->id, PROBE_FIELDS(probe), fault.data);
	if (!losses->has_explained_user_fault && is_at_user_address((const void *)(record + 1))) {
		losses->has_explained_user_fault = true;
		notice(session->notices, NOTICE_INFO,
		       "a process's memory is read with copyin() or copyinstr(); a kernel probe cannot read a page "
		       "that "
		       "is not yet in memory, so for a system call, keep the address at entry and copy at return");
	}
	return NULL;
}
