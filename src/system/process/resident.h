/* Reading the memory of a process while it runs. Nothing is stopped, and a scan touches only pages that exist. */
#pragma once

#include "base/vec.h"
#include "system/process/proc_maps.h"

struct memory_range {
	uint64_t start;
	uint64_t end;
};

struct memory_ranges VEC_OF(struct memory_range);

struct resident_memory {
	int bytes;
	int pagemap;
	struct memory_ranges ranges; /* The private writable mappings, in order. */
	struct memory_ranges others; /* These are never read, since one may be a device. */
};

/* It needs resident_close() even if it fails. */
MUST_USE struct error *resident_open(pid_t pid, struct resident_memory *out);
void resident_close(struct resident_memory *memory);

/* Returns how many of the words could be read. The rest become 0. */
size_t resident_read(const struct resident_memory *memory, uint64_t address, uint64_t *words, size_t count);
/* The mapping that had the address when the memory was opened, or NULL. */
const struct memory_range *resident_range_at(const struct resident_memory *memory, uint64_t address);

struct resident_scan {
	void (*visit)(struct resident_scan *scan, uint64_t address, const uint64_t *words, size_t count);
	bool (*must_stop)(struct resident_scan *scan);
	uint64_t read_bytes;
	uint64_t left_bytes; /* Of the mappings, whether written to or not, if it had to stop. */
};

/* Visits the pages that the process has written to. The mappings take turns, so a vast one keeps no other waiting. */
void resident_scan(const struct resident_memory *memory, struct resident_scan *scan);
/* The same for a part of one mapping, without asking `must_stop`. */
void resident_scan_range(const struct resident_memory *memory, struct memory_range range, struct resident_scan *scan);
