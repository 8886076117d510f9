/* What the BPF code of a provider hands to the clauses when a probe fires. */
#pragma once

#include <stdint.h>

#include "abi/record.h"

enum { FIRING_ARGS = 12, ERROR_ARGS = 6, RECENT_ENTRIES = 16 };

/* The head of the scratch memory that one firing of one probe has to itself. */
struct firing {
	/* For the provider to fill in. They start as zero. */
	uint64_t arg[FIRING_ARGS];
	uint64_t error_number; /* errno */
	uint64_t pause_time;   /* pausetime */
	/* If the probed function has left by a tail call: where its frame was. Stacks and uregs[] start from there. */
	uint64_t frame_pc;
	uint64_t frame_sp;

	uint64_t task;	    /* The task that the probe is about, or 0 for the current one. */
	uint32_t offset;    /* Of this frame in the memory map. */
	uint32_t site;	    /* The offset of the site's row in the site table. */
	uint32_t enablings; /* The offset there of the enabled probe ids that say which clauses run. */
	uint32_t allocated; /* Bytes that alloca() and its kin have given out. */
	uint32_t token;	    /* Where strtok() goes on, or 0. */

	/* Of the clause that is running. */
	uint32_t epid;
	uint64_t timestamp; /* 0 until first asked for. */
	uint64_t speculation;
	struct record_fault fault;
	uint64_t laundry; /* A pointer stored here loads as a number. */

	/* What a firing of ERROR changes, and puts back. */
	uint64_t saved_arg[ERROR_ARGS];
	uint32_t saved_site;
	uint32_t saved_enablings;
	uint32_t saved_allocated;

	uint32_t thread;     /* The entry of its thread-local variables, or NO_THREAD. 0 until it is looked for. */
	uint32_t aggregator; /* Whose entries of aggregations it updates: see src/abi/memory.h. */
	uint64_t lease;

	/* Left by earlier firings: entries that only this frame's holder updates, each below its `aggregate_swaps`. */
	uint64_t recent_entries[RECENT_ENTRIES];
};

enum { NAME_PROVIDER, NAME_MODULE, NAME_FUNCTION, NAME_NAME, NAME_FIELDS };

/*
 * A row of a hook's site table: one place where a probe fires. The provider's data follows, then one 32-bit enabled
 * probe id for each clause of the hook, which is 0 if the clause does not apply to this probe.
 */
struct site_row {
	uint32_t probe_id;	     /* 0 in an unused row. */
	uint32_t names[NAME_FIELDS]; /* Offsets in the table. */
	uint32_t padding;
};
