/* Sending records, reporting faults, and ending the trace. */
#include "d/d.h"

NOINLINE u64 wake_consumer(u64 pressed)
{
	if (control()->woken && control()->pressed >= pressed)
		return 0;
	control()->pressed |= pressed;
	control()->woken = true;
	struct record_header header = { .size = sizeof(header), .kind = RECORD_WAKE };
	if (bpf_ringbuf_output(MAP(ring), &header, sizeof(header), BPF_RB_FORCE_WAKEUP))
		control()->woken = false;
	return 0;
}

/* A wakeup costs an interrupt, so the consumer is left to come at its own rate while there is room. */
NOINLINE u64 ring_send(u64 record, u64 size)
{
	if (bpf_ringbuf_output(MAP(ring), memory_at(record), copy_size(size), BPF_RB_NO_WAKEUP))
		count_drop(DROP_PRINCIPAL);
	else if (bpf_ringbuf_query(MAP(ring), BPF_RB_AVAIL_DATA) > CONSTANT(ring_size) / 8)
		wake_consumer(true);
	return 0;
}

/* A clause sees one time throughout, and its record is ordered by that time. */
NOINLINE u64 firing_timestamp(u64 offset)
{
	struct firing *firing = firing_at(offset);
	if (!firing->timestamp)
		firing->timestamp = bpf_ktime_get_ns();
	return firing->timestamp;
}

NOINLINE u64 firing_wall_timestamp(u64 firing)
{
	return firing_timestamp(firing) + control()->wall_clock_offset;
}

NOINLINE u64 record_seal(u64 firing, u64 record, u64 size)
{
	struct record_header *header = memory_at(record);
	header->size = size;
	header->kind = RECORD_CLAUSE;
	header->cpu = bpf_get_smp_processor_id();
	header->epid = firing_at(firing)->epid;
	header->tid = bpf_get_current_pid_tgid();
	header->timestamp = firing_timestamp(firing);
	return 0;
}

NOINLINE u64 record_send(u64 firing, u64 record, u64 size)
{
	record_seal(firing, record, size);
	return ring_send(record, size);
}

/* After exit(), the only clauses left to run are END's. Returns whether that is so. */
NOINLINE u64 skip_clauses_if_exited(u64 firing)
{
	if (!control()->exited || control()->gate == GATE_ENDING)
		return false;
	firing_at(firing)->enablings = CONSTANT(no_enablings);
	return true;
}

NOINLINE u64 exit_tracing(u64 status)
{
	control()->exit_status = (s64)status;
	control()->exited = true;
	return wake_consumer(true);
}

NOINLINE u64 d_lost(void)
{
	return control()->losses;
}

NOINLINE u64 fault_report(u64 offset)
{
	struct firing *firing = firing_at(offset);
	struct {
		struct record_header header;
		struct record_fault fault;
	} record = {
		{ sizeof(record), RECORD_FAULT, bpf_get_smp_processor_id(), firing->epid, 0, bpf_ktime_get_ns() },
		firing->fault,
	};
	if (bpf_ringbuf_output(MAP(ring), &record, sizeof(record), BPF_RB_NO_WAKEUP))
		count_drop(DROP_PRINCIPAL);
	firing->fault.kind = 0;
	return 0;
}

/* Makes the firing one of the ERROR probe, until fault_end(). */
NOINLINE u64 fault_begin(u64 offset)
{
	struct firing *firing = firing_at(offset);
	const u64 arguments[ERROR_ARGS] = {
		0, firing->epid, firing->fault.action, -1, firing->fault.kind, firing->fault.value,
	};
#pragma unroll
	for (int i = 0; i < ERROR_ARGS; i++) {
		firing->saved_arg[i] = firing->arg[i];
		firing->arg[i] = arguments[i];
	}
	firing->saved_site = firing->site;
	firing->saved_enablings = firing->enablings;
	firing->saved_allocated = firing->allocated;
	firing->site = CONSTANT(error_site);
	firing->enablings = firing->site + CONSTANT(site_enablings);
	return fault_report(offset);
}

NOINLINE u64 fault_end(u64 offset)
{
	volatile struct firing *firing = firing_at(offset);
#pragma unroll
	for (int i = 0; i < ERROR_ARGS; i++)
		firing->arg[i] = firing->saved_arg[i];
	firing->site = firing->saved_site;
	firing->enablings = firing->saved_enablings;
	firing->allocated = firing->saved_allocated;
	return skip_clauses_if_exited(offset);
}

NOINLINE u64 fault_in_error_clause(u64 firing)
{
	firing_at(firing)->fault.kind = 0;
	return count_drop(DROP_DOUBLE_ERROR);
}
