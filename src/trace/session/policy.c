#include "trace/session/policy.h"

#include "trace/provider/dtrace.h"

/* A record's header, and the status of an exit(). */
enum { SMALLEST_BUFSIZE = 16, SMALLEST_SPECSIZE = 8 };

static uint64_t nominal_size(const struct session *session, uint32_t epid)
{
	return align_up(compiled_clause_of(session, epid)->nominal_size, sizeof(uint32_t));
}

static bool is_end(const struct session *session, uint32_t epid)
{
	return session->enablings.items[epid - 1].probe->id == PROBE_END;
}

struct error *policy_init(struct policy *policy, const struct session *session)
{
	const struct d_options *options = session->options;
	uint64_t reserved = 0;
	for (uint32_t epid = 1; options->bufpolicy == BUFFER_FILL && epid <= session->enablings.count; epid++)
		reserved += is_end(session, epid) ? nominal_size(session, epid) : 0;
	if (options->bufsize.value < SMALLEST_BUFSIZE)
		return error_new("bufsize is too small: a record takes at least %d bytes", SMALLEST_BUFSIZE);
	if (options->bufsize.value < reserved)
		return error_new("bufsize is too small: under bufpolicy=fill, END needs %llu bytes of it",
				 (unsigned long long)reserved);
	if (session->compiled.speculates && options->specsize.value < SMALLEST_SPECSIZE)
		return error_new("specsize is too small: it must be at least %d bytes", SMALLEST_SPECSIZE);

	*policy = (struct policy){ session, options->bufsize.value - reserved };
	policy->buffers = xcalloc(session->maps.layout.cpu_count, sizeof(*policy->buffers));
	return NULL;
}

void policy_deinit(struct policy *policy)
{
	for (size_t cpu = 0; policy->buffers && cpu < policy->session->maps.layout.cpu_count; cpu++)
		buf_deinit(&policy->buffers[cpu].kept);
	free(policy->buffers);
}

static const struct record_header *oldest_in(const struct cpu_buffer *buffer)
{
	return buffer->first < buffer->kept.size ? (const void *)(buffer->kept.data + buffer->first) : NULL;
}

static void keep_in_ring(struct policy *policy, struct cpu_buffer *buffer, const struct record_header *record)
{
	buf_add(&buffer->kept, record, record->size);
	while (buffer->used > policy->capacity) {
		const struct record_header *oldest = (const void *)(buffer->kept.data + buffer->first);
		buffer->used -= nominal_size(policy->session, oldest->epid);
		buffer->first += oldest->size;
	}
	if (buffer->first > buffer->kept.size / 2) {
		memmove(buffer->kept.data, buffer->kept.data + buffer->first, buffer->kept.size - buffer->first);
		buf_resize(&buffer->kept, buffer->kept.size - buffer->first);
		buffer->first = 0;
	}
}

enum verdict policy_admit(struct policy *policy, const struct record_header *record)
{
	const struct d_options *options = policy->session->options;
	struct cpu_buffer *buffer = &policy->buffers[record->cpu];
	uint64_t size = nominal_size(policy->session, record->epid);
	if (size > options->bufsize.value)
		return VERDICT_DROP;
	if (options->bufpolicy == BUFFER_SWITCH)
		return VERDICT_DELIVER;

	buffer->used += size;
	if (options->bufpolicy == BUFFER_RING) {
		keep_in_ring(policy, buffer, record);
		return VERDICT_WITHHOLD;
	}
	if (is_end(policy->session, record->epid))
		return VERDICT_DELIVER;
	policy->is_filled |= buffer->used > policy->capacity;
	return policy->is_filled ? VERDICT_WITHHOLD : VERDICT_DELIVER;
}

const struct record_header *policy_take_oldest(struct policy *policy)
{
	const struct record_header *oldest = NULL;
	for (size_t cpu = 0; cpu < policy->session->maps.layout.cpu_count; cpu++) {
		const struct record_header *record = oldest_in(&policy->buffers[cpu]);
		if (record && (!oldest || record->timestamp < oldest->timestamp))
			oldest = record;
	}
	if (oldest)
		policy->buffers[oldest->cpu].first += oldest->size;
	return oldest;
}
