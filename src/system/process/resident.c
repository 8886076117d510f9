#include "system/process/resident.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/search.h"
#include "system/process/proc.h"

enum { PAGES_A_TURN = 4096, READ_SIZE = 256 << 10 };

/* Of an entry of /proc/PID/pagemap. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

static struct error *open_part(pid_t tid, const char *part, int *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", tid, part);
	*out = open(path, O_RDONLY | O_CLOEXEC);
	return *out < 0 ? error_errno(errno, "cannot open %s", path) : NULL;
}

/* A main thread that has ended has no memory. */
static pid_t live_thread(pid_t pid)
{
	AUTO_VEC struct int_list threads = { 0 };
	error_free(process_threads(pid, &threads)); /* Opening its files will tell if it has gone. */
	VEC_FOR (tid, &threads) {
		if (is_live_thread(pid, *tid))
			return *tid;
	}
	return pid;
}

struct error *resident_open(pid_t pid, struct resident_memory *out)
{
	*out = (struct resident_memory){ .bytes = -1, .pagemap = -1 };
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	TRY(proc_maps_read(pid, &maps));
	for (struct mapped_file mapped; proc_maps_next(&maps, &mapped);) {
		struct memory_range range = { .start = mapped.start, .end = mapped.end };
		if (mapped.is_writable && !mapped.is_shared)
			VEC_PUSH(&out->ranges, range);
		else if (mapped.inode) /* What is only reserved may soon be part of a heap. */
			VEC_PUSH(&out->others, range);
	}
	pid_t tid = live_thread(pid);
	/* process_vm_readv() pins pages, which gives the process its own copy of each that it shares since a fork. */
	TRY(open_part(tid, "mem", &out->bytes));
	return open_part(tid, "pagemap", &out->pagemap);
}

void resident_close(struct resident_memory *memory)
{
	if (memory->bytes >= 0)
		close(memory->bytes);
	if (memory->pagemap >= 0)
		close(memory->pagemap);
	vec_deinit(&memory->ranges);
	vec_deinit(&memory->others);
}

static size_t read_words(int fd, uint64_t offset, uint64_t *words, size_t count)
{
	ssize_t size = pread(fd, words, count * sizeof(*words), (off_t)offset);
	size_t got = size < 0 ? 0 : (size_t)size / sizeof(*words);
	memset(words + got, 0, (count - got) * sizeof(*words));
	return got;
}

size_t resident_read(const struct resident_memory *memory, uint64_t address, uint64_t *words, size_t count)
{
	size_t allowed = count;
	for (size_t i = VEC_COUNT_UP_TO(&memory->others, start, address + count * sizeof(*words) - 1);
	     i-- && memory->others.items[i].end > address;)
		allowed = (MAX(memory->others.items[i].start, address) - address) / sizeof(*words);
	memset(words + allowed, 0, (count - allowed) * sizeof(*words));
	return allowed ? read_words(memory->bytes, address, words, allowed) : 0;
}

const struct memory_range *resident_range_at(const struct resident_memory *memory, uint64_t address)
{
	size_t count = VEC_COUNT_UP_TO(&memory->ranges, start, address);
	return count && address < memory->ranges.items[count - 1].end ? &memory->ranges.items[count - 1] : NULL;
}

static bool is_written(uint64_t entry)
{
	return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

/* Moves the start of `left` on. */
static void take_turn(const struct resident_memory *memory, struct resident_scan *scan, struct memory_range *left,
		      uint64_t *words)
{
	uint64_t page_size = getpagesize(), entries[PAGES_A_TURN];
	uint64_t first = left->start / page_size;
	size_t count = MIN((left->end + page_size - 1) / page_size - first, PAGES_A_TURN);
	read_words(memory->pagemap, first * sizeof(*entries), entries, count);
	for (size_t page = 0; page < count;) {
		size_t run = 0;
		while (page + run < count && run < READ_SIZE / page_size && is_written(entries[page + run]))
			run++;
		uint64_t start = MAX((first + page) * page_size, left->start);
		uint64_t end = MIN((first + page + run) * page_size, left->end);
		size_t got = run ? resident_read(memory, start, words, (end - start) / sizeof(*words)) : 0;
		scan->read_bytes += got * sizeof(*words);
		if (got)
			scan->visit(scan, start, words, got);
		/* A page that cannot be read has been unmapped meanwhile, or is a guard. */
		page = MAX((start + got * sizeof(*words)) / page_size - first, page + 1);
	}
	left->start = (first + count) * page_size;
}

void resident_scan(const struct resident_memory *memory, struct resident_scan *scan)
{
	AUTO_FREE uint64_t *words = xmalloc(READ_SIZE);
	AUTO_VEC struct memory_ranges left = { 0 };
	VEC_FOR (range, &memory->ranges)
		VEC_PUSH(&left, *range);
	bool has_stopped = false;
	while (left.count && !has_stopped) {
		size_t kept = 0;
		VEC_FOR (range, &left) {
			has_stopped = has_stopped || scan->must_stop(scan);
			if (!has_stopped)
				take_turn(memory, scan, range, words);
			if (range->start < range->end)
				left.items[kept++] = *range;
		}
		left.count = kept;
	}
	VEC_FOR (range, &left)
		scan->left_bytes += range->end - range->start;
}

void resident_scan_range(const struct resident_memory *memory, struct memory_range range, struct resident_scan *scan)
{
	AUTO_FREE uint64_t *words = xmalloc(READ_SIZE);
	for (struct memory_range left = range; left.start < left.end;)
		take_turn(memory, scan, &left, words);
}
